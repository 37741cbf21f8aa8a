"""Where credentials are not, once an attempt has published as a GitHub App."""

import json
import logging
import re
from base64 import b64decode, b64encode

import pytest

from tests.support.command import SECRET

pytestmark = pytest.mark.slow


async def test_no_credential_is_kept_or_shown(deploy, github_app, shop, model, home, caplog):
    caplog.set_level(logging.DEBUG, "tracefix")
    hosted, access = github_app.create(shop), github_app.server.access
    # So that history and the log hold a failure, too.
    hosted.server.fail_next(502, on=("POST", "/pulls"))
    async with deploy(repo=hosted.settings, sandbox={"provider": "none"}) as running:
        run = await running.start_attempt()
        await run.result()
        history = (await run.fetch_history()).to_json()

    (pull,) = hosted.pulls()
    payloads = b" ".join(map(b64decode, re.findall(r'"data": "([\w+/=]+)"', history)))
    assert pull["html_url"].encode() in payloads
    assert "answered 502" in caplog.text
    places = {str(path): path.read_bytes() for path in home.rglob("*") if path.is_file()}
    assert any(pull["head"]["ref"].encode() in kept for kept in places.values())
    places |= {"history": history.encode() + payloads, "log": caplog.text.encode()}
    places |= {"prompts": repr(model.requests).encode(), "pull request": json.dumps(pull).encode()}
    key_line = access.app_settings["private_key"].splitlines()[5]
    logins = [b64encode(f"x-access-token:{token}".encode()).decode() for token in access.minted]
    for secret in (key_line, SECRET, *access.minted, *logins, *access.jwts):
        assert [place for place, kept in places.items() if secret.encode() in kept] == []
