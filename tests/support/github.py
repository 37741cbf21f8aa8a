"""A stand-in for GitHub Enterprise Server on loopback, backed by real bare repositories.

To add a route, add a function to `rest` that takes a `Repo`, and raise `Refusal` as GitHub would.
Nothing here uses tracefix's own git code, so that a fault there cannot hide itself.
"""

import asyncio
import os
import socket
import subprocess
import tempfile
import threading
from base64 import b64decode, b64encode, encodebytes
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import uvicorn
from fastapi import APIRouter, Body, Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse

_GIT_ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
_MODES = ("100644", "100755", "120000")


class Refusal(Exception):
    def __init__(self, status, message, errors=(), headers=None):
        body = {"message": message, "status": str(status)}
        self.response = JSONResponse(body | ({"errors": errors} if errors else {}), status, headers)


def invalid(**error):
    return Refusal(
        422, "Validation Failed", [{"resource": "PullRequest", "code": "custom"} | error]
    )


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


def _admit(request: Request, owner: str, name: str):
    hub = request.app.state.hub
    hub.raise_injected(request)
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme not in ("Bearer", "token") or token not in (hub.token, hub.read_only_token):
        raise Refusal(401, "Bad credentials")
    stored = hub.find(owner, name)
    if request.method != "GET" and token != hub.token:
        raise Refusal(403, "Resource not accessible by personal access token")
    return stored


Repo = Annotated[Stored, Depends(_admit)]
Json = Annotated[dict, Body()]
# Routes are coroutines that never yield, so they run one at a time and need no locks.
rest = APIRouter(prefix="/api/v3/repos/{owner}/{name}")
smart_http = APIRouter()


@rest.get("")
async def get_repository(repo: Repo):
    return {"html_url": repo.url, "default_branch": repo.git("symbolic-ref", "--short", "HEAD")}


@rest.get("/git/ref/{ref:path}")
async def get_ref(repo: Repo, ref: str):
    if not repo.git("show-ref"):
        raise Refusal(409, "Git Repository is empty.")
    if not (sha := repo.tip(ref)):
        raise Refusal(404, "Not Found")
    return {"ref": f"refs/{ref}", "object": {"type": "commit", "sha": sha}}


@rest.post("/git/refs", status_code=201)
async def create_ref(repo: Repo, body: Json):
    ref = body["ref"].removeprefix("refs/")
    if repo.tip(ref):
        raise Refusal(422, "Reference already exists")
    if ref == body["ref"] or repo.git("update-ref", body["ref"], body["sha"], "") is None:
        raise Refusal(422, "Reference update failed")
    return await get_ref(repo, ref)


@rest.delete("/git/refs/{ref:path}", status_code=204)
async def delete_ref(repo: Repo, ref: str):
    if not repo.tip(ref):
        raise Refusal(422, "Reference does not exist")
    repo.git("update-ref", "-d", f"refs/{ref}")
    for pull in repo.pulls:
        if ref == f"heads/{pull['head']['ref']}":
            pull["state"] = "closed"


@rest.get("/git/blobs/{sha}")
async def get_blob(repo: Repo, sha: str):
    if (content := repo.output("cat-file", "blob", sha)) is None:
        raise Refusal(404, "Not Found")
    return {"sha": sha, "encoding": "base64", "content": encodebytes(content).decode()}


@rest.get("/git/trees/{sha}")
async def get_tree(request: Request, repo: Repo, sha: str, recursive: str = ""):
    if (listing := repo.git("ls-tree", "-z", "-rt" if recursive else "-t", sha)) is None:
        raise Refusal(404, "Not Found")
    rows = [row.split("\t", 1) for row in listing.split("\0")[:-1]]
    names, most = ("mode", "type", "sha", "path"), request.app.state.hub.longest_listing
    tree = [dict(zip(names, [*facts.split(), path], strict=True)) for facts, path in rows]
    return {"sha": sha, "tree": tree[:most], "truncated": len(tree) > most}


@rest.get("/git/commits/{sha}")
async def get_commit(repo: Repo, sha: str):
    if (parents := repo.git("rev-parse", f"{sha}^@")) is None:
        raise Refusal(404, "Not Found")
    return {"sha": sha, "parents": [{"sha": parent} for parent in parents.split()]}


@rest.post("/git/blobs", status_code=201)
async def create_blob(repo: Repo, body: Json):
    text = body["content"]
    content = b64decode(text) if body.get("encoding") == "base64" else text.encode()
    return {"sha": repo.git("hash-object", "-w", "--stdin", stdin=content)}


@rest.post("/git/trees", status_code=201)
async def create_tree(repo: Repo, body: Json):
    if not body["tree"] or any(entry["mode"] not in _MODES for entry in body["tree"]):
        raise Refusal(422, "Invalid tree info")
    with tempfile.TemporaryDirectory() as scratch:
        index = {"GIT_INDEX_FILE": f"{scratch}/index"}
        if repo.git("read-tree", body.get("base_tree", "--empty"), **index) is None:
            raise Refusal(422, "base_tree is not a valid tree oid")
        present = repo.git("ls-files", "-z", **index).split("\0")
        rows = ""
        for entry in body["tree"]:
            if entry["sha"] is None and entry["path"] not in present:
                raise Refusal(422, "GitRPC::BadObjectState")
            stored = f"{entry['mode']} {entry['sha']}" if entry["sha"] else f"0 {'0' * 40}"
            rows += f"{stored}\t{entry['path']}\0"
        repo.git("update-index", "-z", "--index-info", stdin=rows.encode(), **index)
        if not (sha := repo.git("write-tree", **index)):
            raise Refusal(422, "tree.sha is not a valid blob")
    return {"sha": sha}


