// Building elements. Every string becomes a text node, so nothing from an agent can be markup.

export const byId = (id) => document.getElementById(id);

/** `element("p.hint", "text", child)` */
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.filter(Boolean));
  return node;
}

export function button(selector, label, onClick) {
  const node = element(selector, label);
  node.type = "button";
  node.addEventListener("click", onClick);
  return node;
}

export function showState(node, state) {
  if (node.dataset.state !== state) node.textContent = node.dataset.state = state;
  return node;
}

export const chips = (names) => element("div.chips", ...names.map((it) => element("span.chip", it)));

/** Sets up a dialog whose form runs `action`. Returns the function that opens it afresh. */
export function formDialog(id, action) {
  const dialog = byId(id);
  const form = dialog.querySelector("form");
  const error = form.querySelector(".error");
  const submit = form.querySelector("button:not([type])");
  form.querySelector("[data-close]")?.addEventListener("click", () => dialog.close());
  form.addEventListener("input", () => (error.textContent = ""));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (submit.ariaDisabled === "true") return;
    // A button that is really disabled would lose the focus.
    submit.ariaDisabled = "true";
    error.textContent = "";
    try {
      await action(form.elements);
      dialog.close();
    } catch (failure) {
      error.textContent = failure.message;
      error.scrollIntoView({ block: "nearest" });
    } finally {
      submit.ariaDisabled = "false";
    }
  });
  return () => {
    if (!dialog.open) {
      form.reset();
      error.textContent = "";
      dialog.showModal();
    }
    return form.elements;
  };
}
