// How a mesh's agents and routes are drawn.

import { svg } from "./dom.js";
import { NODE } from "./layout.js";
import { shorten } from "./parts.js";

const CONDITION_LENGTH = 26;
const CHARACTER_WIDTH = 6.7;
const ICONS = {
  human: "M8 8a3 3 0 1 0 0-6 3 3 0 0 0 0 6M2.5 14.5a5.5 4.5 0 0 1 11 0",
  model: "M8 1.5l1.7 4.8L14.5 8l-4.8 1.7L8 14.5l-1.7-4.8L1.5 8l4.8-1.7z",
  router: "M1.5 8h4l4-4.5h5M5.5 8l4 4.5h5M12.5 1.5l2 2-2 2M12.5 10.5l2 2-2 2",
  gate: "M1.5 3h3l4 5-4 5h-3M8.5 8h6M12 5.5L14.5 8 12 10.5",
  url: "M8 1.5a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13M1.5 8h13M8 1.5q-5 6.5 0 13 5-6.5 0-13",
  code: "M5 4L1.5 8 5 12M11 4l3.5 4-3.5 4M9.2 2.5l-2.4 11",
};

export const edgeKey = ({ source, target }) => `${source} ${target}`;

/** One edge for each pair of agents: routes, rosters, and the `others` that narration or an escalation took. */
export function edgesOf(mesh, others) {
  const declared = mesh.agents.flatMap(({ name: source, can_call, roster }) => [
    ...[...Map.groupBy(can_call, (route) => route.agent)].map(([target, routes]) => {
      const conditions = routes.map((route) => route.condition);
      return { source, target, condition: conditions.every(Boolean) ? conditions.join(" or ") : "" };
    }),
    ...roster.map((target) => ({ source, target, isChosen: true })),
  ]);
  const names = new Set(mesh.agents.map((agent) => agent.name));
  const undeclared = others
    .filter(({ target }) => names.has(target))
    .map(({ source, target }) => ({ source, target, isChosen: true }));
  return [...Map.groupBy([...declared, ...undeclared], edgeKey).values()].map(([edge]) => {
    const length = Math.min(CONDITION_LENGTH, edge.condition?.length ?? 0);
    return { ...edge, labelWidth: Math.max(40, length * CHARACTER_WIDTH) };
  });
}

export function nodeShape(agent, mesh, { x, y }) {
  const { width, height } = NODE;
  const icon = ICONS[agent.kind === "a2a" ? "url" : agent.kind] ?? (agent.wait_for ? ICONS.gate : ICONS.code);
  const roles = [agent.kind, agent.name === mesh.entry && "entry", agent.name === mesh.escalate_to && "manager"];
  const kind = [...roles, agent.guarded && "guarded", agent.topics.length && "subscriber"].filter(Boolean).join(" · ");
  return svg(
    "g",
    {
      class: "node",
      "data-agent": agent.name,
      role: "button",
      transform: `translate(${x - width / 2} ${y - height / 2})`,
    },
    svg(
      "title",
      {},
      [agent.name, agent.description, agent.wait_for && `waits for ${agent.wait_for}`].filter(Boolean).join("\n"),
    ),
    svg("rect", { class: "box", width, height, rx: agent.kind === "human" ? height / 2 : 10 }),
    svg("circle", { class: "disc", cx: 29, cy: height / 2, r: 16 }),
    svg("path", { class: "icon", d: icon, transform: `translate(21 ${height / 2 - 8})` }),
    svg("text", { class: "name", x: 54, y: 26 }, shorten(agent.name, 15)),
    svg("text", { class: "note", x: 54, y: 43, "data-otherwise": shorten(kind, 22) }),
    agent.wait_for && svg("rect", { class: "bar", x: -1, y: 8, width: 5, height: height - 16, rx: 2 }),
    agent.wait_for &&
      inTwoLines(agent.wait_for).map((line, row) =>
        svg("text", { class: "gate", x: width / 2, y: height + 14 + 13 * row }, line),
      ),
  );
}

function inTwoLines(text) {
  const space = text.lastIndexOf(" ", CONDITION_LENGTH - 1);
  const lines = text.length > CONDITION_LENGTH && space > 0 ? [text.slice(0, space), text.slice(space + 1)] : [text];
  return lines.map((line) => shorten(line, CONDITION_LENGTH));
}

export function edgeShape(edge, { path, label, goesBack }) {
  return svg(
    "g",
    { class: `edge ${edge.isChosen ? "chosen" : ""}`, "data-source": edge.source, "data-target": edge.target },
    svg("title", {}, `${edge.source} → ${edge.target}${goesBack ? " (a loop)" : ""}\n${edge.condition ?? ""}`),
    svg("path", { d: path, "marker-end": "url(#arrow)" }),
    svg("text", { class: "condition", x: label.x, y: label.y - 7 }, shorten(edge.condition ?? "", CONDITION_LENGTH)),
    svg("text", { class: "note", x: label.x, y: label.y + 15 }),
  );
}

export function arrowhead() {
  const size = { markerWidth: 9, markerHeight: 9, markerUnits: "userSpaceOnUse" };
  const marker = { id: "arrow", viewBox: "0 0 10 10", refX: 9, refY: 5, orient: "auto", ...size };
  return svg("marker", marker, svg("path", { d: "M0 0.5L10 5 0 9.5z" }));
}
