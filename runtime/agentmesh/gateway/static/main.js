// Picks the view that the address names, and asks for a token where that view needs one.

import { Api, Refusal, tokens } from "./api.js";
import { h } from "./dom.js";
import { inboxView } from "./inbox.js";
import { runsView, sessionsView, sessionView } from "./lists.js";
import { meshView } from "./mesh.js";
import { runView } from "./run.js";
import { TOKENS, tokensView } from "./tokens.js";

const VIEWS = {
  mesh: { token: "token", all: meshView },
  runs: { token: "token", all: runsView, one: runView },
  sessions: { token: "token", all: sessionsView, one: sessionView },
  inbox: { token: "approver_token", all: inboxView, one: inboxView },
};
const main = document.querySelector("main");
const trouble = document.querySelector("#trouble");
let leaving = new AbortController();

async function show() {
  takeTokensFromAddress();
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const [, name, id, search] = location.hash.match(/^#\/([^/?]*)\/?([^?]*)\??(.*)/) ?? [];
  const view = Object.hasOwn(VIEWS, name) ? VIEWS[name] : null;
  if (!view && name !== "tokens") return location.replace(home());
  markNavigation(name);
  if (!view) return present(tokensView({ onSaved: () => location.assign(home()) }));
  const ask = (why) => present(tokensView({ needed: view.token, why, onSaved: show }));
  if (!tokens.get(view.token)) return ask();

  const onTrouble = (error) => (trouble.textContent = error ? `${error.message} Trying again…` : "");
  const api = new Api(tokens.get(view.token), signal, onTrouble);
  try {
    const query = Object.fromEntries(new URLSearchParams(search));
    const content = await (id ? view.one : view.all)(api, query, decodeURIComponent(id));
    if (!signal.aborted) present(content);
  } catch (error) {
    if (signal.aborted) return;
    if (error instanceof Refusal && [401, 403].includes(error.status)) return ask(error.message);
    present(failure(error));
  }
}

/** A control with an id keeps the focus from one view to the next. */
function present(content) {
  const focused = document.activeElement?.id;
  trouble.textContent = "";
  main.replaceChildren(content);
  scrollTo(0, 0);
  (document.getElementById(focused) ?? main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
  document.title = `${main.querySelector("h1").textContent} · agentmesh`;
}

function failure(error) {
  const again = h("button", { type: "button", onclick: show }, "Try again");
  const cause = h("p", { role: "alert" }, error.message);
  return h("div", { class: "card narrow" }, h("h1", {}, "That cannot be shown"), cause, again);
}

function takeTokensFromAddress() {
  if (location.hash.startsWith("#/")) return;
  // A token may hold a plus, and never a space.
  const given = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
  for (const name of Object.keys(TOKENS)) if (given.has(name)) tokens.set(name, given.get(name));
  history.replaceState(null, "", home());
}

const home = () => (tokens.get("approver_token") && !tokens.get("token") ? "#/inbox" : "#/mesh");

function markNavigation(name) {
  for (const link of document.querySelectorAll("header nav a")) {
    link.setAttribute("aria-current", link.hash === `#/${name}` ? "page" : "false");
  }
}

function switchTheme() {
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (localStorage.getItem("theme") ?? preferred) === "dark" ? "light" : "dark";
  localStorage.setItem("theme", theme);
  document.documentElement.style.colorScheme = theme;
}

document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
document.querySelector("#theme").addEventListener("click", switchTheme);
addEventListener("hashchange", show);
show();
