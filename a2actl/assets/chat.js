// A conversation with the agent in the panel.

import { jsonLines, request } from "./api.js";
import { button, byId } from "./dom.js";
import { Turn } from "./turn.js";

const MAX_EXAMPLES = 8;
const ENDED = new Set(["completed", "failed", "canceled", "rejected"]);

const composer = byId("composer");
const log = byId("turns");
/** `taskId` is that of a task which has not ended. */
let conversation = null;

export function startChat(address) {
  // A token is only for the agent that it was typed for.
  if (conversation?.address !== address) composer.reset();
  conversation?.stop.abort();
  conversation = { address, stop: new AbortController(), isBusy: false };
  for (const file of log.querySelectorAll("a[download]")) URL.revokeObjectURL(file.href);
  log.replaceChildren();
  showControls();
}

export function offerExamples(card) {
  const examples = card.skills.flatMap((skill) => skill.examples ?? []).slice(0, MAX_EXAMPLES);
  byId("examples").replaceChildren(...examples.map((text) => button("button", text, () => say(text))));
  byId("agent-token").hidden = !card.securitySchemes;
}

function call(path, { address, contextId, taskId, stop }, text) {
  const body = { address, contextId, taskId, text, token: composer.elements.token.value };
  return request("POST", path, { body, signal: stop.signal });
}

async function say(text) {
  const current = conversation;
  if (current.isBusy) return;
  current.isBusy = true;
  current.turn = new Turn(log, text);
  showControls();
  try {
    for await (const line of jsonLines(await call("send", current, text))) {
      if (line.error) throw new Error(line.error);
      if (line.answer) current.turn.showAnswer(line.answer);
      else if ("note" in line) current.turn.showNote(line.note);
      else take(current, line);
    }
  } catch (error) {
    current.taskId = undefined;
    current.turn.fail(error.message);
  }
  current.isBusy = false;
  showControls();
}

function take(current, event) {
  const [content] = Object.values(event);
  const state = current.turn.show(event);
  current.contextId = content.contextId ?? current.contextId;
  if (event.message || ENDED.has(state)) current.taskId = undefined;
  else current.taskId = event.task?.id ?? content.taskId;
  showControls();
}

async function cancel() {
  const current = conversation;
  const { turn } = current;
  composer.elements.text.focus();
  try {
    const task = await (await call("cancel", current)).json();
    // A stream that is still open shows the end itself.
    if (current.turn === turn && !current.isBusy && current.taskId) take(current, { task });
  } catch (error) {
    turn.fail(error.message);
  }
}

let isScrollDue = false;

function showControls() {
  const { isBusy, taskId } = conversation;
  byId("send").ariaDisabled = String(isBusy);
  byId("cancel-task").hidden = !taskId;
  composer.elements.text.placeholder = taskId && !isBusy ? "Answer the agent's question" : "Message";
  // Measuring the log for each of many chunks would lay it out each time.
  if (isScrollDue) return;
  isScrollDue = true;
  requestAnimationFrame(() => {
    isScrollDue = false;
    log.scrollTop = log.scrollHeight;
  });
}

composer.addEventListener("submit", (event) => {
  event.preventDefault();
  const { text } = composer.elements;
  if (conversation.isBusy || !text.value.trim()) return;
  say(text.value);
  text.value = "";
});

composer.elements.text.addEventListener("keydown", (event) => {
  // Enter also confirms a word in a Japanese input method, which Safari reports only as 229.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
  event.preventDefault();
  composer.requestSubmit();
});

byId("cancel-task").addEventListener("click", cancel);
byId("new-chat").addEventListener("click", () => startChat(conversation.address));
