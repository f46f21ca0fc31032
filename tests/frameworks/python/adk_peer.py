"""Google ADK: `RemoteA2aAgent` calls, and `to_a2a` serves."""

from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

import httpx
from a2a.client import ClientConfig, ClientFactory
from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import LlmAgent
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.events import Event
from google.adk.models import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.tools import request_input  # type: ignore[attr-defined]
from google.genai.types import Content, FunctionCall, Part

import harness


class FakeModel(BaseLlm):
    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        def reply(*parts: Part, partial: bool = False) -> LlmResponse:
            return LlmResponse(content=Content(role="model", parts=list(parts)), partial=partial)

        seen = str([content.model_dump() for content in llm_request.contents])
        tokens = harness.script(seen)
        if not tokens:
            call = FunctionCall(name=request_input.name, args={"message": harness.QUESTION})
            yield reply(Part(function_call=call))
            return
        parts = [Part(text="".join(tokens))]
        if "#report" in seen:
            parts.append(Part.from_bytes(data=harness.FILE, mime_type="text/plain"))
        if len(tokens) > 1:
            parts.insert(0, Part(text="The capital, then.", thought=True))
            for token in tokens:
                yield reply(Part(text=token), partial=True)
        yield reply(*parts)


def make_app(url: str) -> Any:
    agent = LlmAgent(name="atlas", model=FakeModel(model="fake"), tools=[request_input])
    return to_a2a(agent, host="127.0.0.1", port=int(url.rsplit(":", 1)[1]))


def shown(event: Event) -> str:
    if event.error_message:
        return f"[error: {event.error_message}]"
    text = ""
    for part in event.content.parts or [] if event.content else []:
        if part.inline_data:
            text += harness.shown_file(part.inline_data.data or b"")
        elif part.function_call:
            text += "".join(map(str, (part.function_call.args or {}).values()))
        elif not part.thought:
            text += part.text or ""
    return text


async def call(call: harness.Call) -> AsyncIterator[str]:
    factory = None
    if not call.stream:
        factory = ClientFactory(ClientConfig(streaming=False, httpx_client=httpx.AsyncClient()))
    remote = RemoteA2aAgent("remote", agent_card=call.url, a2a_client_factory=factory)
    runner = InMemoryRunner(remote)
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="user")
    question = None
    for text in call.turns:
        parts = [Part(text=text)]
        if question:
            parts = [
                Part.from_function_response(name=question.name or "", response={"result": text})
            ]
            assert parts[0].function_response
            parts[0].function_response.id = question.id
        if call.has_file:
            parts.append(Part.from_bytes(data=harness.FILE, mime_type="text/plain"))
        message = Content(role="user", parts=parts)
        seen = ""
        async for event in runner.run_async(
            user_id="user", session_id=session.id, new_message=message
        ):
            question = next(iter(event.get_function_calls()), question)
            if event.is_final_response():
                seen += shown(event)
        yield seen


harness.run(call, make_app)
