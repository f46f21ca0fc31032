// The dialog that registers a card.

import { request } from "./api.js";
import { byId, formDialog } from "./dom.js";

const IDS = ["org", "unit", "agent"];
const TEMPLATE = {
  name: "Stock Keeper",
  description: "Knows what is on the shelves.",
  version: "1.0.0",
  supportedInterfaces: [
    { url: "https://stock.example.com/a2a", protocolBinding: "JSONRPC", protocolVersion: "1.0" },
  ],
  capabilities: { streaming: true },
  defaultInputModes: ["text/plain"],
  defaultOutputModes: ["text/plain"],
  skills: [{ id: "stock-level", name: "Stock level", description: "Counts an article.", tags: ["stock"] }],
};

const editor = byId("register").querySelector("textarea");

const open = formDialog("register", async (fields) => {
  const ids = Object.fromEntries(IDS.map((name) => [name, fields[name].value.trim()]));
  try {
    await request("POST", "card", { body: { ...ids, card: editor.value, force: fields.force.checked } });
  } catch (error) {
    if (error.status === 409) byId("force").hidden = false;
    pointAt(error.message);
    throw error;
  }
});

/** Puts the caret where the message says that the JSON is broken. */
function pointAt(message) {
  const [, line, byteColumn] = /line (\d+) column (\d+)/.exec(message) ?? [];
  if (!line) return;
  const lines = editor.value.split("\n").slice(0, line);
  const before = new TextEncoder().encode(lines.pop()).slice(0, Math.max(0, byteColumn - 1));
  const offset = [...lines, new TextDecoder().decode(before)].join("\n").length;
  editor.focus();
  editor.setSelectionRange(offset, offset + 1);
}

/** A file made for `a2actl registry register` brings its own ids. */
function fillInIds() {
  try {
    const card = JSON.parse(editor.value.trim());
    for (const name of IDS) editor.form.elements[name].value ||= card[`${name}_id`] ?? "";
  } catch {
    // It is still being typed.
  }
}

editor.addEventListener("input", fillInIds);
byId("template").textContent = JSON.stringify(TEMPLATE, null, 2);

byId("use-template").addEventListener("click", () => {
  editor.value = byId("template").textContent;
  byId("help").open = false;
  editor.setSelectionRange(0, 0);
  editor.focus();
});

byId("open-register").addEventListener("click", () => {
  byId("force").hidden = true;
  open();
});
