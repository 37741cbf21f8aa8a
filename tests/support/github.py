"""A stand-in for GitHub Enterprise Server on loopback, backed by real bare repositories.

Its REST routes are in `github_rest`, and its tokens and its App in `github_access`.
Nothing here uses tracefix's own git code, so that a fault there cannot hide itself.
"""

import asyncio
import os
import socket
import subprocess
import threading
from base64 import b64decode
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import uvicorn
from fastapi import APIRouter, FastAPI, Request, Response

from tests.support.github_access import Access, Refusal, app_routes
from tests.support.github_rest import rest

_GIT_ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}


@dataclass
class Stored:
    folder: Path
    url: str
    pulls: list = field(default_factory=list)

    def git(self, *arguments, **options):
        printed = self.output(*arguments, **options)
        return None if printed is None else printed.decode().strip()

    def output(self, *arguments, stdin=b"", **env):
        """What git printed, or None if it failed."""
        identity = ["-c", "user.name=bot", "-c", "user.email=bot@example.test"]
        command = ["git", "-C", self.folder, *identity, *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, env=_GIT_ENV | env)
        return None if done.returncode else done.stdout

    def tip(self, ref):
        return self.git("show-ref", "--verify", "--hash", f"refs/{ref}")


class GitHubStandIn:
    forge, owner = "github", "acme"
    token, read_only_token = "stand-in-write-token", "stand-in-read-token"

    def __init__(self, folder, url):
        self.url, self.api_url = url, f"{url}/api/v3"
        self.folder = folder
        self.repositories = {}
        self.access = Access({self.token: "write", self.read_only_token: "read"})
        self.refuse_drafts = False
        self.longest_listing = 100_000
        self.git_requests = 0
        self._injected = []
        self.meddle = lambda request, response: (response, 0)
        """Gives the answer to send in place of the true one, and the seconds to wait first."""

    def add_repository(self, name):
        stored = Stored(self.folder / f"{name}.git", f"{self.url}/{self.owner}/{name}")
        stored.folder.mkdir()
        stored.git("init", "--bare", "--initial-branch=main")
        self.repositories[name] = stored

    def fail_next(self, status, message="Injected", headers=None, *, on=("", "")):
        """Refuse the next REST call, or the next with the method and path ending in `on`."""
        self._injected.append((on, Refusal(status, message, headers=headers)))

    def raise_injected(self, request):
        for position, ((method, ending), refusal) in enumerate(self._injected):
            if method in ("", request.method) and request.url.path.endswith(ending):
                del self._injected[position]
                raise refusal

    def find(self, owner, name):
        if owner.lower() != self.owner or name.lower() not in self.repositories:
            raise Refusal(404, "Not Found")
        return self.repositories[name.lower()]


smart_http = APIRouter()


@smart_http.api_route("/{owner}/{name}/{service:path}", methods=["GET", "POST"])
async def serve_git(request: Request, owner: str, name: str, service: str):
    hub = request.app.state.hub
    hub.git_requests += 1
    scheme, _, login = request.headers.get("authorization", "").partition(" ")
    user, _, password = b64decode(login if scheme == "Basic" else "").decode().partition(":")
    token = hub.access.recognise(password if user == "x-access-token" else "")
    name, is_push = name.removesuffix(".git"), "git-receive-pack" in str(request.url)
    token.admit(name, "contents", "write" if is_push else "read")
    cgi = {
        "GIT_PROJECT_ROOT": str(hub.find(owner, name).folder),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
        "PATH_INFO": f"/{service}",
        "QUERY_STRING": request.url.query,
        "REQUEST_METHOD": request.method,
        "CONTENT_TYPE": request.headers.get("content-type", ""),
        "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        "REMOTE_USER": "bot",  # git lets only a named user push
    }
    return _http_backend(cgi, await request.body())


def _http_backend(cgi, body):
    command = ["git", "http-backend"]
    printed = subprocess.run(command, input=body, capture_output=True, env=_GIT_ENV | cgi).stdout
    head, _, content = printed.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    return Response(content, int(headers.pop("Status", "200")[:3]), headers)


@contextmanager
def running_github(folder):
    app = FastAPI(openapi_url=None)
    app.include_router(rest)
    app.include_router(app_routes)
    app.include_router(smart_http)
    app.add_exception_handler(Refusal, lambda request, refusal: refusal.response)

    @app.middleware("http")
    async def meddle(request, handle):
        response, seconds = app.state.hub.meddle(request, await handle(request))
        await asyncio.sleep(seconds)
        return response

    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        app.state.hub = GitHubStandIn(folder, f"http://127.0.0.1:{listener.getsockname()[1]}")
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield app.state.hub
        finally:
            server.should_exit = True
            thread.join()
