"""CrewAI: an `Agent` with an `A2AClientConfig` calls, and one with an `A2AServerConfig` serves."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from typing import Any

from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.apps import A2AStarletteApplication
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore
from crewai import Agent, BaseLLM, Task
from crewai.a2a import A2AClientConfig, A2AServerConfig
from crewai.a2a.updates import PollingConfig, StreamingConfig
from crewai.a2a.utils import task as a2a_task
from crewai_files import TextFile

import harness


class FakeModel(BaseLLM):
    def call(self, messages: Any, *arguments: Any, **options: Any) -> str:
        # CrewAI keeps the files of a message on the task.
        files = [file.read() for file in options["from_task"].input_files.values()]
        return "".join(harness.script(f"{messages} {files}")) or harness.QUESTION

    async def acall(self, messages: Any, *arguments: Any, **options: Any) -> str:
        return self.call(messages, **options)


class DelegatingModel(BaseLLM):
    """Passes on each turn. CrewAI shows a question or a failure to the model, not to the user."""

    turns: list[str]
    shown: list[str]

    def call(self, messages: Any, *arguments: Any, **options: Any) -> str:
        texts = re.findall(r'"text": "(.*)"', messages[-1]["content"])
        if not self.turns:
            return json.dumps({"is_a2a": False, "message": texts[-1]})
        self.shown.extend(texts[-1:])
        return json.dumps({"is_a2a": True, "message": self.turns.pop(0)})


def make_agent(model: BaseLLM, a2a: Any) -> Any:
    return Agent(role="Atlas", goal="Name capitals", backstory="A map", llm=model, a2a=a2a)


class Executor(AgentExecutor):
    """CrewAI has the executor's functions and the card, and leaves the server to the SDK."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        await a2a_task.execute(self.agent, context, event_queue)

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        await a2a_task.cancel(context, event_queue)


def make_app(url: str) -> Any:
    agent = make_agent(FakeModel(model="fake"), A2AServerConfig())
    handler = DefaultRequestHandler(Executor(agent), InMemoryTaskStore())
    return A2AStarletteApplication(agent.to_agent_card(url), handler).build()


async def call(call: harness.Call) -> AsyncIterator[str]:
    remote = A2AClientConfig(
        endpoint=call.url,
        trust_remote_completion_status=True,
        updates=StreamingConfig() if call.stream else PollingConfig(interval=0.1),
    )
    model = DelegatingModel(model="fake", turns=call.turns, shown=[])
    agent = make_agent(model, remote)
    files: Any = {"city": TextFile(source=harness.FILE)} if call.has_file else {}
    task = Task(description="Delegate", expected_output="Text", agent=agent, input_files=files)
    answer = await asyncio.to_thread(agent.execute_task, task)
    for question in model.shown:
        yield question
    yield answer


harness.run(call, make_app)
