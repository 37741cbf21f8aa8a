"""A configured repository, as a worker reaches it: its forge, and a mirror of its objects."""

import hashlib

from tracefix import places
from tracefix.config.repos import Repo
from tracefix.errors import InputError
from tracefix.forge.providers import open_forge
from tracefix.git import Repository, Tree


class Codebase:
    def __init__(self, config: Repo) -> None:
        self.config = config
        name = hashlib.sha256(config.url.encode()).hexdigest()[:16]
        self._mirror = Repository.mirror(places.home() / "mirrors" / f"{name}.git")
        self.forge = open_forge(config, self._mirror)

    def base(self) -> str:
        return self.config.base or self.forge.default_branch()

    def head(self, branch: str) -> str:
        if commit := self.forge.head(branch):
            return commit
        raise InputError(
            f"{self.config.url} has no branch {branch}; set `base` to one that it has."
        )

    def tree(self, commit: str) -> Tree:
        """Fetched if this worker has not seen the commit yet."""
        self._mirror.fetch(self.forge.remote, commit)
        return self._mirror.tree(commit)
