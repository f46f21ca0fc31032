"""The scripted agent's `echo`, `task`, `stream` and `hold` on a2a-sdk 1.x, at its fastest."""

import argparse
import asyncio

import uvicorn
import uvloop
from a2a.helpers import new_message, new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskStore, TaskUpdater
from a2a.server.tasks.database_task_store import DatabaseTaskStore
from a2a.types import AgentCard, Part, TaskState
from google.protobuf.json_format import ParseDict
from sqlalchemy import event, make_url
from sqlalchemy.engine.interfaces import DBAPIConnection
from sqlalchemy.ext.asyncio import create_async_engine
from starlette.applications import Starlette

import harness


class Scripted(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message and context.task_id and context.context_id
        parts = list(context.message.parts)
        script, *numbers = parts[0].text.split(" ", 2)
        if script == "echo":
            return await event_queue.enqueue_event(new_message(parts, context.context_id))

        # Opening the task as working saves an event, and with it a write to the store.
        opened = new_task_from_user_message(context.message)
        opened.status.state = TaskState.TASK_STATE_WORKING
        await event_queue.enqueue_event(opened)
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        if script == "stream":
            await count(task, *map(int, numbers))
        elif script == "hold":
            await asyncio.Event().wait()
        else:
            await task.add_artifact([Part(text="ok")])
        await task.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        raise NotImplementedError


async def count(task: TaskUpdater, chunks: int, gap_ms: int = 0) -> None:
    for index in range(chunks):
        if index and gap_ms:
            await asyncio.sleep(gap_ms / 1000)
        parts = [Part(text=f"{index} ")]
        await task.add_artifact(parts, "count", append=index > 0, last_chunk=index == chunks - 1)


def sync_every_commit(connection: DBAPIConnection, _record: object) -> None:
    for pragma in ("journal_mode=WAL", "synchronous=FULL"):
        connection.cursor().execute(f"PRAGMA {pragma}")


async def open_store(url: str | None) -> TaskStore:
    if url is None:
        return InMemoryTaskStore(use_copying=False)
    if url.startswith("sqlite://"):
        # SQLite has one writer, and further connections would sleep on its lock.
        file = url.removeprefix("sqlite://")
        engine = create_async_engine(f"sqlite+aiosqlite:///{file}", pool_size=1, max_overflow=0)
        event.listen(engine.sync_engine, "connect", sync_every_commit)
    else:
        server = make_url(url).set(drivername="postgresql+asyncpg")
        engine = create_async_engine(server, pool_size=16, max_overflow=0)
    store = DatabaseTaskStore(engine)
    await store.initialize()
    return store


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--store", help="sqlite://PATH or postgres://USER@HOST:PORT/DATABASE")
    options = parser.parse_args()
    card = ParseDict(harness.CARD, AgentCard())
    url = f"http://127.0.0.1:{options.port}/a2a"
    card.supported_interfaces.add(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
    handler = DefaultRequestHandler(Scripted(), await open_store(options.store), card)
    app = Starlette(routes=create_jsonrpc_routes(handler, "/a2a"))
    config = uvicorn.Config(
        app, port=options.port, http="httptools", log_level="warning", timeout_keep_alive=600
    )
    await uvicorn.Server(config).serve()


uvloop.run(main())
