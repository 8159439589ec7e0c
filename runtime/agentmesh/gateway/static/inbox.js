// The requests that wait for a person. The list is live; the open request stays as it is while its answer is written.

import { h, update } from "./dom.js";
import { fieldFor } from "./form.js";
import { empty, facts, moment, pager, payload, runLink, shorten } from "./parts.js";

const POLL_MS = 3000;

export async function inboxView(api, query, id) {
  const [list, pages, detail] = [h("div", {}), h("div", { class: "pager" }), h("section", { class: "card" })];
  const notice = h("p", { class: "notice", role: "status" });
  let listed = new Map();
  let open = null;

  function show(request) {
    open = request?.id ?? null;
    detail.replaceChildren(request ? requestForm(request, answer) : empty("Pick a request to read and answer it."));
    showList();
  }

  function showList() {
    const pick = (request) => () => {
      notice.replaceChildren();
      show(request);
      detail.querySelector("h2").focus();
    };
    const rows = [...listed.values()].map((request) => row(request, request.id === open, pick(request)));
    update(list, rows.length ? rows : empty("Nothing waits for an answer."));
  }

  async function load() {
    const { items, next } = await api.get("v1/approvals", query);
    listed = new Map(items.map((request) => [request.id, request]));
    update(pages, pager("/inbox", query, next));
    showList();
  }

  async function answer(request, body) {
    await api.post(`v1/approvals/${request.id}`, body);
    notice.replaceChildren("Your answer is recorded in run ", runLink(request.run_id), ".");
    listed.delete(request.id);
    // Not the next request: a second click must not land on a form that nobody has read.
    show(null);
    list.querySelector("button")?.focus();
  }

  await api.poll(POLL_MS, load);
  show(id ? await api.get(`v1/approvals/${encodeURIComponent(id)}`) : listed.values().next().value);
  const heading = h("div", { class: "heading" }, h("h1", {}, "Inbox"), notice);
  return h(
    "div",
    {},
    heading,
    h("div", { class: "inbox" }, h("nav", { class: "card list", "aria-label": "Requests" }, list, pages), detail),
  );
}

function row(request, isOpen, onclick) {
  return h(
    "button",
    { type: "button", class: "request", "data-id": request.id, "aria-current": String(isOpen), onclick },
    h("b", {}, request.agent),
    h("span", { class: "hint" }, moment(request.asked_at)),
    h("span", { class: "preview" }, shorten(preview(request.input), 120)),
  );
}

function preview(value) {
  const hasParts = value && typeof value === "object";
  return hasParts
    ? Object.values(value).slice(0, 6).map(preview).filter(Boolean).join(" · ")
    : String(value).slice(0, 120);
}

function requestForm(request, answer) {
  const yields = fieldFor(null, request.schema, true);
  const by = h("input", { required: true, maxlength: 1024, autocomplete: "name", value: localStorage.getItem("name") });
  const [problem, send] = [
    h("p", { class: "problem", role: "alert" }),
    h("button", { class: "primary" }, "Send answer"),
  ];
  const submit = async (event) => {
    event.preventDefault();
    localStorage.setItem("name", by.value);
    send.disabled = true;
    await answer(request, { yields: yields.read(), by: by.value }).catch(
      (error) => (problem.textContent = error.message),
    );
    send.disabled = false;
  };
  return h(
    "form",
    { onsubmit: submit },
    h("h2", { tabindex: -1 }, request.agent),
    h("p", {}, request.description),
    facts(
      [
        ["Run", runLink(request.run_id)],
        ["Asked", moment(request.asked_at)],
        ["Expires", moment(request.expires_at)],
      ],
      "totals",
    ),
    h(
      "div",
      { class: "columns" },
      h("div", {}, h("h3", {}, "The request"), reading(request.input)),
      h(
        "div",
        {},
        h("h3", {}, "Your answer"),
        yields.element,
        h("label", { class: "field" }, h("span", {}, "Your name"), by),
        problem,
        send,
      ),
    ),
  );
}

/** A gate's input has each contribution twice, so the whole outputs are folded away. */
function reading(input) {
  if (!input?.upstream_yields || !input.upstream_results) return payload(input);
  const shown = Object.entries(input).filter(([name, value]) => name !== "upstream_results" && value?.length !== 0);
  return [payload(Object.fromEntries(shown)), h("details", {}, h("summary", {}, "The whole input"), payload(input))];
}
