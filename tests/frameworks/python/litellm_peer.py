"""LiteLLM: its provider `a2a` calls an agent as a model. It has no agents to serve."""

import base64
from collections.abc import AsyncIterator
from typing import Any

import litellm

import harness


async def call(call: harness.Call) -> AsyncIterator[str]:
    messages: list[Any] = []
    for text in call.turns:
        content: list[Any] = [{"type": "text", "text": text}]
        if call.has_file:
            data = f"data:text/plain;base64,{base64.b64encode(harness.FILE).decode()}"
            content.append({"type": "file", "file": {"file_data": data}})
        messages.append({"role": "user", "content": content})
        reply: Any = await litellm.acompletion(
            model="a2a/remote", api_base=call.url, messages=messages, stream=call.stream
        )
        if call.stream:
            seen = "".join([chunk.choices[0].delta.content or "" async for chunk in reply])
        else:
            seen = reply.choices[0].message.content
        messages.append({"role": "assistant", "content": seen})
        yield seen


harness.run(call)
