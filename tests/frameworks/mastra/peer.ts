// Mastra: `A2AAgent` calls, and `MastraServer` serves.
// `tests/src/framework.rs` describes the line protocol, and `../main.rs` the script.

import { createInterface } from "node:readline";
import { serve } from "@hono/node-server";
import { A2AAgent } from "@mastra/core/a2a";
import { Agent } from "@mastra/core/agent";
import { Mastra } from "@mastra/core/mastra";
import { InMemoryStore } from "@mastra/core/storage";
import { createTool } from "@mastra/core/tools";
import { type HonoBindings, type HonoVariables, MastraServer } from "@mastra/hono";
import { InMemoryTaskStore } from "@mastra/server/a2a/store";
import { Hono } from "hono";
import { z } from "zod";

type Call = { url: string; turns: string[]; stream: boolean };

const FILE = Buffer.from("Lyon");
const usage = { inputTokens: 1, outputTokens: 1, totalTokens: 2 };
const question = { type: "tool-call", toolCallId: "1", toolName: "ask", input: "{}" } as const;

// Whatever Mastra prints goes to the log.
console.log = console.info = console.error;

function report(value: unknown): void {
  process.stdout.write(`${JSON.stringify(value)}\n`);
}

/** The tokens that the model answers with. None means a question. */
function script(prompt: unknown): string[] {
  const seen = JSON.stringify(prompt);
  if (seen.includes("#fail")) throw new Error("the model is down");
  if (seen.includes("#ask")) return seen.includes("France") ? ["France has Paris."] : [];
  if (seen.includes("#file")) {
    return [seen.includes(FILE.toString("base64")) ? "The file says Lyon." : "No file came."];
  }
  return seen.includes("#stream") ? ["It ", "is ", "Par", "is."] : ["It is Paris."];
}

const ask = createTool({
  id: "ask",
  description: "Asks the user",
  inputSchema: z.object({}),
  execute: async (_input, { agent }) =>
    agent?.resumeData ?? (await agent?.suspend({ message: "Which country?" })),
});

const atlas = new Agent({
  id: "atlas",
  name: "Atlas",
  instructions: "Name capitals.",
  tools: { ask },
  model: {
    specificationVersion: "v2",
    provider: "fake",
    modelId: "fake",
    supportedUrls: {},
    async doGenerate({ prompt }: { prompt: unknown }) {
      const text = script(prompt).join("");
      return text
        ? { content: [{ type: "text", text }], finishReason: "stop", usage, warnings: [] }
        : { content: [question], finishReason: "tool-calls", usage, warnings: [] };
    },
    async doStream({ prompt }: { prompt: unknown }) {
      const deltas = script(prompt).map((delta) => ({ type: "text-delta", id: "1", delta }));
      const parts = deltas.length
        ? [{ type: "text-start", id: "1" }, ...deltas, { type: "text-end", id: "1" }]
        : [question];
      const finish = { type: "finish", finishReason: deltas.length ? "stop" : "tool-calls", usage };
      const stream = new ReadableStream({
        start(controller) {
          for (const part of [...parts, finish]) controller.enqueue(part);
          controller.close();
        },
      });
      return { stream };
    },
  },
});

/** Gives what Mastra's user sees after each turn. */
async function* converse({ url, turns, stream }: Call): AsyncGenerator<string> {
  const remote = new A2AAgent({ url });
  const options = { runId: crypto.randomUUID() };
  for (const [index, text] of turns.entries()) {
    const file = { type: "file", data: FILE, mediaType: "text/plain" } as const;
    const content = [{ type: "text", text } as const, ...(text.includes("#file") ? [file] : [])];
    const messages = [{ role: "user" as const, content }];
    if (!stream) {
      const reply = index
        ? remote.resumeGenerate(text, options)
        : remote.generate(messages, options);
      yield (await reply).text;
      continue;
    }
    const reply = await (index
      ? remote.resumeStream(text, options)
      : remote.stream(messages, options));
    let seen = "";
    for await (const chunk of reply.fullStream) {
      if (chunk.type === "text-delta") seen += chunk.payload.text;
      if (chunk.type === "error") throw chunk.payload.error;
      if (chunk.type === "tool-call-suspended") {
        const status = chunk.payload.suspendPayload.task.status;
        seen += status.message.parts[0].text;
      }
    }
    yield seen;
  }
}

const app = new Hono<{ Bindings: HonoBindings; Variables: HonoVariables }>();
const mastra = new Mastra({ agents: { atlas }, storage: new InMemoryStore() });
await new MastraServer({ app, mastra, taskStore: new InMemoryTaskStore() }).init();
serve({ fetch: app.fetch, hostname: "127.0.0.1", port: 0 }, ({ port }) =>
  report(`http://127.0.0.1:${port}/api/.well-known/atlas/agent-card.json`),
);

for await (const line of createInterface({ input: process.stdin })) {
  const seen: string[] = [];
  try {
    for await (const text of converse(JSON.parse(line))) seen.push(text);
  } catch (error) {
    seen.push(`[error: ${error instanceof Error ? error.message : error}]`);
  }
  report(seen);
}
process.exit();
