"""Serves the look-up tools to any MCP client, at the present head of each repository."""

import asyncio
import hmac
import logging
import threading
import time
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import uvicorn
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from tracefix.agents.tools import registry
from tracefix.agents.workbench import Workbench
from tracefix.codebase import Codebase
from tracefix.config.service import Config, ServerConfig
from tracefix.edits import Refusal
from tracefix.errors import InputError, TracefixError
from tracefix.llm import tool_definition
from tracefix.redact import Redactor
from tracefix_app.listener import listen

HOSTED_HEAD_SECONDS = 3

log = logging.getLogger("tracefix")


class _Followed:
    """A repository's base branch."""

    def __init__(self, codebase: Codebase) -> None:
        self.codebase = codebase
        self._head, self._fresh_until = "", 0.0

    def head(self) -> str:
        if time.monotonic() >= self._fresh_until:
            self._head = self.codebase.head(self.codebase.base())
            if self.codebase.config.forge != "local":  # spares the forge's rate limit
                self._fresh_until = time.monotonic() + HOSTED_HEAD_SECONDS
        return self._head


class Lookups:
    def __init__(self, config: Config) -> None:
        if not config.repos:
            raise InputError("No repository is configured; add [repos.NAME], or pass --repo DIR.")
        self._redactor = Redactor(config.secrets())
        self._repos = {}
        for name, repo in config.repos.items():
            # A worker may share this file, and then `graph.url` names this very server.
            graph = repo.graph.model_copy(update={"url": None})
            self._repos[name] = _Followed(Codebase(repo.model_copy(update={"graph": graph})))
            if repo.forge == "local":  # a hosted one may only be down for a while
                self._repos[name].head()
        self._benches: dict[str, tuple[dict[str, str], Workbench]] = {}
        # A workbench builds its graph as it is asked, and is not made for two threads.
        self._locks = {name: threading.Lock() for name in self._repos}

    def close(self) -> None:
        for repo in self._repos.values():
            repo.codebase.forge.close()

    def tools(self) -> list[types.Tool]:
        tools = []
        for name, kind in registry.LOOKUPS.items():
            definition = tool_definition(name, kind)
            if len(self._repos) > 1:
                schema = definition["input_schema"]
                schema["properties"]["repository"] = {"type": "string", "enum": list(self._repos)}
                schema["required"] = [*schema.get("required", []), "repository"]
            hints = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
            tools.append(types.Tool(**definition, annotations=hints))
        return tools

    def answer(self, tool: str, arguments: Mapping[str, Any]) -> tuple[str, bool]:
        """The text, and whether it is an error."""
        arguments = dict(arguments)
        try:
            if tool not in registry.LOOKUPS:
                raise Refusal(f"There is no such tool; use one of {', '.join(registry.LOOKUPS)}.")
            name = self._choose(arguments.pop("repository", None))
            with self._locks[name]:
                commits, bench = self._bench(name)
                text, is_error = registry.answer(tool, arguments, bench, self._redactor)
        except TracefixError as error:
            return self._redactor.text(str(error)), True
        origin = ", ".join(f"{name} at commit {commit[:12]}" for name, commit in commits.items())
        return f"{text}\n\n(From {origin}.)", is_error

    def _choose(self, wanted: object) -> str:
        if len(self._repos) == 1:
            return next(iter(self._repos))
        if isinstance(wanted, str) and wanted in self._repos:
            return wanted
        raise Refusal(f"Set `repository` to one of: {', '.join(self._repos)}.")

    def _bench(self, name: str) -> tuple[dict[str, str], Workbench]:
        """Kept until this repository, or one that it links to, is pushed to."""
        names = [name, *self._repos[name].codebase.config.graph.links]
        commits = {each: self._repos[each].head() for each in names}
        if name not in self._benches or self._benches[name][0] != commits:
            trees = {each: self._repos[each].codebase.tree(commits[each]) for each in names}
            base = trees.pop(name)
            self._benches[name] = commits, Workbench(base, commit=commits[name], linked=trees)
        return self._benches[name]


async def serve_stdio(lookups: Lookups) -> None:
    server = _server(lookups)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def serve_http(lookups: Lookups, where: ServerConfig, key: str) -> None:
    # The key keeps a rebound name out, and a list of hosts would keep a reverse proxy out too.
    any_host = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    app = _server(lookups).streamable_http_app(
        stateless_http=True, json_response=True, transport_security=any_host
    )
    settings = uvicorn.Config(
        _Guarded(app, key),
        access_log=False,
        log_config=None,
        server_header=False,
        timeout_graceful_shutdown=5,
        ws="none",
    )
    with listen(where, "--listen") as listener:
        host = where.listen.rpartition(":")[0]
        log.info("Serving the code graph at http://%s:%s/mcp", host, listener.getsockname()[1])
        uvicorn.Server(settings).run([listener])


def _server(lookups: Lookups) -> Server[Any]:
    async def list_tools(_: object, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=lookups.tools())

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        text, is_error = await asyncio.to_thread(lookups.answer, call.name, call.arguments or {})
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)

    return Server(
        "tracefix", version=version("tracefix"), on_list_tools=list_tools, on_call_tool=call_tool
    )


class _Guarded:
    def __init__(self, app: ASGIApp, key: str) -> None:
        self._app, self._key = app, key.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        if scope["path"] == "/healthz":
            return PlainTextResponse("ok")
        headers = dict(scope["headers"])
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer" or not hmac.compare_digest(key.strip(), self._key):
            challenge = {"WWW-Authenticate": "Bearer"}
            return PlainTextResponse("Send the graph's key as a Bearer token.", 401, challenge)
        if b"origin" in headers:
            return PlainTextResponse("Web pages may not call this server.", 403)
        return None
