"""What the Python frameworks share: the fake models' script and the tests' line protocol.

`tests/src/framework.rs` describes the protocol, and `../main.rs` the script.
"""

import asyncio
import json
import os
import socket
import sys
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any

QUESTION = "Which country?"
FILE = b"Lyon"


def script(seen: str) -> list[str]:
    """The tokens that a model answers with, given all that it has seen. None means a question."""
    if "#fail" in seen:
        raise RuntimeError("the model is down")
    if "#ask" in seen:
        return ["France has Paris."] if "France" in seen else []
    if "#file" in seen:
        return ["The file says Lyon." if "Lyon" in seen else "No file came."]
    if "#stream" in seen:
        return ["It ", "is ", "Par", "is."]
    if "#plain" in seen or "#report" in seen:
        return ["It is Paris."]
    return ["That is not in the script."]


@dataclass
class Call:
    """One conversation with an agent."""

    url: str
    turns: list[str]
    stream: bool

    @property
    def has_file(self) -> bool:
        return "#file" in self.turns[0]


# Gives what the framework's user sees after each turn.
Caller = Callable[[Call], AsyncIterator[str]]


def shown_file(content: bytes) -> str:
    return f"[file: {content.decode()}]"


def _stay_on_loopback(event: str, arguments: tuple[Any, ...]) -> None:
    """Ends the process before it reaches any other host. A library could swallow an exception."""
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1", "localhost", b"localhost", "::1"):
        print(f"the framework tried to reach {host!r}", file=sys.stderr, flush=True)
        os._exit(1)


sys.addaudithook(_stay_on_loopback)

# Whatever a framework prints goes to the log.
_reports = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)


def report(value: object) -> None:
    print(json.dumps(value), file=_reports, flush=True)


def listen() -> tuple[socket.socket, str]:
    listener = socket.create_server(("127.0.0.1", 0))
    return listener, f"http://127.0.0.1:{listener.getsockname()[1]}"


async def answer_calls(caller: Caller) -> None:
    while line := await asyncio.to_thread(sys.stdin.readline):
        seen = []
        try:
            async for text in caller(Call(**json.loads(line))):
                seen.append(text)
        except Exception as error:  # noqa: BLE001 - the test judges every error
            seen.append(f"[error: {error}]")
        report(seen)


def run(caller: Caller, make_app: Callable[[str], Any] | None = None) -> None:
    """Serves the ASGI application that `make_app` makes for a URL, and performs calls."""

    async def main() -> None:
        if make_app is None:
            report(None)
            return await answer_calls(caller)
        import uvicorn

        listener, url = listen()
        server = uvicorn.Server(uvicorn.Config(make_app(url), log_level="warning"))
        serving = asyncio.create_task(server.serve([listener]))
        report(url)
        await answer_calls(caller)
        serving.cancel()

    asyncio.run(main())
