// What the JavaScript peers share: the settings, the token check and the tests' line protocol.

import { once } from "node:events";
import { readFileSync } from "node:fs";
import type { AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import express from "express";

export const CARD = JSON.parse(readFileSync(new URL("../card.json", import.meta.url), "utf8"));
export const CARD_PATH = "/.well-known/agent-card.json";
/** The header that an agent demands. */
export const AUTHORIZATION = `Bearer ${process.env.PEER_TOKEN}`;

/** Serves the card to anyone, and the rest to callers with the token. */
export async function serve(mount: (app: express.Express, url: string) => Promise<void>) {
  const app = express().use((request, response, next) => {
    if (request.path === CARD_PATH || request.headers.authorization === AUTHORIZATION) next();
    else response.sendStatus(401);
  });
  const server = app.listen(0, "127.0.0.1");
  await once(server, "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  await mount(app, url);
  console.error(`The agent is serving at ${url}`);
}

/** The chunks of `stream N [MS]`. They stop when the task is cancelled. */
export async function* count([chunks, gap = "0"]: string[], isRunning: () => boolean) {
  for (let index = 0; index < Number(chunks) && isRunning(); index++) {
    yield { text: `${index} `, append: index > 0, lastChunk: index === Number(chunks) - 1 };
    await setTimeout(Number(gap));
  }
}

export interface Call<Params> {
  id: number;
  url: string;
  binding: string;
  token: string;
  publicKey: string | null;
  method: string;
  params: Params;
}

/** Performs each call on standard input, as `driver.rs` describes. */
export function answerCalls<Params>(perform: (call: Call<Params>) => AsyncIterable<unknown>) {
  // Standard output is for the answers, and the SDK logs to it.
  console.debug = console.error;
  createInterface({ input: process.stdin }).on("line", async (line) => {
    const call: Call<Params> = JSON.parse(line);
    const report = (outcome: object) => console.log(JSON.stringify({ id: call.id, ...outcome }));
    try {
      for await (const event of perform(call)) report({ event });
    } catch (error) {
      report({ error: `${(error as Error).constructor.name}: ${error}` });
    }
    report({});
  });
}
