"""What the Python peers share: the settings, the token check and the tests' line protocol."""

import asyncio
import json
import os
import socket
import sys
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

import uvicorn
from a2a.client import CredentialService
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

Json = dict[str, Any]

KEY_ID = "interop"
CARD: Json = json.loads((Path(__file__).parents[1] / "card.json").read_bytes())


class Token(CredentialService):
    """The SDK asks for it only if it understands the card's security scheme."""

    def __init__(self, token: str) -> None:
        self.token = token

    async def get_credentials(self, security_scheme_name: str, context: object) -> str:
        return self.token


def authorization() -> str:
    """The header that an agent demands."""
    return f"Bearer {os.environ['PEER_TOKEN']}"


def signing_key() -> str:
    return os.environ["PEER_SIGNING_KEY"]


def listen() -> tuple[socket.socket, str]:
    listener = socket.create_server(("127.0.0.1", 0))
    return listener, f"http://127.0.0.1:{listener.getsockname()[1]}"


async def serve(app: ASGIApp, listener: socket.socket, url: str) -> None:
    """Serves the card to anyone, and the rest to callers with the token."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        has_token = (b"authorization", authorization().encode()) in scope["headers"]
        is_allowed = has_token or scope["path"].startswith("/.well-known/")
        await (app if is_allowed else Response(status_code=401))(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(guarded, lifespan="off", log_level="warning"))
    print(f"The agent is serving at {url}", file=sys.stderr, flush=True)
    await server.serve([listener])


async def count(chunks: str, gap_ms: str = "0") -> AsyncIterator[tuple[str, bool, bool]]:
    """The chunks of `stream N [MS]`, each with its `append` and `lastChunk`."""
    for index in range(int(chunks)):
        yield f"{index} ", index > 0, index == int(chunks) - 1
        await asyncio.sleep(int(gap_ms) / 1000)


async def answer_calls(perform: Callable[[Json], AsyncIterator[Json]]) -> None:
    """Performs each call on standard input, as `driver.rs` describes."""

    async def answer(call: Json) -> None:
        def report(**outcome: object) -> None:
            print(json.dumps({"id": call["id"], **outcome}), flush=True)

        try:
            async for event in perform(call):
                report(event=event)
        except Exception as error:  # noqa: BLE001 - the test judges every error
            report(error=f"{type(error).__name__}: {error}")
        report()

    async with asyncio.TaskGroup() as calls:
        while line := await asyncio.to_thread(sys.stdin.readline):
            calls.create_task(answer(json.loads(line)))
