"""Runs workflows of trivial steps in this process, and prints the steps a second.

usage: python_peers.py dbos|langgraph DATABASE_URL STEPS AT_ONCE SECONDS
"""

import asyncio
import sqlite3
import sys
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from typing import TypedDict

from dbos import DBOS
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph

Run = Callable[[], Awaitable[int]]
SQLITE = "sqlite://"


@asynccontextmanager
async def dbos(url: str, steps: int) -> AsyncIterator[Run]:
    if url.startswith(SQLITE):
        path = url.removeprefix(SQLITE)
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA journal_mode=WAL")
        url = f"sqlite:///{path}"
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR"})

    @DBOS.step()
    async def step(index: int) -> int:
        return index

    @DBOS.workflow()
    async def workflow() -> int:
        for index in range(steps):
            await step(index)
        return steps

    DBOS.launch()
    yield workflow


class State(TypedDict):
    done: int


@asynccontextmanager
async def langgraph(url: str, steps: int) -> AsyncIterator[Run]:
    async def node(state: State) -> State:
        return {"done": state["done"] + 1}

    builder = StateGraph(State)
    builder.add_sequence([(f"step{index}", node) for index in range(steps)])
    builder.add_edge(START, "step0")
    async with AsyncExitStack() as stack:
        saver: BaseCheckpointSaver[str]
        if url.startswith(SQLITE):
            path = url.removeprefix(SQLITE)
            saver = await stack.enter_async_context(AsyncSqliteSaver.from_conn_string(path))
        else:
            saver = await stack.enter_async_context(AsyncPostgresSaver.from_conn_string(url))
            await saver.setup()
        graph = builder.compile(checkpointer=saver)

        async def run() -> int:
            thread = {"thread_id": str(uuid.uuid4())}
            state = await graph.ainvoke({"done": 0}, {"configurable": thread}, durability="sync")
            return int(state["done"])

        yield run


async def steps_per_second(run: Run, at_once: int, seconds: float) -> float:
    began = time.perf_counter()

    async def caller() -> int:
        done = 0
        while time.perf_counter() - began < seconds:
            done += await run()
        return done

    done = await asyncio.gather(*(caller() for _ in range(at_once)))
    return sum(done) / (time.perf_counter() - began)


async def main() -> None:
    name, url = sys.argv[1:3]
    steps, at_once, seconds = map(int, sys.argv[3:])
    async with {"dbos": dbos, "langgraph": langgraph}[name](url, steps) as run:
        await steps_per_second(run, at_once, 1)
        print(await steps_per_second(run, at_once, seconds), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
