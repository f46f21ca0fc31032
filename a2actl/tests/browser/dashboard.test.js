import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { after, before, test } from "node:test";

import { launchBrowser, printed, serve, start, startBroker, visit } from "./harness.js";

const SCRIPTED = "com.example/demo/scripted";
const MARKUP = '<img src="x" onerror="throw 1"><b>太字</b>';

let browser;
before(async () => (browser = await launchBrowser()));
after(() => browser.close());

const card = (name, skill = "watch") => ({
  name,
  description: name,
  version: "1.0.0",
  url: "http://127.0.0.1:1/a2a",
  skills: [{ id: skill, name, description: name, tags: [name], examples: [name] }],
});

async function register({ dashboard }, address, card) {
  const link = new URL(dashboard);
  const response = await fetch(`${link.origin}/api/v5/a2a/cards/card/${address}`, {
    method: "POST",
    headers: { authorization: `Bearer ${link.hash.split("=")[1]}`, "content-type": "application/json" },
    body: JSON.stringify({ card }),
  });
  assert.equal(response.status, 204);
}

const startAgent = (t, { broker }, ...options) =>
  start(t, "examples/scripted", "--port", "0", "--broker", broker, ...options);
const row = (page, address) => page.locator(`tr[data-address="${address}"]`);
const press = (scope, name) => scope.getByRole("button", { name, exact: true }).click();
const shows = (scope, text) => scope.getByText(text).first().waitFor();

async function fillRegistration(page, address) {
  await press(page, "Register agent");
  const [org, unit, agent] = address.split("/");
  await page.getByLabel("Organization ID").fill(org);
  await page.getByLabel("Unit ID").fill(unit);
  await page.getByLabel("Agent ID").fill(agent);
}

async function say(page, text) {
  await page.locator('#send[aria-disabled="false"]').waitFor();
  await page.getByLabel("Message").fill(text);
  await page.keyboard.press("Enter");
  return page.locator(".answer").last();
}

test("the page needs the token, and takes it out of the link", async (t) => {
  const { dashboard } = await startBroker(t);
  const [bare, token] = dashboard.split("#token=");
  const page = await visit(t, browser, bare);
  await page.getByLabel("Admin token").fill("guess");
  await press(page, "Sign in");
  await shows(page, "the admin token is missing or wrong");
  await page.getByLabel("Admin token").fill(token);
  await press(page, "Sign in");
  await shows(page, "No agents yet");

  const linked = await visit(t, browser, dashboard);
  await shows(linked, "No agents yet");
  assert.equal(linked.url(), bare);
});

test("the list counts, filters, and follows an agent's status", async (t) => {
  const broker = await startBroker(t);
  await register(broker, "com.example/factory-a/ops", card("Ops"));
  await register(broker, "org.other/lab/probe", card("Probe", "measure"));
  const page = await visit(t, browser, broker.dashboard);
  await shows(page, "1–2 of 2");
  const agent = startAgent(t, broker);
  await shows(row(page, SCRIPTED), "online");
  assert.deepEqual(await page.locator("#counts dd").allTextContents(), ["3", "1", "2", "2", "3"]);

  for (const [name, value, address] of [
    ["org", "OTHER", "org.other/lab/probe"],
    ["unit", "factory", "com.example/factory-a/ops"],
    ["agent", "script", SCRIPTED],
    ["skill", "measure", "org.other/lab/probe"],
  ]) {
    await page.locator(`#filters [name=${name}]`).fill(value);
    await shows(page, "1–1 of 1");
    assert.equal(await page.locator("#agents code").textContent(), address);
    await page.locator(`#filters [name=${name}]`).clear();
    await shows(page, "1–3 of 3");
  }
  await page.locator("#filters select").selectOption("online");
  await shows(page, "1–1 of 1");
  agent.kill("SIGKILL");
  await shows(page, "No agent matches");
  await page.locator("#filters select").selectOption("offline");
  await shows(row(page, SCRIPTED), "by lwt");
});

test("ten thousand agents come a page at a time", async (t) => {
  const broker = await startBroker(t);
  let next = 0;
  const work = async () => {
    while (next < 10_000) await register(broker, `org/unit/agent-${10_000 + next++}`, card("Many"));
  };
  await Promise.all(Array.from({ length: 100 }, work));
  const page = await visit(t, browser, broker.dashboard, { locale: "en-US" });
  await shows(page, "1–50 of 10,000");
  await press(page, "Next");
  await row(page, "org/unit/agent-10050").waitFor();
  assert.equal(await page.locator("#agents tr").count(), 50);
  await page.locator("#filters [name=agent]").fill("agent-1999");
  await shows(page, "1–10 of 10");
});

