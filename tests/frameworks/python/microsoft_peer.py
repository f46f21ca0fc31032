"""Microsoft Agent Framework: `A2AAgent` calls, and `A2AExecutor` serves.

The executor with its default settings is at the base URL, and one that streams at `/streaming`.
"""

import base64
from collections.abc import AsyncIterator, Sequence
from typing import Any

from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCapabilities, AgentCard, AgentInterface
from agent_framework import (
    Agent,
    BaseChatClient,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    Message,
)
from agent_framework_a2a import A2AAgent, A2AExecutor
from starlette.applications import Starlette
from starlette.routing import BaseRoute, Mount

import harness


class FakeModel(BaseChatClient[Any]):
    def _inner_get_response(
        self, *, messages: Sequence[Message], stream: bool, **options: Any
    ) -> Any:
        seen = " ".join(message.text for message in messages)

        async def updates() -> AsyncIterator[ChatResponseUpdate]:
            for token in harness.script(seen) or [harness.QUESTION]:
                yield ChatResponseUpdate(role="assistant", contents=[Content.from_text(token)])
            if "#report" in seen:
                file = Content.from_data(harness.FILE, "text/plain")
                yield ChatResponseUpdate(role="assistant", contents=[file])

        async def whole() -> ChatResponse:
            return ChatResponse.from_updates([update async for update in updates()])

        return self._build_response_stream(updates()) if stream else whole()


def routes(url: str, executor: A2AExecutor) -> list[BaseRoute]:
    card = AgentCard(
        name="Atlas",
        description="Capitals",
        version="1",
        capabilities=AgentCapabilities(streaming=True),
        supported_interfaces=[
            AgentInterface(url=f"{url}/", protocol_binding="JSONRPC", protocol_version="1.0")
        ],
    )
    handler = DefaultRequestHandler(executor, InMemoryTaskStore(), card)
    return [*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")]


def make_app(url: str) -> Starlette:
    agent = Agent(FakeModel())
    streaming = routes(f"{url}/streaming", A2AExecutor(agent, stream=True))
    return Starlette(
        routes=[*routes(url, A2AExecutor(agent)), Mount("/streaming", routes=streaming)]
    )


def shown(content: Content) -> str:
    if content.type == "data" and content.uri:
        return harness.shown_file(base64.b64decode(content.uri.split(",")[1]))
    return content.text or ""


async def call(call: harness.Call) -> AsyncIterator[str]:
    async with A2AAgent(url=call.url) as agent:
        session = agent.create_session()
        for text in call.turns:
            contents = [Content.from_text(text)]
            if call.has_file:
                contents.append(Content.from_data(harness.FILE, "text/plain"))
            message = Message("user", contents)
            if call.stream:
                updates = agent.run(message, session=session, stream=True)
                seen = [content async for update in updates for content in update.contents]
            else:
                response = await agent.run(message, session=session)
                seen = [content for reply in response.messages for content in reply.contents]
            yield "".join(map(shown, seen))


harness.run(call, make_app)
