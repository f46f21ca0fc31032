// The dialog with the broker's settings.

import { get, request } from "./api.js";
import { byId, formDialog } from "./dom.js";

const open = formDialog("settings", async (fields) => {
  const named = [...fields].filter((field) => field.name);
  await request("PUT", "settings", { body: Object.fromEntries(named.map((it) => [it.name, settingIn(it)])) });
  await loadSettings();
});

function settingIn(field) {
  if (field.type === "checkbox") return field.checked;
  if (field.type === "number") return field.valueAsNumber;
  return field.value.split(/\s+/).filter(Boolean);
}

/** There are none for a broker that runs elsewhere. */
export async function loadSettings() {
  const { settings, file } = await get("settings");
  byId("open-settings").hidden = !settings;
  byId("disabled").hidden = settings?.enable ?? true;
  const kept = file ? `are saved in ${file}` : "last until the broker stops";
  byId("settings-file").textContent = `Changes apply at once, and ${kept}.`;
  return settings;
}

byId("open-settings").addEventListener("click", async () => {
  const settings = await loadSettings();
  const fields = open();
  for (const [name, value] of Object.entries(settings)) {
    if (typeof value === "boolean") fields[name].checked = value;
    else fields[name].value = [value].flat().join("\n");
  }
});
