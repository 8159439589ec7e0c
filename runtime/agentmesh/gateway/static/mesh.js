// The mesh as it is now: its graph, with each route's success rate and traffic, and each agent's queue.

import { h, update } from "./dom.js";
import { Graph } from "./graph.js";
import { badge, empty, facts, payload, percent } from "./parts.js";
import { edgeKey } from "./shapes.js";

const POLL_MS = 2000;
const WORST_ROUTES = 12;

export async function meshView(api) {
  const [heading, panel] = [h("div", { class: "heading" }), h("aside", { class: "card" })];
  let mesh, before;
  const describe = (name) => update(panel, name ? agentPanel(mesh, name) : overview(mesh));
  const graph = new Graph(describe);

  await api.poll(POLL_MS, async () => {
    mesh = await api.get("v1/mesh");
    const now = { at: performance.now(), routes: new Map(mesh.routes.map((route) => [edgeKey(route), route])) };
    const paintEdge = (key) => routePaint(now.routes.get(key), before?.routes.get(key), (now.at - before?.at) / 1000);
    graph.show(mesh, mesh.routes, agentPaint, paintEdge);
    before = now;
    update(heading, h("div", {}, h("h1", {}, mesh.name), h("p", { class: "hint" }, mesh.description)), totals(mesh));
    describe(graph.selected);
  });
  return h("div", { class: "mesh" }, heading, graph.element, panel);
}

const agentPaint = ({ queue_depth }) => (queue_depth ? { tone: "busy", note: `${queue_depth} in its queue` } : {});

function routePaint(route, earlier, seconds) {
  if (!route?.samples) return {};
  const perSecond = earlier ? Math.max(0, route.samples - earlier.samples) / seconds : 0;
  const traffic = perSecond ? ` · ${perSecond.toFixed(perSecond < 10 ? 1 : 0)}/s` : "";
  const tone = route.skipping ? "bad" : perSecond ? "busy" : "";
  return { tone, note: `${percent(route.success_ratio)}${route.skipping ? " · skipped" : traffic}` };
}

function totals(mesh) {
  const queued = mesh.agents.reduce((sum, agent) => sum + agent.queue_depth, 0);
  const waiting = h("a", { href: "#/runs?status=waiting" }, mesh.approvals_waiting);
  const pairs = [
    ["Agents", mesh.agents.length],
    ["In queues", queued],
    ["Waiting for people", waiting],
  ];
  return facts([...pairs, ["Revision", h("span", { class: "mono" }, mesh.revision)]], "totals");
}

function overview(mesh) {
  const rated = mesh.routes.filter((route) => route.samples).sort((a, b) => a.success_ratio - b.success_ratio);
  return [
    h("h2", {}, "Success rates, the lowest first"),
    rated.length ? rated.slice(0, WORST_ROUTES).map((route) => routeRow(route)) : empty("No route has been taken yet."),
    h("p", { class: "hint" }, "Pick an agent in the graph for its routes, its gate and its yields."),
  ];
}

function agentPanel(mesh, name) {
  const agent = mesh.agents.find((one) => one.name === name);
  const routes = (title, end) => {
    const found = mesh.routes.filter((route) => route[end] === name);
    return found.length > 0 && [h("h3", {}, title), found.map((route) => routeRow(route, conditionsOf(mesh, route)))];
  };
  return [
    h("h2", {}, name),
    h("p", { class: "hint" }, agent.description),
    facts([
      ["Kind", agent.kind],
      ["In its queue", agent.queue_depth],
      ["Waits for", agent.wait_for && h("code", {}, agent.wait_for)],
      ["Guarded", agent.guarded && "starts only after a person"],
      ["Narration", agent.narrates && "may add routes"],
      ["Roster", agent.roster.join(", ")],
      ["Topics", agent.topics.join(", ")],
    ]),
    Object.keys(agent.yields).length > 0 && [h("h3", {}, "Yields"), payload(agent.yields)],
    routes("Routes in", "target"),
    routes("Routes out", "source"),
    h("p", {}, h("a", { href: `#/runs?agent=${name}` }, "Runs that began here")),
  ];
}

function conditionsOf(mesh, { source, target }) {
  const { can_call } = mesh.agents.find((agent) => agent.name === source);
  return can_call.filter((route) => route.agent === target && route.condition).map((route) => route.condition);
}

function routeRow({ source, target, success_ratio, samples, skipping }, conditions = []) {
  return h(
    "div",
    { class: "route" },
    h("span", {}, `${source} → ${target} `, skipping && badge("skipped")),
    samples > 0 && h("span", { class: "hint" }, `${percent(success_ratio)} of ${samples.toLocaleString()}`),
    conditions.map((condition) => h("code", {}, condition)),
    samples > 0 &&
      h(
        "div",
        { class: "track" },
        h("i", { class: skipping ? "bad" : "good", style: { width: percent(success_ratio) } }),
      ),
  );
}