for (const where of ["embedded", "remote"]) {
  test(`a card is refused, registered, copied and deleted on the ${where} broker`, async (t) => {
    const broker = await startBroker(t);
    const { dashboard } =
      where === "embedded" ? broker : await serve(t, "dashboard", "--broker", broker.broker);
    const page = await visit(t, browser, dashboard);
    const [dialog, address] = [page.getByRole("dialog"), "com.example/shop/stock"];
    await fillRegistration(page, address);
    for (const [text, cause] of [
      ['{\n  "name": oops\n}', "line 2 column 11"],
      [JSON.stringify({ ...card("Loose"), skills: 3 }), "skills is not an array"],
    ]) {
      await page.getByLabel("Agent card").fill(text);
      await press(dialog, "Register");
      await shows(dialog.getByRole("alert"), cause);
    }
    await dialog.getByText("Help").click();
    await press(dialog, "Use this template");
    await press(dialog, "Register");

    await press(page, `JSON ${address}`);
    await shows(page.locator("#raw"), '"name": "Stock Keeper"');
    await press(page, "Copy JSON");
    await shows(page, "Copied");
    assert.equal(JSON.parse(await page.evaluate(() => navigator.clipboard.readText())).name, "Stock Keeper");
    assert.equal(await page.getByRole("button", { name: "Settings" }).isVisible(), where === "embedded");

    await press(page, `Delete ${address}`);
    await dialog.getByRole("textbox").fill("stock");
    assert.ok(await page.locator("#confirm-delete").isDisabled());
    await dialog.getByRole("textbox").fill(address);
    await press(dialog, "Delete");
    await shows(page, "No agents yet");
    await shows(page.locator("#panel"), "not registered");
  });
}

test("settings apply at once and are saved", async (t) => {
  const broker = await startBroker(t);
  const page = await visit(t, browser, broker.dashboard);
  await press(page, "Settings");
  await page.getByLabel("Largest card").fill("50");
  await page.getByLabel("Trusted key").fill("keys.example");
  await press(page, "Save changes");
  await shows(page.getByRole("alert"), "must be a URL");
  await page.getByLabel("Trusted key").fill("https://keys.example/");
  await press(page, "Save changes");
  await fillRegistration(page, "a/b/c");
  await page.getByLabel("Agent card").fill(JSON.stringify(card("Large")));
  await press(page, "Register");
  await shows(page.getByRole("alert"), "max_card_size is 50");
  assert.match(readFileSync(broker.config, "utf8"), /max_card_size = 50\n.*"https:\/\/keys.example\/"/s);
});

test("the chat streams, answers a question, cancels, and shows raw events", async (t) => {
  const broker = await startBroker(t);
  startAgent(t, broker);
  const page = await visit(t, browser, broker.dashboard);
  await press(page, `Chat ${SCRIPTED}`);
  await press(page, "stream 5 200");
  await shows(page.locator(".artifact"), "0 1 2 3 4");
  await shows(page.locator(".answer .status"), "completed");
  await page.getByText("Raw events").click();
  await shows(page.locator(".answer > details"), '"lastChunk": true');

  await shows(await say(page, "ask"), "What is the answer?");
  await shows((await say(page, "四十二")).locator(".artifact"), "四十二");
  for (const [text, state] of [
    ["hold", "working"],
    ["ask", "input-required"],
  ]) {
    const status = (await say(page, text)).locator(".status");
    await shows(status, state);
    await press(page, "Cancel task");
    await shows(status, "canceled");
  }
  await shows(await say(page, `echo ${MARKUP}`), MARKUP);
  assert.equal(await page.locator("#panel :is(img, b)").count(), 0);
});

test("the chat reaches an agent that listens only on MQTT", async (t) => {
  const broker = await startBroker(t);
  startAgent(t, broker, "--no-http");
  const page = await visit(t, browser, broker.dashboard);
  await press(page, `Chat ${SCRIPTED}`);
  await shows(await say(page, "ask"), "What is the answer?");
  await shows((await say(page, "over MQTT")).locator(".artifact"), "over MQTT");
});

