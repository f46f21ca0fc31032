// The scripted agent's `echo`, `task`, `stream` and `hold` on @a2a-js/sdk 1.x, at its fastest.

import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { parseArgs } from "node:util";
import * as a2a from "a2a-v1";
import * as server from "a2a-v1/server";
import { jsonRpcHandler, UserBuilder } from "a2a-v1/server/express";
import express from "express";

const { AgentEvent } = server;

const scripted: server.AgentExecutor = {
  async execute({ taskId, contextId, userMessage }, bus) {
    const text = String(userMessage.parts[0]?.content?.value);
    const [script, chunks, gap = "0"] = text.split(" ", 3);
    if (script === "echo") {
      const role = a2a.Role.ROLE_AGENT;
      bus.publish(AgentEvent.message({ ...userMessage, messageId: randomUUID(), contextId, role }));
      return;
    }
    const addText = (text: string, flags = {}) => {
      const artifact = { artifactId: "result", parts: [{ text }] };
      const update = { taskId, contextId, artifact, ...flags };
      bus.publish(AgentEvent.artifactUpdate(a2a.TaskArtifactUpdateEvent.fromJSON(update)));
    };

    const working = { id: taskId, contextId, status: { state: "TASK_STATE_WORKING" } };
    bus.publish(AgentEvent.task(a2a.Task.fromJSON(working)));
    if (script === "stream") {
      for (let index = 0; index < Number(chunks); index++) {
        if (index > 0 && gap !== "0") await setTimeout(Number(gap));
        addText(`${index} `, { append: index > 0, lastChunk: index === Number(chunks) - 1 });
      }
    } else if (script === "hold") await new Promise(() => {});
    else addText("ok");
    const completed = { taskId, contextId, status: { state: "TASK_STATE_COMPLETED" } };
    bus.publish(AgentEvent.statusUpdate(a2a.TaskStatusUpdateEvent.fromJSON(completed)));
  },

  cancelTask: () => Promise.reject(new Error("no workload cancels")),
};

const port = Number(parseArgs({ options: { port: { type: "string" } } }).values.port);
const url = `http://127.0.0.1:${port}/a2a`;
const card = a2a.AgentCard.fromJSON({
  capabilities: { streaming: true },
  supportedInterfaces: [{ protocolBinding: "JSONRPC", url, protocolVersion: "1.0" }],
});
const store = new server.InMemoryTaskStore();
const requestHandler = new server.DefaultRequestHandler(card, store, scripted);
const handler = jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication });
const app = express().disable("etag").disable("x-powered-by");
// The SDK's own parser stops at 100 KB.
app.use("/a2a", express.json({ limit: "32mb" }), handler);
app.listen(port, "127.0.0.1").keepAliveTimeout = 0;
