"""What GitHub's and Gitea's APIs have in common."""

from base64 import b64encode
from collections.abc import Container, Mapping
from typing import Any

import httpx

from tracefix.config.repos import HostedRepo
from tracefix.errors import TracefixError
from tracefix.forge import BRANCH_PREFIX, OpenFix, PullRequest
from tracefix.git import Remote, Repository
from tracefix.http import Api


class ForgeApi(Api):
    def __init__(self, name: str, base_url: str, headers: Mapping[str, str], grants: str) -> None:
        super().__init__(name, base_url, headers)
        self._grants = grants

    def remedy(self, response: httpx.Response) -> str:
        match response.status_code:
            case 401:
                return "the token is wrong or has expired, so put a new one in the configuration"
            case 403:
                return f"give the token {self._grants}"
            case 404:  # also the answer for a repository that the token may not see
                return f"check the repository's `url`, and give the token {self._grants}"
            case 301 | 302 | 307 | 308:
                return "the repository has moved, so put its new `url` in the configuration"
            case 409 | 422:
                return "check that both branches exist and that the repository's rules allow this"
        return super().remedy(response)


class Hosted:
    def __init__(self, config: HostedRepo, mirror: Repository, api: ForgeApi) -> None:
        self._config = config
        self._mirror = mirror
        self._api = api
        # Gitea takes other forms too, but holds git to the token's scopes only with this one.
        login = b64encode(f"x-access-token:{config.token.get_secret_value()}".encode()).decode()
        self.remote = Remote(f"{config.url}.git", f"Basic {login}")

    def default_branch(self) -> str:
        return str(self._json("GET", "")["default_branch"])

    def open_fixes(self) -> list[OpenFix]:
        pulls = self._json("GET", "/pulls", params={"state": "open", "per_page": 100, "limit": 100})
        return [
            OpenFix(branch=pull["head"]["ref"], commit=pull["head"]["sha"], url=pull["html_url"])
            for pull in pulls
            if pull["head"]["ref"].startswith(BRANCH_PREFIX)
            and (pull["head"]["repo"] or {}).get("full_name") == pull["base"]["repo"]["full_name"]
        ]

    def close(self) -> None:
        self._api.close()

    def _call(
        self, method: str, path: str, *, accept: Container[int] = (), **options: Any
    ) -> httpx.Response:
        repository = f"/repos/{self._config.owner}/{self._config.name}"
        return self._api.call(method, repository + path, accept=accept, **options)

    def _json(self, method: str, path: str, **options: Any) -> Any:
        return self._api.json(self._call(method, path, **options))

    def _look_up(self, path: str, absent: Container[int] = (404,)) -> Any:
        """The thing at `path`, or None if the repository is there and the thing is not."""
        response = self._call("GET", path, accept=absent)
        if response.is_success:
            return self._api.json(response)
        self._call("GET", "")
        return None

    def _drafts_refused(self, remedy: str) -> TracefixError:
        return TracefixError(
            f"{self._api.name} refuses draft pull requests in {self._config.url}, "
            f"and tracefix opens no other kind; {remedy}."
        )


def pull_request(pull: Mapping[str, Any]) -> PullRequest:
    return PullRequest(url=pull["html_url"], number=pull["number"])
