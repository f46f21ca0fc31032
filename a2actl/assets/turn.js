// One message and its answer, as the chat shows them.

import { element, showState } from "./dom.js";

const MAX_RAW_EVENTS = 1000;

export class Turn {
  #status = element("span.status", "sending");
  #note = element("span.hint");
  #artifacts = element("div.parts");
  #message = element("div.parts");
  #summary = element("summary.hint");
  #raw = element("details", this.#summary);
  #answer = element(
    "div.answer",
    this.#artifacts,
    this.#message,
    element("p", this.#status, this.#note),
    this.#raw,
  );
  #artifactsById = new Map();
  #events = 0;

  constructor(log, text) {
    this.#raw.hidden = true;
    log.append(element("p.said", text), this.#answer);
  }

  /** Records an event, and returns the task's state if the event has one. */
  show(event) {
    this.#record(event);
    const { message, task, statusUpdate } = event;
    if (message && !this.#status.dataset.state) showState(this.#status, "message");
    const status = (task ?? statusUpdate)?.status;
    if (!status) return undefined;
    const state = (status.state ?? "unknown").replace("TASK_STATE_", "").replaceAll("_", "-").toLowerCase();
    showState(this.#status, state);
    this.showNote("");
    return state;
  }

  /** Shows progress, the reason for a failure, or a remark on the result. */
  showNote(text) {
    this.#note.textContent = text;
  }

  /** Shows one `AnswerUpdate`. The server has decided what belongs to the answer. */
  showAnswer(update) {
    if (update.message) {
      for (const part of update.message) appendPart(this.#message, part);
      return;
    }
    const [[change, { artifactId, name, parts }]] = Object.entries(update);
    const content = this.#contentOf(artifactId, name);
    if (change === "replace") content.replaceChildren();
    for (const [index, part] of parts.entries()) {
      const last = content.lastElementChild;
      if ("text" in part && last?.matches("p")) last.append(part.text);
      else if ("raw" in part && change === "continue" && index === 0) appendBytes(last, part.raw);
      else appendPart(content, part);
    }
  }

  fail(cause) {
    if (!this.#status.dataset.state) showState(this.#status, "failed");
    this.#raw.before(element("p.error", cause));
  }

  #contentOf(artifactId, name) {
    if (!this.#artifactsById.has(artifactId)) {
      const content = element("div.parts");
      this.#artifacts.append(element("div.artifact", name && element("p.hint", name), content));
      this.#artifactsById.set(artifactId, content);
    }
    return this.#artifactsById.get(artifactId);
  }

  #record(event) {
    this.#events += 1;
    const cut = this.#events > MAX_RAW_EVENTS;
    this.#raw.hidden = false;
    this.#summary.textContent = `Raw events (${cut ? `the first ${MAX_RAW_EVENTS} of ` : ""}${this.#events})`;
    if (!cut) this.#raw.append(element("pre", JSON.stringify(event, null, 2)));
  }
}

function appendPart(parent, part) {
  if ("text" in part) parent.append(element("p", part.text));
  else if ("raw" in part) appendFile(parent, part);
  else if ("url" in part) parent.append(element("code", part.url));
  else appendData(parent, part);
}

/** Data that follows text mostly repeats it, so it starts folded. */
function appendData(parent, { data }) {
  const details = element(
    "details",
    element("summary.hint", "Data"),
    element("pre", JSON.stringify(data, null, 2)),
  );
  details.open = parent.childElementCount === 0;
  parent.append(details);
}

const fileChunks = new WeakMap();

function appendFile(parent, { raw, filename }) {
  const link = parent.appendChild(element("a"));
  link.download = filename ?? "file";
  fileChunks.set(link, []);
  appendBytes(link, raw);
}

function appendBytes(link, raw) {
  fileChunks.get(link).push(Uint8Array.from(atob(raw), (byte) => byte.charCodeAt(0)));
  // With the agent's own media type, a file opened in a tab could run as this origin.
  const file = new Blob(fileChunks.get(link), { type: "application/octet-stream" });
  URL.revokeObjectURL(link.href);
  link.href = URL.createObjectURL(file);
  link.textContent = `${link.download} (${file.size.toLocaleString()} bytes)`;
}
