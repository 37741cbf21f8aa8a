"""Fixtures for the hosted forges, which look alike to a test."""

import uuid
from base64 import b64encode

import httpx
import pytest

from tests.support.gitea import running_gitea
from tests.support.github import running_github
from tests.support.processes import eventually
from tests.support.repos import git


class Host:
    def __init__(self, server, app=None):
        self.server, self._app = server, app

    def create(self, folder):
        """A new private repository that holds the folder's `main`."""
        hosted = self.create_empty()
        hosted.push(folder)
        # Gitea notes a first push from a queue, and until then cannot show its branches.
        eventually(lambda: not hosted.call("GET", "").json().get("empty"))
        return hosted

    def create_empty(self):
        name = f"shop-{uuid.uuid4().hex[:12]}"
        self.server.add_repository(name)
        return Hosted(self.server, name, self._app)


class Hosted:
    """A repository, as the people who work on it reach it."""

    def __init__(self, server, name, app=None):
        self.server = server
        self.url = f"{server.url}/{server.owner}/{name}"
        self.settings = {"forge": server.forge, "url": self.url}
        self.settings |= {"app": app} if app else {"token": server.token}
        self._api_url = f"{server.api_url}/repos/{server.owner}/{name}"

    def call(self, method, path, **options):
        headers = {"Authorization": f"token {self.server.token}"}
        answer = httpx.request(method, self._api_url + path, headers=headers, timeout=60, **options)
        assert answer.is_success, answer.text
        return answer

    def pulls(self):
        """Open and closed, oldest first."""
        pulls, page = [], 1
        while more := self.call("GET", f"/pulls?state=all&page={page}").json():
            pulls, page = pulls + more, page + 1
        return sorted(pulls, key=lambda pull: pull["number"])

    def close(self, number):
        self.call("PATCH", f"/pulls/{number}", json={"state": "closed"})

    def merge(self, number):
        if self.server.forge == "github":
            self.call("PUT", f"/pulls/{number}/merge")
            return
        self.call("PATCH", f"/pulls/{number}", json={"title": "Ready"})
        # Gitea works out in the background whether it can merge, and refuses until then.
        merging = {
            "json": {"Do": "merge"},
            "headers": {"Authorization": f"token {self.server.token}"},
        }
        eventually(
            lambda: httpx.post(f"{self._api_url}/pulls/{number}/merge", **merging).is_success
        )

    def branches(self):
        rows = self._git("/", "ls-remote", "--heads", self.url).splitlines()
        return [row.partition("refs/heads/")[2] for row in rows]

    def push(self, folder, branch="main"):
        self._git(folder, "push", "--quiet", self.url, branch)

    def clone(self, branch, into):
        self._git(".", "clone", "--quiet", "--branch", branch, self.url, into)
        return into

    def _git(self, folder, *arguments):
        login = b64encode(f"x-access-token:{self.server.token}".encode()).decode()
        return git(folder, "-c", f"http.extraHeader=Authorization: Basic {login}", *arguments)


@pytest.fixture(scope="session")
def gitea():
    with running_gitea() as server:
        yield Host(server)


@pytest.fixture
def github(tmp_path_factory):
    """One for each test, so that `github.server.refuse_drafts` and `.fail_next` do not leak."""
    with running_github(tmp_path_factory.mktemp("github")) as server:
        yield Host(server)


@pytest.fixture
def github_app(github):
    """The same, for a tracefix that is an App there. The test fails if a token outlives it."""
    yield Host(github.server, github.server.access.app_settings)
    assert github.server.access.alive() == []
