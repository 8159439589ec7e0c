// Runs and sessions. The filters and the page are in the address, so that a list can be linked to.

import { h, update } from "./dom.js";
import { badge, card, duration, empty, moment, pager, payload, runLink, sessionLink, shorten } from "./parts.js";

const POLL_MS = 3000;
const STATUSES = ["running", "waiting", "completed", "failed", "canceled"];
const RUN_COLUMNS = {
  Run: (run) => runLink(run.run_id),
  Status: (run) => badge(run.status),
  "First agent": (run) => [run.agent, run.kind !== "run" && h("span", { class: "hint" }, ` · ${run.kind}`)],
  Session: (run) => run.session_id !== run.run_id && sessionLink(run.session_id),
  Started: (run) => moment(run.started_at),
  Took: (run) => run.ended_at && duration(run.ended_at - run.started_at),
  Steps: (run) => run.step_count,
  Error: (run) => run.error && shorten(run.error, 60),
};
const SESSION_COLUMNS = {
  Session: (session) => sessionLink(session.session_id),
  "Newest run": (session) => runLink(session.newest_run.run_id),
  ...Object.fromEntries(
    ["Status", "First agent", "Started"].map((name) => [name, (s) => RUN_COLUMNS[name](s.newest_run)]),
  ),
};

export async function runsView(api, query) {
  const heading = h(
    "div",
    { class: "heading" },
    h("h1", {}, "Runs"),
    filters("runs", query, { agent: "First agent", session_id: "Session" }),
  );
  return h("div", {}, heading, await table(api, "runs", RUN_COLUMNS, query));
}

export async function sessionsView(api, query) {
  const heading = h(
    "div",
    { class: "heading" },
    h("h1", {}, "Sessions"),
    filters("sessions", query, { agent: "First agent" }),
  );
  return h("div", {}, heading, await table(api, "sessions", SESSION_COLUMNS, query));
}

export async function sessionView(api, _, id) {
  const [session, runs] = await Promise.all([
    api.get(`v1/sessions/${encodeURIComponent(id)}`),
    table(api, "runs", RUN_COLUMNS, { session_id: id }),
  ]);
  return h(
    "div",
    { class: "stack" },
    h("div", { class: "heading" }, h("h1", {}, `Session ${id}`)),
    h(
      "div",
      { class: "columns" },
      card("Latest yields", payload(session.agents)),
      card("First input", payload(session.input)),
    ),
    runs,
  );
}

function filters(list, query, fields) {
  const apply = (event) => {
    event.preventDefault();
    const given = [...new FormData(event.currentTarget)].filter(([, value]) => value);
    location.hash = `/${list}?${new URLSearchParams(given)}`;
  };
  const options = STATUSES.map((status) => h("option", { selected: status === query.status }, status));
  const status = { id: "status", name: "status", onchange: ({ target }) => target.form.requestSubmit() };
  return h(
    "form",
    { class: "filters", role: "search", onsubmit: apply },
    h("label", {}, "Status", h("select", status, h("option", { value: "" }, "any"), options)),
    Object.entries(fields).map(([name, label]) =>
      h("label", {}, label, h("input", { id: name, name, value: query[name] })),
    ),
    h("button", { id: "filter" }, "Filter"),
  );
}

async function table(api, list, columns, query) {
  const [body, foot] = [h("tbody", {}), h("div", { class: "pager" })];
  const row = (item) =>
    h(
      "tr",
      {},
      Object.values(columns).map((cell) => h("td", {}, cell(item))),
    );
  const load = async () => {
    const { items, next } = await api.get(`v1/${list}`, query);
    update(body, items.map(row));
    update(foot, !items.length && empty(`No ${list} to show.`), pager(`/${list}`, query, next));
  };
  // Only the first page is live: further on, the rows would move under the reader.
  await (query.cursor ? load() : api.poll(POLL_MS, load));
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      Object.keys(columns).map((name) => h("th", { scope: "col" }, name)),
    ),
  );
  return h("div", { class: "card list" }, h("table", {}, head, body), foot);
}
