// Makes the tests' calls with the client of @a2a-js/sdk 0.3.

import { ClientFactory, ClientFactoryOptions } from "a2a-v03/client";
import { answerCalls } from "./harness.js";
import { type MessageJson, readMessage, writeEvent } from "./shapes_v03.js";

interface Params {
  id: string;
  message: MessageJson;
  configuration?: { returnImmediately?: boolean };
}

answerCalls<Params>(async function* ({ url, token, method, params }) {
  const clientConfig = { polling: params.configuration?.returnImmediately };
  const factory = new ClientFactory({ ...ClientFactoryOptions.default, clientConfig });
  const client = await factory.createFromUrl(url);
  const options = { serviceParameters: { Authorization: `Bearer ${token}` } };
  const send = () => ({ message: readMessage(params.message) });
  const task = { id: params.id };
  const methods = {
    SendMessage: () => [client.sendMessage(send(), options)],
    SendStreamingMessage: () => client.sendMessageStream(send(), options),
    GetTask: () => [client.getTask(task, options)],
    CancelTask: () => [client.cancelTask(task, options)],
    SubscribeToTask: () => client.resubscribeTask(task, options),
  };
  for await (const event of methods[method as keyof typeof methods]()) yield writeEvent(event);
});
