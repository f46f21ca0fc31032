"""pydantic-ai: fasta2a's `A2AClient` calls, and its `agent_to_a2a` serves."""

import asyncio
import base64
import uuid
from collections.abc import AsyncIterator
from typing import Any

from fasta2a.client import A2AClient
from fasta2a.pydantic_ai import agent_to_a2a
from fasta2a.schema import Message, Part
from pydantic_ai import Agent, ModelMessage, ModelMessagesTypeAdapter
from pydantic_ai.models.function import AgentInfo, FunctionModel

import harness


async def fake_model(messages: list[ModelMessage], info: AgentInfo) -> AsyncIterator[str]:
    seen = str(ModelMessagesTypeAdapter.dump_python(messages))
    for token in harness.script(seen) or [harness.QUESTION]:
        yield token


def make_app(url: str) -> Any:
    return agent_to_a2a(Agent(FunctionModel(stream_function=fake_model)), name="Atlas", url=url)


def shown(holder: Any) -> str:
    return "".join(part.get("text", "") for part in holder["parts"])


async def call(call: harness.Call) -> AsyncIterator[str]:
    """The client gives the protocol's own objects, so this reads them as a user would."""
    client = await asyncio.to_thread(A2AClient, call.url, fetch_card=True)
    waiting_task = None
    for text in call.turns:
        parts = [Part(text=text)]
        if call.has_file:
            parts.append(Part(raw=base64.b64encode(harness.FILE).decode(), media_type="text/plain"))
        message = Message(role="user", parts=parts, message_id=str(uuid.uuid4()))
        if waiting_task:
            message["task_id"] = waiting_task
        replies: list[Any]
        if call.stream:
            replies = [reply async for reply in client.stream_message(message)]
        else:
            replies = [await client.send_message(message)]
        seen = ""
        for reply in replies:
            if "error" in reply:
                raise RuntimeError(reply["error"]["message"])
            for event in reply["result"].values():
                if "parts" in event or "artifact" in event:
                    seen += shown(event.get("artifact", event))
                    continue
                seen += "".join(map(shown, event.get("artifacts", [])))
                status = event["status"]
                if status["state"] == "failed":
                    raise RuntimeError(shown(status["message"]))
                if status["state"] == "input-required":
                    waiting_task = status["message"]["task_id"]
                    seen += shown(status["message"])
        yield seen


harness.run(call, make_app)
