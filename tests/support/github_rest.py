"""The GitHub stand-in's routes under a repository.

To add one, take the repository as the permission that the route needs (`repo: Pulls`), and raise
`Refusal` as GitHub would. GET needs read access, and any other method write access.
"""

import tempfile
from base64 import b64decode, encodebytes
from typing import Annotated

from fastapi import APIRouter, Depends, Request

from tests.support.github_access import Json, Refusal, bearer

_MODES = ("100644", "100755", "120000")


def invalid(**error):
    return Refusal(
        422, "Validation Failed", [{"resource": "PullRequest", "code": "custom"} | error]
    )


def needing(permission):
    def admit(request: Request, owner: str, name: str):
        hub = request.app.state.hub
        hub.raise_injected(request)
        token = request.state.token = hub.access.recognise(bearer(request))
        stored = hub.find(owner, name)
        token.admit(name, permission, "read" if request.method == "GET" else "write")
        return stored

    return Annotated[object, Depends(admit)]


Metadata, Contents, Pulls = map(needing, ("metadata", "contents", "pull_requests"))
# Routes are coroutines that never yield, so they run one at a time and need no locks.
rest = APIRouter(prefix="/api/v3/repos/{owner}/{name}")


@rest.get("")
async def get_repository(repo: Metadata):
    return {"html_url": repo.url, "default_branch": repo.git("symbolic-ref", "--short", "HEAD")}


@rest.get("/git/ref/{ref:path}")
async def get_ref(repo: Contents, ref: str):
    if not repo.git("show-ref"):
        raise Refusal(409, "Git Repository is empty.")
    if not (sha := repo.tip(ref)):
        raise Refusal(404, "Not Found")
    return {"ref": f"refs/{ref}", "object": {"type": "commit", "sha": sha}}


@rest.post("/git/refs", status_code=201)
async def create_ref(repo: Contents, body: Json):
    ref = body["ref"].removeprefix("refs/")
    if repo.tip(ref):
        raise Refusal(422, "Reference already exists")
    if ref == body["ref"] or repo.git("update-ref", body["ref"], body["sha"], "") is None:
        raise Refusal(422, "Reference update failed")
    return await get_ref(repo, ref)


@rest.delete("/git/refs/{ref:path}", status_code=204)
async def delete_ref(repo: Contents, ref: str):
    if not repo.tip(ref):
        raise Refusal(422, "Reference does not exist")
    repo.git("update-ref", "-d", f"refs/{ref}")
    for pull in repo.pulls:
        if ref == f"heads/{pull['head']['ref']}":
            pull["state"] = "closed"


@rest.get("/git/blobs/{sha}")
async def get_blob(repo: Contents, sha: str):
    if (content := repo.output("cat-file", "blob", sha)) is None:
        raise Refusal(404, "Not Found")
    return {"sha": sha, "encoding": "base64", "content": encodebytes(content).decode()}


@rest.get("/git/trees/{sha}")
async def get_tree(request: Request, repo: Contents, sha: str, recursive: str = ""):
    if (listing := repo.git("ls-tree", "-z", "-rt" if recursive else "-t", sha)) is None:
        raise Refusal(404, "Not Found")
    rows = [row.split("\t", 1) for row in listing.split("\0")[:-1]]
    names, most = ("mode", "type", "sha", "path"), request.app.state.hub.longest_listing
    tree = [dict(zip(names, [*facts.split(), path], strict=True)) for facts, path in rows]
    return {"sha": sha, "tree": tree[:most], "truncated": len(tree) > most}


@rest.get("/git/commits/{sha}")
async def get_commit(repo: Contents, sha: str):
    if (parents := repo.git("rev-parse", f"{sha}^@")) is None:
        raise Refusal(404, "Not Found")
    return {"sha": sha, "parents": [{"sha": parent} for parent in parents.split()]}


@rest.post("/git/blobs", status_code=201)
async def create_blob(repo: Contents, body: Json):
    text = body["content"]
    content = b64decode(text) if body.get("encoding") == "base64" else text.encode()
    return {"sha": repo.git("hash-object", "-w", "--stdin", stdin=content)}


@rest.post("/git/trees", status_code=201)
async def create_tree(repo: Contents, body: Json):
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
async def create_commit(repo: Contents, body: Json):
    parents = [word for parent in body.get("parents", []) for word in ("-p", parent)]
    if not (sha := repo.git("commit-tree", *parents, body["tree"], stdin=body["message"].encode())):
        raise Refusal(422, "Tree or parent SHA does not exist")
    return {"sha": sha}


@rest.get("/pulls")
async def list_pulls(
    repo: Pulls, state: str = "open", head: str = "", page: int = 1, per_page: int = 30
):
    # A `head` without its owner filters nothing.
    pulls = [
        pull
        for pull in reversed(repo.pulls)
        if state in ("all", pull["state"]) and (":" not in head or head == pull["head"]["label"])
    ]
    return pulls[(page - 1) * per_page : page * per_page]


@rest.post("/pulls", status_code=201)
async def create_pull(request: Request, repo: Pulls, body: Json):
    hub, ends = request.app.state.hub, {}
    if not request.state.token.may("contents", "read"):
        raise invalid(message="not all refs are readable")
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
async def get_pull(repo: Pulls, number: int):
    if not 1 <= number <= len(repo.pulls):
        raise Refusal(404, "Not Found")
    return repo.pulls[number - 1]


@rest.put("/pulls/{number}/merge")
async def merge_pull(repo: Contents, number: int):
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
async def update_pull(repo: Pulls, number: int, body: Json):
    pull = await get_pull(repo, number)
    pull |= {key: body[key] for key in ("title", "body", "state") if key in body}
    return pull
