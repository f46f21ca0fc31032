// The live list. The server filters and pages it, and answers again when the registry changes.

import { get } from "./api.js";
import { askToDelete } from "./delete.js";
import { button, byId, chips, element, showState } from "./dom.js";
import { markCurrentRow, openPanel, refreshPanel } from "./panel.js";

const RETRY_MS = 2000;
const SKILLS_SHOWN = 4;
const COUNTS = {
  total: "Agents",
  online: "Online",
  offline: "Offline",
  orgs: "Organizations",
  skills: "Skills",
};

const filters = byId("filters");
let page = 0;
let following = null;
/** The rows on screen by their content, so that one which has not changed is left alone. */
let rows = new Map();

export async function followAgents() {
  following?.abort();
  following = new AbortController();
  const { signal } = following;
  let after = "";
  while (!signal.aborted) {
    try {
      const query = { ...Object.fromEntries(new FormData(filters)), page, after };
      const view = await get("agents", { query, signal });
      after = view.revision;
      show(view);
      showState(byId("connection"), "live");
    } catch (error) {
      if (signal.aborted) return;
      showState(byId("connection"), error.status === 401 ? "signed out" : "reconnecting");
      if (error.status === 401) return;
      after = "";
      await new Promise((resume) => setTimeout(resume, RETRY_MS));
    }
  }
}

function turnTo(wanted) {
  page = Math.max(0, wanted);
  followAgents();
}

filters.addEventListener("input", () => turnTo(0));
filters.addEventListener("submit", (event) => event.preventDefault());
byId("previous").addEventListener("click", () => turnTo(page - 1));
byId("next").addEventListener("click", () => turnTo(page + 1));

function show(view) {
  const count = ([key, label]) =>
    element("div.sheet", element("dt", label), element("dd", view.stats[key].toLocaleString()));
  byId("counts").replaceChildren(...Object.entries(COUNTS).map(count));
  byId("incomplete").hidden = view.complete;
  byId("empty").hidden = view.matches > 0;
  byId("empty").textContent = view.stats.total
    ? "No agent matches these filters."
    : "No agents yet. Start one, or register a card.";
  showRows(view.agents);
  showPager(view);
  showUnreadable(view);
  refreshPanel();
}

function showRows(agents) {
  const body = byId("agents");
  const focused = document.activeElement.dataset.control;
  const keyed = agents.map((agent) => [JSON.stringify(agent), agent]);
  const wanted = new Map(keyed.map(([key, agent]) => [key, rows.get(key) ?? row(agent)]));
  for (const [key, node] of rows) if (!wanted.has(key)) node.remove();
  [...wanted.values()].forEach((node, index) => {
    if (body.children[index] !== node) body.insertBefore(node, body.children[index] ?? null);
  });
  rows = wanted;
  markCurrentRow();
  if (focused) body.querySelector(`[data-control="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

function row({ address, name, version, status, statusSource, skills }) {
  const control = (selector, label, verb, action) => {
    const node = button(selector, label, action);
    node.dataset.control = `${verb} ${address}`;
    if (label === verb) node.ariaLabel = node.dataset.control;
    return node;
  };
  const action = (verb, run) => control("button.quiet", verb, verb, run);
  const more = skills.length > SKILLS_SHOWN ? [`+${skills.length - SKILLS_SHOWN}`] : [];
  const node = element(
    "tr",
    element(
      "td",
      control("button.name", name, "Open", () => openPanel(address, "card")),
      element("span.hint", version),
      element("code", address),
    ),
    element(
      "td",
      showState(element("span.status"), status),
      statusSource && element("div.hint", `by ${statusSource}`),
    ),
    element("td", chips([...skills.slice(0, SKILLS_SHOWN), ...more])),
    element(
      "td",
      element(
        "div.buttons",
        action("Chat", () => openPanel(address, "chat")),
        action("JSON", () => openPanel(address, "json")),
        action("Delete", () => askToDelete(address)),
      ),
    ),
  );
  node.dataset.address = address;
  return node;
}

function showPager(view) {
  page = view.page;
  const before = page * view.pageSize;
  const [first, last, all] = [before + 1, before + view.agents.length, view.matches];
  byId("range").textContent = all
    ? `${first.toLocaleString()}–${last.toLocaleString()} of ${all.toLocaleString()}`
    : "";
  byId("paging").hidden = all <= view.pageSize;
  byId("previous").ariaDisabled = String(page === 0);
  byId("next").ariaDisabled = String(last >= all);
}

function showUnreadable({ stats, unreadable }) {
  const details = byId("unreadable");
  const item = ({ address, cause }) =>
    element(
      "li",
      element("code", address),
      `: ${cause}`,
      button("button.quiet", "Delete", () => askToDelete(address)),
    );
  details.hidden = unreadable.length === 0;
  details.querySelector("summary").textContent = `Cards that cannot be read: ${stats.unreadable}`;
  details.querySelector("ul").replaceChildren(...unreadable.map(item));
}
