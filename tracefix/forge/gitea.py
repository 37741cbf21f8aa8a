"""Gitea. Its API can neither set a file's mode nor choose a parent, so commits go through git."""

from typing import Any
from urllib.parse import quote

from tracefix.config.repos import HostedRepo
from tracefix.forge import PullRequest
from tracefix.forge.branches import push_once
from tracefix.forge.hosted import ForgeApi, Hosted, pull_request
from tracefix.forge.limits import fit_body, fit_title
from tracefix.git import Changes, Repository, Tree

DRAFT_PREFIX = "WIP:"
_GRANTS = "the write:repository scope, from an account that may write to this repository"


class Gitea(Hosted):
    def __init__(self, config: HostedRepo, mirror: Repository) -> None:
        headers = {"Authorization": f"token {config.token.get_secret_value()}"}
        api_url = config.api_url or f"{config.site}/api/v1"
        super().__init__(config, mirror, ForgeApi("Gitea", api_url, headers, _GRANTS))

    def head(self, branch: str) -> str | None:
        found = self._look_up(f"/branches/{quote(branch)}")
        return None if found is None else str(found["commit"]["id"])

    def push(self, branch: str, parent: str, changes: Changes, message: str) -> str:
        def create(tree: Tree) -> str:
            commit = self._mirror.commit(tree, parent, message)
            self._mirror.push(self.remote, commit, branch)
            return commit

        return push_once(self, self._mirror, branch, parent, changes, create)

    def open_draft(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        pull = self._find_pull(branch, base) or self._create_pull(branch, base, title, body)
        # The server's prefixes cannot be asked for, so only its answer tells. A pull request
        # that a person has marked ready is no draft either, but it has lost the prefix.
        if pull["title"].startswith(DRAFT_PREFIX) and not (pull.get("draft") or pull["merged"]):
            self._withdraw(pull, branch)
            raise self._drafts_refused(
                f"add {DRAFT_PREFIX!r} to WORK_IN_PROGRESS_PREFIXES in its app.ini"
            )
        return pull_request(pull)

    def _find_pull(self, branch: str, base: str) -> Any:
        return self._look_up(f"/pulls/{quote(base, safe='')}/{quote(branch)}")

    def _create_pull(self, branch: str, base: str, title: str, body: str) -> Any:
        title = fit_title(f"{DRAFT_PREFIX} {title}")
        draft = {"head": branch, "base": base, "title": title, "body": fit_body(body)}
        response = self._call("POST", "/pulls", json=draft, accept=(409,))
        if response.is_success:
            return self._api.json(response)
        if found := self._find_pull(branch, base):  # refused as a duplicate
            return found
        raise self._api.refusal(response)

    def _withdraw(self, pull: Any, branch: str) -> None:
        if pull["state"] == "open":
            self._call("PATCH", f"/pulls/{pull['number']}", json={"state": "closed"})
        self._call("DELETE", f"/branches/{quote(branch)}", accept=(404,))
