// One run: its path on the graph of its own revision, its steps, and the reasons that `agentmesh explain` gives.

import { h, update } from "./dom.js";
import { Graph } from "./graph.js";
import { badge, card, duration, empty, facts, moment, payload, sentence, sessionLink, tone, words } from "./parts.js";
import { edgeKey } from "./shapes.js";
import { stepRow } from "./steps.js";

export async function runView(api, _, id) {
  const path = `v1/runs/${encodeURIComponent(id)}`;
  const [heading, steps, reasons, data] = [h("div", { class: "heading" }), h("div", {}), h("div", {}), h("div", {})];
  const problem = h("p", { class: "problem", role: "alert" });
  const graph = new Graph(() => describe());
  let run, explained, mesh;

  function describe() {
    const isPicked = (agent) => [null, agent].includes(graph.selected);
    const outputs = new Map(run.steps.map((step) => [step.id, step.output]));
    const rows = explained.steps
      .filter((step) => isPicked(step.agent))
      .map((step) => stepRow(step, outputs.get(step.id), explained));
    const only =
      graph.selected &&
      h("button", { type: "button", onclick: () => graph.select(null) }, `Only ${graph.selected}: show all`);
    update(steps, only, rows.length ? rows : empty("It had no step in this run."));
    update(reasons, reasonsOf(explained, isPicked));
  }

  async function refresh() {
    // In this order, so that the outputs are never older than the steps.
    explained = await api.get(`${path}/explain`);
    run = await api.get(path);
    mesh ??= await api.get("v1/mesh", { revision: run.revision });
    graph.show(mesh, explained.edges, nodePainter(explained), edgePainter(explained));
    update(heading, headline(explained), actions(explained, act));
    update(data, dataOf(run));
    problem.textContent = explained.error ?? "";
    describe();
    return explained.ended_at !== null;
  }

  async function watch() {
    if (!(await refresh())) api.follow(run.run_id, refresh);
  }

  async function act(action) {
    try {
      await api.post(`${path}/${action}`);
      await (explained.ended_at ? watch() : refresh());
    } catch (error) {
      problem.textContent = error.message;
    }
  }

  await watch();
  const details = h(
    "div",
    { class: "columns" },
    card("Steps", steps),
    card("Why", reasons),
    h("section", { class: "card" }, data),
  );
  return h("div", { class: "run stack" }, heading, problem, graph.element, details);
}

function headline({ run_id, status, session_id, started_at, ended_at, steps }) {
  const title = h("h1", {}, "Run ", h("span", { class: "mono" }, run_id));
  const pairs = [
    ["Session", sessionLink(session_id)],
    ["Started", moment(started_at)],
    ["Steps", steps.length],
  ];
  return [
    h("div", { class: "title" }, title, h("span", { role: "status" }, badge(status))),
    facts([...pairs, ["Took", ended_at && duration(ended_at - started_at)]], "totals"),
  ];
}

function actions({ run_id, status }, act) {
  const cancel = () => confirm("Cancel this run? It cannot be taken up again.") && act("cancel");
  const button = (text, kind, onclick) => h("button", { type: "button", class: kind, onclick }, text);
  return [
    status === "waiting" && h("a", { class: "button primary", href: `#/inbox?run_id=${run_id}` }, "Answer"),
    ["running", "waiting"].includes(status) && button("Cancel run", "danger", cancel),
    status === "failed" && button("Retry failed steps", "primary", () => act("retry?wait=none")),
  ];
}

function nodePainter({ steps, not_run }) {
  const byAgent = Map.groupBy(steps, (step) => step.agent);
  const stillPossible = new Set(not_run.filter((absence) => absence.may_still_run).map((absence) => absence.agent));
  return ({ name }) => {
    const own = byAgent.get(name);
    if (!own) return stillPossible.has(name) ? { note: "may still run" } : { tone: "idle", note: "did not run" };
    const step = own.find((one) => !one.ended_at) ?? own.at(-1);
    const state =
      step.status === "delivered" ? `done in ${duration(step.ended_at - step.queued_at)}` : words(step.status);
    return { tone: tone(step.status), note: own.length > 1 ? `${own.length}× · ${state}` : state };
  };
}

function edgePainter({ steps, edges }) {
  const refusal = (source, { agent: target, verdict }) => [
    edgeKey({ source, target }),
    { tone: verdict === "error" ? "bad" : "idle", note: verdict },
  ];
  const refused = steps.flatMap((step) =>
    step.decisions.filter((d) => d.verdict !== "taken").map((d) => refusal(step.agent, d)),
  );
  const taken = edges.map((edge) => {
    const notes = [edge.by !== "condition" && edge.by, edge.count > 1 && `${edge.count}×`];
    return [edgeKey(edge), { tone: "good", note: notes.filter(Boolean).join(" ") }];
  });
  const paints = new Map([...refused, ...taken]);
  return (key) => paints.get(key) ?? { tone: "idle" };
}

function reasonsOf({ not_run, rounds, escalations }, isPicked) {
  const reason = (agent, label, summary, more = []) =>
    isPicked(agent) && h("div", { class: "reason" }, h("b", {}, agent), label, h("p", {}, sentence(summary)), more);
  const others = ({ reasons, summary }) =>
    reasons.filter((r) => !summary.includes(r.summary)).map((r) => h("p", { class: "hint" }, sentence(r.summary)));
  const found = [
    ...not_run.map((a) =>
      reason(a.agent, badge(a.may_still_run ? "may still run" : "did not run", "idle"), a.summary, others(a)),
    ),
    ...rounds.map((round) => reason(round.gate, badge(`gate ${round.status}`, tone(round.status)), round.summary)),
    ...escalations.map((escalation) => reason(escalation.agent, badge("escalated"), escalation.summary)),
  ].filter(Boolean);
  return found.length ? found : empty("Nothing was passed over, joined or escalated.");
}

function dataOf({ input, result }) {
  const hasResult = Object.keys(result).length > 0;
  return [h("h2", {}, "Input"), payload(input), hasResult && [h("h2", {}, "Result"), payload(result)]];
}
