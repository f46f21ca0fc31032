// The dialog that deletes a card.

import { request } from "./api.js";
import { byId, formDialog } from "./dom.js";

const open = formDialog("delete", ({ address }) =>
  request("DELETE", "card", { query: { address: address.value } }),
);

export function askToDelete(address) {
  byId("delete-address").textContent = address;
  byId("confirm-delete").disabled = true;
  open();
}

byId("delete").addEventListener("input", ({ target }) => {
  byId("confirm-delete").disabled = target.value !== byId("delete-address").textContent;
});
