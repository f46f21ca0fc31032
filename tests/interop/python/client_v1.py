"""Makes the tests' calls with the client of a2a-sdk 1.x."""

import asyncio
from collections.abc import AsyncIterator

import grpc
import httpx
from a2a import types
from a2a.client import AuthInterceptor, ClientConfig, create_client
from a2a.utils.signing import create_signature_verifier
from google.protobuf.json_format import MessageToDict, ParseDict

from harness import Json, Token, answer_calls


async def perform(call: Json) -> AsyncIterator[Json]:
    method, params = call["method"], call["params"]
    config = ClientConfig(
        streaming=method != "SendMessage",
        httpx_client=httpx.AsyncClient(timeout=None, trust_env=False),
        grpc_channel_factory=grpc.aio.insecure_channel,
        supported_protocol_bindings=[call["binding"]],
    )
    verify = create_signature_verifier(lambda _id, _url: call["publicKey"], ["ES256"])
    async with await create_client(
        call["url"],
        config,
        [AuthInterceptor(Token(call["token"]))],
        signature_verifier=verify if call["publicKey"] else None,
    ) as client:
        match method:
            case "GetTask":
                task = await client.get_task(ParseDict(params, types.GetTaskRequest()))
                yield {"task": MessageToDict(task)}
            case "CancelTask":
                task = await client.cancel_task(ParseDict(params, types.CancelTaskRequest()))
                yield {"task": MessageToDict(task)}
            case "SubscribeToTask":
                subscription = ParseDict(params, types.SubscribeToTaskRequest())
                async for event in client.subscribe(subscription):
                    yield MessageToDict(event)
            case _:
                send = ParseDict(params, types.SendMessageRequest())
                async for event in client.send_message(send):
                    yield MessageToDict(event)


asyncio.run(answer_calls(perform))
