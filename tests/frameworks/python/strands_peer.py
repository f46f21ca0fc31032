"""Strands Agents: `A2AAgent` calls, and `A2AServer` serves."""

from collections.abc import AsyncIterator
from typing import Any

from strands import Agent, ToolContext, tool
from strands.agent.a2a_agent import A2AAgent
from strands.models import Model
from strands.multiagent.a2a import A2AServer
from strands.types.content import ContentBlock, Messages
from strands.types.streaming import StreamEvent

import harness


class FakeModel(Model):
    def update_config(self, **model_config: Any) -> None:
        pass

    def get_config(self) -> Any:
        return {}

    def structured_output(self, *arguments: Any, **options: Any) -> Any:
        raise NotImplementedError

    async def stream(
        self, messages: Messages, *arguments: Any, **options: Any
    ) -> AsyncIterator[StreamEvent]:
        tokens = harness.script(str(messages))
        yield {"messageStart": {"role": "assistant"}}
        if not tokens:
            yield {"contentBlockStart": {"start": {"toolUse": {"name": "ask", "toolUseId": "1"}}}}
            yield {"contentBlockDelta": {"delta": {"toolUse": {"input": "{}"}}}}
        for token in tokens:
            yield {"contentBlockDelta": {"delta": {"text": token}}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "end_turn" if tokens else "tool_use"}}


@tool(context=True)
def ask(tool_context: ToolContext) -> str:
    """Asks the user."""
    return str(tool_context.interrupt("country", reason=harness.QUESTION))


def make_app(url: str) -> Any:
    def make_agent(context_id: str) -> Agent:
        return Agent(
            FakeModel(), name="Atlas", description="Capitals", tools=[ask], callback_handler=None
        )

    return A2AServer(agent_factory=make_agent, http_url=url).to_starlette_app()


async def call(call: harness.Call) -> AsyncIterator[str]:
    """It always streams."""
    agent = A2AAgent(call.url)
    for text in call.turns:
        prompt: list[ContentBlock] = [{"text": text}]
        if call.has_file:
            prompt.append(
                {"document": {"name": "city", "format": "txt", "source": {"bytes": harness.FILE}}}
            )
        result = await agent.invoke_async(prompt)
        seen = str(result).removesuffix("\n")
        yield f"[error: {seen}]" if result.state.get("a2a_task_state") == "failed" else seen


harness.run(call, make_app)
