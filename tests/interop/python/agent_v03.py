"""The scripted agent on a2a-sdk 0.3, over JSON-RPC."""

import asyncio
import base64

from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.apps import A2AStarletteApplication
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, FileWithBytes, Part, TextPart
from a2a.utils import get_file_parts, new_agent_parts_message, new_task
from a2a.utils.signing import create_agent_card_signer

import harness


def text(content: str) -> list[Part]:
    return [Part(TextPart(text=content))]


def weight(parts: list[Part]) -> int:
    files = [file for file in get_file_parts(parts) if isinstance(file, FileWithBytes)]
    return sum(len(base64.b64decode(file.bytes)) for file in files)


class Scripted(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message and context.task_id and context.context_id
        parts = context.message.parts
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        if context.current_task:
            await task.add_artifact(parts)
            return await task.complete()

        match context.get_user_input().split():
            case ["echo", *_]:
                await event_queue.enqueue_event(new_agent_parts_message(parts))
            case ["weigh"]:
                await event_queue.enqueue_event(new_agent_parts_message(text(str(weight(parts)))))
            case ["ask"]:
                await event_queue.enqueue_event(new_task(context.message))
                question = task.new_agent_message(text("What is the answer?"))
                await task.requires_input(question, final=True)
            case ["stream", *numbers]:
                await event_queue.enqueue_event(new_task(context.message))
                await task.start_work()
                async for chunk, append, last in harness.count(*numbers):
                    await task.add_artifact(text(chunk), "count", append=append, last_chunk=last)
                await task.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.task_id and context.context_id
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


listener, url = harness.listen()
card = harness.CARD | {
    "url": f"{url}/",
    "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    "security": [{"token": []}],
}
sign = create_agent_card_signer(
    harness.signing_key(), {"kid": harness.KEY_ID, "alg": "ES256", "typ": "JOSE", "jku": None}
)
handler = DefaultRequestHandler(Scripted(), InMemoryTaskStore())
app = A2AStarletteApplication(sign(AgentCard.model_validate(card)), handler).build()
asyncio.run(harness.serve(app, listener, url))
