"""Turns the tests' 1.0 JSON into the objects of a2a-sdk 0.3, and those objects back."""

from a2a import types

from harness import Json


def read_message(message: Json) -> types.Message:
    return types.Message(
        message_id=message["messageId"],
        task_id=message.get("taskId"),
        context_id=message.get("contextId"),
        role=types.Role.user,
        parts=[read_part(part) for part in message["parts"]],
    )


def read_part(part: Json) -> types.Part:
    if "text" in part:
        return types.Part(types.TextPart(text=part["text"]))
    if "data" in part:
        return types.Part(types.DataPart(data=part["data"]))
    about = {"name": part["filename"], "mime_type": part["mediaType"]}
    if "raw" in part:
        return types.Part(types.FilePart(file=types.FileWithBytes(bytes=part["raw"], **about)))
    return types.Part(types.FilePart(file=types.FileWithUri(uri=part["url"], **about)))


def write_part(part: types.Part) -> Json:
    match part.root:
        case types.TextPart(text=text):
            return {"text": text}
        case types.DataPart(data=data):
            return {"data": data}
        case types.FilePart(file=file):
            content = (
                {"raw": file.bytes} if isinstance(file, types.FileWithBytes) else {"url": file.uri}
            )
            return content | {"filename": file.name, "mediaType": file.mime_type}


def write_message(message: types.Message) -> Json:
    parts = [write_part(part) for part in message.parts]
    role = f"ROLE_{message.role.name.upper()}"
    return {"messageId": message.message_id, "role": role, "parts": parts}


def write_status(status: types.TaskStatus) -> Json:
    message = status.message and write_message(status.message)
    return {"state": f"TASK_STATE_{status.state.name.upper()}", "message": message}


def write_artifact(artifact: types.Artifact) -> Json:
    parts = [write_part(part) for part in artifact.parts]
    return {"artifactId": artifact.artifact_id, "parts": parts}


def write_event(
    event: types.Message | types.Task | types.TaskStatusUpdateEvent | types.TaskArtifactUpdateEvent,
) -> Json:
    if isinstance(event, types.Message):
        return {"message": write_message(event)}
    if isinstance(event, types.Task):
        artifacts = [write_artifact(artifact) for artifact in event.artifacts or []]
        task = {"id": event.id, "contextId": event.context_id, "artifacts": artifacts}
        return {"task": task | {"status": write_status(event.status)}}
    ids = {"taskId": event.task_id, "contextId": event.context_id}
    if isinstance(event, types.TaskStatusUpdateEvent):
        return {"statusUpdate": ids | {"status": write_status(event.status)}}
    flags = {"append": event.append, "lastChunk": event.last_chunk}
    return {"artifactUpdate": ids | flags | {"artifact": write_artifact(event.artifact)}}