@rest.post("/git/commits", status_code=201)
async def create_commit(repo: Repo, body: Json):
    parents = [word for parent in body.get("parents", []) for word in ("-p", parent)]
    if not (sha := repo.git("commit-tree", *parents, body["tree"], stdin=body["message"].encode())):
        raise Refusal(422, "Tree or parent SHA does not exist")
    return {"sha": sha}


@rest.get("/pulls")
async def list_pulls(
    repo: Repo, state: str = "open", head: str = "", page: int = 1, per_page: int = 30
):
    # A `head` without its owner filters nothing.
    pulls = [
        pull
        for pull in reversed(repo.pulls)
        if state in ("all", pull["state"]) and (":" not in head or head == pull["head"]["label"])
    ]
    return pulls[(page - 1) * per_page : page * per_page]


@rest.post("/pulls", status_code=201)
async def create_pull(request: Request, repo: Repo, body: Json):
    hub, ends = request.app.state.hub, {}
    for end in ("base", "head"):
        if not (sha := repo.tip(f"heads/{body[end]}")):
            raise invalid(field=end, code="invalid")
        ends[end] = {"ref": body[end], "sha": sha, "label": f"{hub.owner}:{body[end]}"}
        ends[end]["repo"] = {"full_name": repo.url.split("/", 3)[3]}
    if not body.get("title"):
        raise invalid(field="title", code="missing_field")
    for name, most in (("title", 256), ("body", 65_536)):
        if len(body.get(name) or "") > most:
            raise invalid(field=name, message=f"{name} is too long (maximum is {most} characters)")
    if any(pull["state"] == "open" and pull["head"]["ref"] == body["head"] for pull in repo.pulls):
        raise invalid(message=f"A pull request already exists for {ends['head']['label']}.")
    if not repo.git("rev-list", f"{ends['base']['sha']}..{ends['head']['sha']}"):
        raise invalid(message=f"No commits between {body['base']} and {body['head']}")
    if body.get("draft") and hub.refuse_drafts:
        raise invalid(message="Draft pull requests are not supported in this repository.")
    number = len(repo.pulls) + 1
    pull = {
        "number": number,
        "html_url": f"{repo.url}/pull/{number}",
        "state": "open",
        "merged": False,
        "draft": body.get("draft", False),
        "title": body["title"],
        "body": body.get("body"),
        **ends,
    }
    repo.pulls.append(pull)
    return pull


@rest.get("/pulls/{number}")
async def get_pull(repo: Repo, number: int):
    if not 1 <= number <= len(repo.pulls):
        raise Refusal(404, "Not Found")
    return repo.pulls[number - 1]


@rest.put("/pulls/{number}/merge")
async def merge_pull(repo: Repo, number: int):
    pull = await get_pull(repo, number)
    base, head = (repo.tip(f"heads/{pull[end]['ref']}") for end in ("base", "head"))
    tree = repo.git("merge-tree", "--write-tree", base, head)
    if pull["state"] != "open" or tree is None:
        raise Refusal(405, "Pull Request is not mergeable")
    sha = repo.git("commit-tree", "-p", base, "-p", head, tree, stdin=b"Merge")
    repo.git("update-ref", f"refs/heads/{pull['base']['ref']}", sha)
    pull |= {"state": "closed", "merged": True, "merge_commit_sha": sha}
    return {"sha": sha, "merged": True, "message": "Pull Request successfully merged"}


@rest.patch("/pulls/{number}")
async def update_pull(repo: Repo, number: int, body: Json):
    pull = await get_pull(repo, number)
    pull |= {key: body[key] for key in ("title", "body", "state") if key in body}
    return pull


@smart_http.api_route("/{owner}/{name}/{service:path}", methods=["GET", "POST"])
async def serve_git(request: Request, owner: str, name: str, service: str):
    hub = request.app.state.hub
    hub.git_requests += 1
    logins = {
        "Basic " + b64encode(f"x-access-token:{token}".encode()).decode(): token
        for token in (hub.token, hub.read_only_token)
    }
    if not (token := logins.get(request.headers.get("authorization"))):
        raise Refusal(401, "Bad credentials", headers={"WWW-Authenticate": 'Basic realm="GitHub"'})
    cgi = {
        "GIT_PROJECT_ROOT": str(hub.find(owner, name.removesuffix(".git")).folder),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
        "PATH_INFO": f"/{service}",
        "QUERY_STRING": request.url.query,
        "REQUEST_METHOD": request.method,
        "CONTENT_TYPE": request.headers.get("content-type", ""),
        "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        "REMOTE_USER": "bot" if token == hub.token else "",  # git lets only a named user push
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
