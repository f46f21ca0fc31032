// The scripted agent on @a2a-js/sdk 0.3, over JSON-RPC.

import { randomUUID } from "node:crypto";
import type { AgentCard, Message, Part, TaskStatus } from "a2a-v03";
import * as server from "a2a-v03/server";
import { agentCardHandler, jsonRpcHandler, UserBuilder } from "a2a-v03/server/express";
import { CARD, CARD_PATH, count, serve } from "./harness.js";

/** Cancels each task that is counting. */
const cancellers = new Map<string, () => void>();

const textParts = (text: string): Part[] => [{ kind: "text", text }];

function said(parts: Part[]): Message {
  return { kind: "message", messageId: randomUUID(), role: "agent", parts };
}

function weight(part: Part) {
  return part.kind === "file" && "bytes" in part.file ? atob(part.file.bytes).length : 0;
}

const scripted: server.AgentExecutor = {
  async execute({ taskId, contextId, task, userMessage: { parts } }, bus) {
    const end = (status: TaskStatus) => {
      cancellers.delete(taskId);
      bus.publish({ kind: "status-update", taskId, contextId, status, final: true });
    };
    const add = (parts: Part[], flags = {}) => {
      const artifact = { artifactId: "result", parts };
      bus.publish({ kind: "artifact-update", taskId, contextId, artifact, ...flags });
    };
    if (task) {
      add(parts);
      return end({ state: "completed" });
    }
    const [script, ...numbers] = parts[0].kind === "text" ? parts[0].text.split(" ") : [];
    if (script === "echo") return bus.publish(said(parts));
    if (script === "weigh") {
      return bus.publish(said(textParts(String(parts.map(weight).reduce((a, b) => a + b)))));
    }
    bus.publish({ kind: "task", id: taskId, contextId, status: { state: "working" } });
    if (script === "ask") {
      return end({ state: "input-required", message: said(textParts("What is the answer?")) });
    }
    cancellers.set(taskId, () => end({ state: "canceled" }));
    const isRunning = () => cancellers.has(taskId);
    for await (const { text, ...flags } of count(numbers, isRunning)) add(textParts(text), flags);
    if (isRunning()) end({ state: "completed" });
  },

  cancelTask: async (taskId) => cancellers.get(taskId)?.(),
};

await serve(async (app, url) => {
  const card: AgentCard = {
    ...CARD,
    url: `${url}/rpc`,
    protocolVersion: "0.3.0",
    securitySchemes: { token: { type: "http", scheme: "bearer" } },
    security: [{ token: [] }],
  };
  const handler = new server.DefaultRequestHandler(card, new server.InMemoryTaskStore(), scripted);
  const userBuilder = UserBuilder.noAuthentication;
  app.use(CARD_PATH, agentCardHandler({ agentCardProvider: handler }));
  app.use("/rpc", jsonRpcHandler({ requestHandler: handler, userBuilder }));
});
