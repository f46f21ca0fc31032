"""An agent and a client on the package a2a-over-mqtt.

usage: peer.py PORT agent | call AGENT TEXT | load AGENT CALLERS SECONDS
"""

import asyncio
import json
import logging
import socket
import sys
import time
import uuid
from typing import Any

from a2a_over_mqtt import A2ARequest, MqttConfig, Requester, Responder, TopicSpace, build_card
from a2a_over_mqtt.responder import StreamCallback

TOPICS = TopicSpace(org="org", unit="unit")


class Nodelay(MqttConfig):
    """Without this, each call waits some 40 ms for a delayed acknowledgement."""

    def client_kwargs(self, **overrides: Any) -> dict[str, Any]:
        nodelay = (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return super().client_kwargs(socket_options=[nodelay], **overrides)


class Scripted(Responder):
    async def on_request(self, request: A2ARequest, stream: StreamCallback) -> str:
        if request.text == "task":
            return "ok"
        await stream("thinking")
        if request.text == "hold":
            await asyncio.Event().wait()
        if request.text == "fail":
            raise RuntimeError("as asked")
        return f"{request.text} in {request.context_id}"


async def call(requester: Requester, agent: str, text: str) -> list[tuple[str, str]]:
    payload = A2ARequest(text=text, request_id="1").to_json()
    return [reply async for reply in requester.stream(agent, payload, uuid.uuid4().hex)]


async def load(requester: Requester, agent: str, callers: int, seconds: float) -> list[float]:
    """The seconds that each call took."""
    times: list[float] = []
    end = time.perf_counter() + seconds

    async def caller() -> None:
        while (began := time.perf_counter()) < end:
            replies = await call(requester, agent, "task")
            if replies[-1][0] != "terminal" or "ok" not in (text for _, text in replies):
                raise RuntimeError(f"a wrong answer: {replies}")
            times.append(time.perf_counter() - began)

    await asyncio.gather(*(caller() for _ in range(callers)))
    return times


async def main(port: str, role: str, *words: str) -> None:
    # aiomqtt warns of each publish past ten at once.
    logging.getLogger("mqtt").setLevel(logging.ERROR)
    broker = Nodelay(host="127.0.0.1", port=int(port))
    requester = Requester(broker, TOPICS)
    if role == "agent":
        card = build_card(name="Python", description="Scripted", url=f"mqtt://127.0.0.1:{port}")
        agent = Scripted(
            agent_id="python", mqtt=broker, topics=TOPICS, card=card, max_concurrent=64
        )
        await agent.run()
    elif role == "call":
        print(json.dumps(await call(requester, *words)))
    else:
        print(json.dumps(await load(requester, words[0], int(words[1]), float(words[2]))))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
