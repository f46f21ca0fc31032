// Turns the tests' 1.0 JSON into the objects of @a2a-js/sdk 0.3, and those objects back.

import type * as a2a from "a2a-v03";

type PartJson =
  | { text: string }
  | { data: Record<string, unknown> }
  | (({ raw: string } | { url: string }) & { filename?: string; mediaType?: string });

export type MessageJson = Pick<a2a.Message, "messageId" | "taskId" | "contextId"> & {
  parts: PartJson[];
};

export function readMessage(message: MessageJson): a2a.Message {
  return { ...message, kind: "message", role: "user", parts: message.parts.map(readPart) };
}

function readPart(part: PartJson): a2a.Part {
  if ("text" in part) return { kind: "text", text: part.text };
  if ("data" in part) return { kind: "data", data: part.data };
  const content = "raw" in part ? { bytes: part.raw } : { uri: part.url };
  return { kind: "file", file: { ...content, name: part.filename, mimeType: part.mediaType } };
}

function writePart(part: a2a.Part): PartJson {
  if (part.kind === "text") return { text: part.text };
  if (part.kind === "data") return { data: part.data };
  const content = "bytes" in part.file ? { raw: part.file.bytes } : { url: part.file.uri };
  return { ...content, filename: part.file.name, mediaType: part.file.mimeType };
}

function writeMessage({ messageId, role, parts }: a2a.Message) {
  return { messageId, role: `ROLE_${role.toUpperCase()}`, parts: parts.map(writePart) };
}

function writeStatus({ state, message }: a2a.TaskStatus) {
  const name = state.toUpperCase().replace("-", "_");
  return { state: `TASK_STATE_${name}`, message: message && writeMessage(message) };
}

function writeArtifact({ artifactId, parts }: a2a.Artifact) {
  return { artifactId, parts: parts.map(writePart) };
}

export function writeEvent(
  event: a2a.Message | a2a.Task | a2a.TaskStatusUpdateEvent | a2a.TaskArtifactUpdateEvent,
) {
  switch (event.kind) {
    case "message":
      return { message: writeMessage(event) };
    case "task": {
      const { id, contextId, status, artifacts = [] } = event;
      const task = { id, contextId, status: writeStatus(status) };
      return { task: { ...task, artifacts: artifacts.map(writeArtifact) } };
    }
    case "status-update":
      return { statusUpdate: { ...event, status: writeStatus(event.status) } };
    case "artifact-update":
      return { artifactUpdate: { ...event, artifact: writeArtifact(event.artifact) } };
  }
}
