// The scripted agent on @a2a-js/sdk 1.x, with all three bindings.

import { createPrivateKey, randomUUID } from "node:crypto";
import { promisify } from "node:util";
import * as grpc from "@grpc/grpc-js";
import * as a2a from "a2a-v1";
import * as server from "a2a-v1/server";
import { agentCardHandler, jsonRpcHandler, restHandler, UserBuilder } from "a2a-v1/server/express";
import { A2AService, grpcService } from "a2a-v1/server/grpc";
import { AUTHORIZATION, CARD, CARD_PATH, count, serve } from "./harness.js";

const { AgentEvent } = server;
/** The context of each task that is counting. */
const running = new Map<string, string>();

const said = (parts: unknown[]) => ({ messageId: randomUUID(), role: "ROLE_AGENT", parts });

function statusUpdate(taskId: string, contextId: string | undefined, status: object) {
  return AgentEvent.statusUpdate(a2a.TaskStatusUpdateEvent.fromJSON({ taskId, contextId, status }));
}

const scripted: server.AgentExecutor = {
  async execute({ taskId, contextId, task, userMessage }, bus) {
    const reply = (parts: unknown[]) =>
      bus.publish(AgentEvent.message(a2a.Message.fromJSON({ ...said(parts), contextId })));
    const setStatus = (state: string, message?: object) =>
      bus.publish(statusUpdate(taskId, contextId, { state, message }));
    const addText = (text: string, flags = {}) => {
      const artifact = { artifactId: "result", parts: [{ text }] };
      const update = { taskId, contextId, artifact, ...flags };
      bus.publish(AgentEvent.artifactUpdate(a2a.TaskArtifactUpdateEvent.fromJSON(update)));
    };
    const contents = userMessage.parts.map((part) => part.content);
    const text = String(contents[0]?.value);
    const [script, ...numbers] = text.split(" ");

    if (script === "echo") return void reply(userMessage.parts.map(a2a.Part.toJSON));
    if (script === "weigh") {
      const files = contents.flatMap((content) => (content?.$case === "raw" ? content.value : []));
      return void reply([{ text: String(Buffer.concat(files).length) }]);
    }
    const working = a2a.TaskStatus.fromJSON({ state: "TASK_STATE_WORKING" });
    const opened = task ?? a2a.Task.fromJSON({ id: taskId, contextId });
    bus.publish(AgentEvent.task({ ...opened, status: working }));
    if (script === "ask") {
      return void setStatus("TASK_STATE_INPUT_REQUIRED", said([{ text: "What is the answer?" }]));
    }
    running.set(taskId, contextId);
    if (task) addText(text);
    else {
      for await (const { text, ...flags } of count(numbers, () => running.has(taskId))) {
        addText(text, flags);
      }
    }
    if (running.delete(taskId)) setStatus("TASK_STATE_COMPLETED");
  },

  async cancelTask(taskId, bus) {
    bus.publish(statusUpdate(taskId, running.get(taskId), { state: "TASK_STATE_CANCELED" }));
    running.delete(taskId);
  },
};

const checkToken: grpc.ServerInterceptor = (_method, call) =>
  new grpc.ServerInterceptingCall(call, {
    start: (listen) =>
      listen({
        onReceiveMetadata(metadata, next) {
          if (metadata.get("authorization")[0] === AUTHORIZATION) next(metadata);
          else call.sendStatus({ code: grpc.status.UNAUTHENTICATED, details: "wrong token" });
        },
      }),
  });

function signedCard(interfaces: Record<string, string>) {
  const key = createPrivateKey(process.env.PEER_SIGNING_KEY ?? "");
  const sign = a2a.generateAgentCardSignature(key, { alg: "ES256", kid: "interop", typ: "JOSE" });
  return sign(
    a2a.AgentCard.fromJSON({
      ...CARD,
      supportedInterfaces: Object.entries(interfaces).map(([protocolBinding, url]) => ({
        protocolBinding,
        url,
        protocolVersion: "1.0",
      })),
      securitySchemes: { token: { httpAuthSecurityScheme: { scheme: "bearer" } } },
      securityRequirements: [{ schemes: { token: {} } }],
    }),
  );
}

await serve(async (app, url) => {
  const grpcServer = new grpc.Server({ interceptors: [checkToken] });
  const bind = promisify(grpcServer.bindAsync.bind(grpcServer));
  const port = await bind("127.0.0.1:0", grpc.ServerCredentials.createInsecure());
  const card = await signedCard({
    JSONRPC: `${url}/rpc`,
    "HTTP+JSON": `${url}/rest`,
    GRPC: `127.0.0.1:${port}`,
  });
  const store = new server.InMemoryTaskStore();
  const requestHandler = new server.DefaultRequestHandler(card, store, scripted);
  const options = { requestHandler, userBuilder: UserBuilder.noAuthentication };
  grpcServer.addService(A2AService, grpcService(options));
  app.use(CARD_PATH, agentCardHandler({ agentCardProvider: requestHandler }));
  app.use("/rpc", jsonRpcHandler(options));
  app.use("/rest", restHandler(options));
});
