// Makes the tests' calls with the client of @a2a-js/sdk 1.x.

import { createPublicKey } from "node:crypto";
import * as a2a from "a2a-v1";
import * as clients from "a2a-v1/client";
import { GrpcTransportFactory } from "a2a-v1/client/grpc";
import { answerCalls } from "./harness.js";

const TRANSPORTS = [
  new clients.JsonRpcTransportFactory(),
  new clients.RestTransportFactory(),
  new GrpcTransportFactory(),
];

answerCalls<object>(async function* ({ url, binding, token, publicKey, method, params }) {
  const card = await clients.AgentCardResolver.default.resolve(url);
  if (publicKey) {
    // The verifier reads its card as JSON, and would lose the security schemes of a resolved one.
    const json = a2a.AgentCard.toJSON(card) as a2a.AgentCard;
    await a2a.verifyAgentCardSignature(async () => createPublicKey(publicKey))(json);
  }
  const send = a2a.SendMessageRequest.fromJSON(params);
  const client = await new clients.ClientFactory({
    transports: TRANSPORTS.filter((transport) => transport.protocolName === binding),
    clientConfig: { polling: send.configuration?.returnImmediately },
  }).createFromAgentCard(card);
  const options = { serviceParameters: { Authorization: `Bearer ${token}` } };

  if (method === "SendStreamingMessage" || method === "SubscribeToTask") {
    const events =
      method === "SubscribeToTask"
        ? client.resubscribeTask(a2a.SubscribeToTaskRequest.fromJSON(params), options)
        : client.sendMessageStream(send, options);
    for await (const event of events) yield a2a.StreamResponse.toJSON(event);
    return;
  }
  let reply: a2a.Task | a2a.Message;
  if (method === "SendMessage") reply = await client.sendMessage(send, options);
  else if (method === "GetTask") {
    reply = await client.getTask(a2a.GetTaskRequest.fromJSON(params), options);
  } else reply = await client.cancelTask(a2a.CancelTaskRequest.fromJSON(params), options);
  yield "messageId" in reply
    ? { message: a2a.Message.toJSON(reply) }
    : { task: a2a.Task.toJSON(reply) };
});
