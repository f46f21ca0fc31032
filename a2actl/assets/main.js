import { takeTokenFromLink } from "./api.js";
import { followAgents } from "./list.js";
import "./register.js";
import { loadSettings } from "./settings.js";

// Pasting the link of a new start into this tab changes only the fragment.
addEventListener("hashchange", () => takeTokenFromLink() && location.reload());

takeTokenFromLink();
followAgents();
// The list reports a server that cannot be reached.
loadSettings().catch(() => {});
