// The form that asks for tokens.

import { tokens } from "./api.js";
import { h } from "./dom.js";

export const TOKENS = {
  token: { label: "Caller's token", opens: "the mesh, runs and sessions", key: "token" },
  approver_token: { label: "Approver's token", opens: "the inbox", key: "approver-token" },
};

export function tokensView({ needed, why, onSaved }) {
  const save = (event) => {
    event.preventDefault();
    for (const [name, value] of new FormData(event.target)) tokens.set(name, value);
    onSaved();
  };
  return h(
    "form",
    { class: "card narrow", onsubmit: save },
    h("h1", {}, needed ? `This view needs the ${TOKENS[needed].label.toLowerCase()}` : "Tokens"),
    why && h("p", { class: "problem", role: "alert" }, why),
    Object.keys(TOKENS).map((name) => field(name, name === needed)),
    h("p", { class: "hint" }, "They are kept until you close this tab. Save an empty field to forget one sooner."),
    h("button", { class: "primary" }, "Save"),
  );
}

function field(name, isNeeded) {
  const { label, opens, key } = TOKENS[name];
  const input = { name, type: "password", value: tokens.get(name), pattern: "\\s*[!-~]*\\s*", autocomplete: "off" };
  return h(
    "label",
    { class: "field" },
    h("span", {}, label),
    h("input", { ...input, required: isNeeded, autofocus: isNeeded }),
    h("small", {}, `Opens ${opens}. On a cluster, it is `, h("code", {}, key), " in the gateway's Secret."),
  );
}
