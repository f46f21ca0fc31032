"""LangGraph: its development server serves each graph over A2A. It has no A2A client."""

import socket
import threading
import time
import uuid
from pathlib import Path

from langgraph_api.cli import run_server

import harness

# The id that the server gives the assistant of the graph `atlas`.
ASSISTANT = uuid.uuid5(uuid.UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8"), "atlas")

# The server opens its port itself.
listener, url = harness.listen()
address = listener.getsockname()
listener.close()


def report_once_listening() -> None:
    while True:
        try:
            socket.create_connection(address).close()
        except ConnectionRefusedError:
            time.sleep(0.1)
        else:
            return harness.report(f"{url}/a2a/{ASSISTANT}")


threading.Thread(target=report_once_listening, daemon=True).start()
run_server(
    port=address[1],
    graphs={"atlas": f"{Path(__file__).with_name('langgraph_agent.py')}:graph"},
    disable_persistence=True,
    allow_blocking=True,
    loop="asyncio",
)
