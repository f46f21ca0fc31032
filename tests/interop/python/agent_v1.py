"""The scripted agent on a2a-sdk 1.x, with all three bindings."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

import grpc
from a2a import types
from a2a.helpers import new_message, new_task_from_user_message
from a2a.server import routes
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler, GrpcHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import Part, a2a_pb2_grpc
from a2a.utils.signing import create_agent_card_signer
from google.protobuf.json_format import ParseDict
from starlette.applications import Starlette

import harness


class Scripted(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message and context.task_id and context.context_id
        parts = list(context.message.parts)
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        if context.current_task:
            await task.add_artifact(parts)
            return await task.complete()

        script, *numbers = parts[0].text.split()
        if script == "weigh":
            parts = [Part(text=str(sum(len(part.raw) for part in parts)))]
        if script in ("echo", "weigh"):
            return await event_queue.enqueue_event(new_message(parts, context.context_id))

        await event_queue.enqueue_event(new_task_from_user_message(context.message))
        if script == "ask":
            question = task.new_agent_message([Part(text="What is the answer?")])
            return await task.requires_input(question)
        await task.start_work()
        async for text, append, last in harness.count(*numbers):
            await task.add_artifact([Part(text=text)], "count", append=append, last_chunk=last)
        await task.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.task_id and context.context_id
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


class TokenCheck(grpc.aio.ServerInterceptor):
    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        async def refuse(_: object, context: grpc.aio.ServicerContext[Any, Any]) -> NoReturn:
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, "wrong token")

        if ("authorization", harness.authorization()) in handler_call_details.invocation_metadata:
            return await continuation(handler_call_details)
        return grpc.unary_unary_rpc_method_handler(refuse)


def signed_card(interfaces: dict[str, str]) -> types.AgentCard:
    card = harness.CARD | {
        "supportedInterfaces": [
            {"protocolBinding": binding, "url": url, "protocolVersion": "1.0"}
            for binding, url in interfaces.items()
        ],
        "securitySchemes": {"token": {"httpAuthSecurityScheme": {"scheme": "bearer"}}},
        "securityRequirements": [{"schemes": {"token": {}}}],
    }
    sign = create_agent_card_signer(
        harness.signing_key(), {"kid": harness.KEY_ID, "alg": "ES256", "typ": "JOSE", "jku": None}
    )
    return sign(ParseDict(card, types.AgentCard()))


async def main() -> None:
    listener, url = harness.listen()
    grpc_server = grpc.aio.server(interceptors=[TokenCheck()])
    grpc_address = f"127.0.0.1:{grpc_server.add_insecure_port('127.0.0.1:0')}"
    card = signed_card({"JSONRPC": f"{url}/rpc", "HTTP+JSON": f"{url}/rest", "GRPC": grpc_address})
    handler = DefaultRequestHandler(Scripted(), InMemoryTaskStore(), card)
    a2a_pb2_grpc.add_A2AServiceServicer_to_server(GrpcHandler(handler), grpc_server)
    await grpc_server.start()
    app = Starlette(
        routes=[
            *routes.create_agent_card_routes(card),
            *routes.create_jsonrpc_routes(handler, "/rpc"),
            *routes.create_rest_routes(handler, path_prefix="/rest"),
        ]
    )
    await harness.serve(app, listener, url)


asyncio.run(main())
