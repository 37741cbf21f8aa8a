"""The smallest useful `rest` agent: a model in a loop over the tools that tracefix serves.

    AGENT_TOKEN=... ANTHROPIC_API_KEY=... uvicorn --app-dir examples rest_agent:app --port 8702

It keeps its tasks in memory. One for real use keeps them across its own restarts.
"""

import asyncio
import hmac
import os
from contextlib import suppress
from typing import Annotated, Any

import anthropic
import httpx2
from fastapi import Body, Depends, FastAPI, Header, HTTPException
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

Json = dict[str, Any]

MODEL, DOLLARS_A_MILLION_IN, DOLLARS_A_MILLION_OUT = "claude-opus-5-5", 4, 20
SECONDS_OF_PATIENCE = 3600


def authenticate(authorization: Annotated[str, Header()] = "") -> None:
    expected = f"Bearer {os.environ['AGENT_TOKEN']}"
    if not hmac.compare_digest(authorization.encode(), expected.encode()):
        raise HTTPException(401)


app = FastAPI(openapi_url=None, dependencies=[Depends(authenticate)])
statuses: dict[str, Json] = {}
running: dict[str, asyncio.Task[None]] = {}


@app.post("/fix", status_code=202)
async def fix(request: Json) -> Json:
    key = request["idempotencyKey"]
    if key not in statuses:
        usage = {"dollars": 0, "inputTokens": 0, "outputTokens": 0}
        statuses[key] = {"id": key, "status": "working", "turns": 0, "usage": usage}
        running[key] = asyncio.create_task(run(request, statuses[key]))
    return statuses[key]


@app.get("/status")
async def status(id: str) -> Json:
    if id not in statuses:
        raise HTTPException(404)
    return statuses[id]


@app.post("/cancel")
async def cancel(id: Annotated[str, Body(embed=True)]) -> Json:
    if (await status(id))["status"] == "working":
        running[id].cancel()
        statuses[id]["status"] = "cancelled"
    return statuses[id]


async def run(request: Json, status: Json) -> None:
    try:
        async with anthropic.AsyncAnthropic() as model:
            await converse(model, request, status)
        status["status"] = "completed"
    except Exception as error:
        status.update(status="failed", message=repr(error))


async def converse(model: Any, request: Json, status: Json) -> None:
    listed = await ask_tracefix(request["tools"], lambda client: client.list_tools())
    tools = [
        tool.model_dump(include={"name", "description", "input_schema"}) for tool in listed.tools
    ]
    messages: list[Json] = [{"role": "user", "content": request["prompt"]}]
    usage, limits = status["usage"], request["limits"]
    while status["turns"] < limits["turns"] and usage["dollars"] < limits["dollars"]:
        reply = await model.messages.create(
            model=MODEL,
            max_tokens=8000,
            system=request["instructions"],
            tools=tools,
            messages=messages,
        )
        status["turns"] += 1
        usage["inputTokens"] += reply.usage.input_tokens
        usage["outputTokens"] += reply.usage.output_tokens
        cost = (
            usage["inputTokens"] * DOLLARS_A_MILLION_IN
            + usage["outputTokens"] * DOLLARS_A_MILLION_OUT
        )
        usage["dollars"] = cost / 1e6
        calls, results = [block for block in reply.content if block.type == "tool_use"], []
        for call in calls:
            status["message"] = f"turn {status['turns']}: {call.name}"
            answer = await use(request["tools"], call.name, call.input)
            if call.name in ("submit_verdict", "open_pr") and not answer.is_error:
                return
            text = "".join(part.text for part in answer.content if part.type == "text")
            results.append({"type": "tool_result", "tool_use_id": call.id, "content": text})
        if not calls:
            return
        messages += [
            {"role": "assistant", "content": reply.content},
            {"role": "user", "content": results},
        ]


async def use(access: Json, name: str, arguments: Json) -> types.CallToolResult:
    return await ask_tracefix(access, lambda client: client.call_tool(name, arguments))


async def ask_tracefix(access: Json, question: Any) -> Any:
    """Patiently, since the worker that serves the tools may be restarting."""
    async with asyncio.timeout(SECONDS_OF_PATIENCE):
        while True:
            headers = {"Authorization": f"Bearer {access['token']}"}
            with suppress(Exception):
                async with (
                    httpx2.AsyncClient(headers=headers, timeout=None) as http,
                    Client(streamable_http_client(access["url"], http_client=http)) as client,
                ):
                    return await question(client)
            await asyncio.sleep(1)
