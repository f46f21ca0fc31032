"""Makes the tests' calls with the client of a2a-sdk 0.3."""

import asyncio
from collections.abc import AsyncIterator

import httpx
from a2a.client import AuthInterceptor, ClientConfig, ClientFactory
from a2a.types import Message, TaskIdParams, TaskQueryParams
from a2a.utils.signing import create_signature_verifier

from harness import Json, Token, answer_calls
from shapes_v03 import read_message, write_event


async def perform(call: Json) -> AsyncIterator[Json]:
    method, params = call["method"], call["params"]
    verify = create_signature_verifier(lambda _id, _url: call["publicKey"], ["ES256"])
    async with httpx.AsyncClient(timeout=None, trust_env=False) as http:
        config = ClientConfig(
            streaming=method != "SendMessage",
            polling=params.get("configuration", {}).get("returnImmediately", False),
            httpx_client=http,
        )
        client = await ClientFactory.connect(
            call["url"],
            config,
            interceptors=[AuthInterceptor(Token(call["token"]))],
            signature_verifier=verify if call["publicKey"] else None,
        )
        match method:
            case "GetTask":
                yield write_event(await client.get_task(TaskQueryParams(id=params["id"])))
            case "CancelTask":
                yield write_event(await client.cancel_task(TaskIdParams(id=params["id"])))
            case "SubscribeToTask":
                async for task, update in client.resubscribe(TaskIdParams(id=params["id"])):
                    yield write_event(update or task)
            case _:
                async for event in client.send_message(read_message(params["message"])):
                    yield write_event(event if isinstance(event, Message) else event[1] or event[0])


asyncio.run(answer_calls(perform))