/** Registers an HTTP server as an agent, and gives the chat's answer to one message. */
async function answerOf(t, agent) {
  t.after(() => agent.close());
  await once(agent, "listening");
  const url = `http://127.0.0.1:${agent.address().port}`;
  const supportedInterfaces = [{ url, protocolBinding: "JSONRPC", protocolVersion: "1.0" }];
  const broker = await startBroker(t);
  const streams = { url: undefined, supportedInterfaces, capabilities: { streaming: true } };
  await register(broker, "a/b/c", { ...card("Other"), ...streams });
  const page = await visit(t, browser, broker.dashboard);
  await press(page, "Chat a/b/c");
  return say(page, "Hello");
}

test("the chat keeps a message's parts apart, and its large numbers exact", async (t) => {
  const parts = '[{"text": "One"}, {"text": "Two"}, {"data": [9007199254740993]}]';
  const result = `{"message": {"messageId": "m", "role": "ROLE_AGENT", "parts": ${parts}}}`;
  const agent = createServer(async (request, response) => {
    const { id } = await json(request);
    response.setHeader("content-type", "application/json");
    response.end(`{"jsonrpc": "2.0", "id": ${JSON.stringify(id)}, "result": ${result}}`);
  }).listen(0, "127.0.0.1");
  const answer = await answerOf(t, agent);
  await shows(answer, "Two");
  assert.deepEqual(await answer.locator(".parts > p").allTextContents(), ["One", "Two"]);
  assert.match(await answer.locator(".parts pre").textContent(), /9007199254740993/);
});

test("the chat shows the answer once, without reasoning, and joins only appended chunks", async (t) => {
  const chunk = (artifactId, parts, append) => ({
    artifactUpdate: { taskId: "t", artifact: { artifactId, parts }, append },
  });
  const message = { messageId: "m", role: "ROLE_AGENT", parts: [{ text: "Ten degrees." }] };
  const events = [
    chunk("text", [{ text: "Hmm.", metadata: { adk_thought: true } }, { text: "Two " }], false),
    chunk("text", [{ text: "Ten " }], false),
    chunk("text", [{ text: "degrees." }], true),
    chunk("files", [{ raw: "YQ==" }, { raw: "YmI=" }], false),
    chunk("files", [{ raw: "YmI=" }], true),
    { statusUpdate: { taskId: "t", status: { state: "TASK_STATE_COMPLETED", message } } },
  ];
  const agent = createServer((_, response) => {
    response.setHeader("content-type", "text/event-stream");
    response.end(events.map((result) => `data: ${JSON.stringify({ id: 1, result })}\n\n`).join(""));
  }).listen(0, "127.0.0.1");
  const answer = await answerOf(t, agent);
  await shows(answer.locator(".status"), "completed");
  assert.deepEqual(await answer.locator(".parts > p").allTextContents(), ["Ten degrees."]);
  assert.deepEqual(await answer.locator(".parts > a").allTextContents(), [
    "file (1 bytes)",
    "file (4 bytes)",
  ]);
});

test("markup in a card stays text, by keyboard on a narrow dark screen", async (t) => {
  const broker = await startBroker(t);
  await register(broker, "a/b/c", card(MARKUP, MARKUP));
  const viewport = { width: 360, height: 700 };
  const page = await visit(t, browser, broker.dashboard, { viewport, colorScheme: "dark" });
  const focused = () => page.evaluate(() => document.activeElement.textContent);
  const check = async (scope) => {
    await shows(page.locator(scope), MARKUP);
    assert.equal(await page.locator(".workspace :is(img, b)").count(), 0);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), viewport.width);
  };
  await check("#agents");
  for (let tabs = 0; (await focused()) !== MARKUP; tabs++) {
    assert.ok(tabs < 20, "Tab never reaches the agent");
    await page.keyboard.press("Tab");
  }
  await page.keyboard.press("Enter");
  await check("#view-card");
  await page.keyboard.press("ArrowLeft");
  await check("#examples");
  await page.keyboard.press("Escape");
  assert.equal(await focused(), MARKUP);
});

test("the demo stays up with its dashboard", async (t) => {
  const link = await printed(start(t, "examples/demo", "--serve"), /http:\S+#token=\w+/);
  const page = await visit(t, browser, link);
  await press(page, "Chat com.example/demo/weather");
  await shows(await say(page, "明日の天気を教えて"), "どこの天気ですか?");
  await shows((await say(page, "東京")).locator(".artifact"), "東京");
});
