"""The graph that `langgraph_peer.py` serves."""

import base64
from collections.abc import Iterator
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, HumanMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

import harness

ENCODED_FILE = base64.b64encode(harness.FILE).decode()


def seen_in(messages: list[Any]) -> str:
    return str([message.content for message in messages]).replace(ENCODED_FILE, "Lyon")


class FakeModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "fake"

    def _stream(
        self, messages: list[BaseMessage], *arguments: Any, **options: Any
    ) -> Iterator[ChatGenerationChunk]:
        for token in harness.script(seen_in(messages)):
            yield ChatGenerationChunk(message=AIMessageChunk(content=token))

    def _generate(self, messages: list[BaseMessage], *arguments: Any, **options: Any) -> ChatResult:
        return generate_from_stream(self._stream(messages))


def answer(state: MessagesState) -> MessagesState:
    messages = state["messages"]
    if "#report" in seen_in(messages):
        file = {"type": "file", "base64": ENCODED_FILE, "mime_type": "text/plain"}
        return {"messages": [AIMessage([{"type": "text", "text": "It is Paris."}, file])]}
    if "#ask" in seen_in(messages):
        messages = [*messages, HumanMessage(str(interrupt(harness.QUESTION)))]
    return {"messages": [FakeModel().invoke(messages)]}


graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()
