// A mesh's graph, which a view paints with what it knows: rates and queues, or one run's path.

import { h, svg } from "./dom.js";
import { layOut } from "./layout.js";
import { arrowhead, edgeKey, edgeShape, edgesOf, nodeShape } from "./shapes.js";
import { Viewport } from "./viewport.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Graph {
  selected = null;
  #scene = svg("g", {});
  #names = h("datalist", { id: "agents" });
  #nodes = new Map();
  #edges = new Map();
  #places;
  #drawn;

  constructor(onSelect) {
    const listeners = { onclick: (event) => this.#onClick(event), onkeydown: (event) => this.#onKey(event) };
    const canvas = svg(
      "svg",
      { role: "group", "aria-label": "The mesh's graph", ...listeners },
      arrowhead(),
      this.#scene,
    );
    this.onSelect = onSelect;
    this.viewport = new Viewport(canvas, this.#scene);
    this.element = h("div", { class: "graph card" }, this.#tools(), canvas);
  }

  /** `paintNode(agent)` and `paintEdge(key)` each give a `tone` and a `note`. */
  show(mesh, otherEdges, paintNode, paintEdge) {
    const edges = edgesOf(mesh, otherEdges);
    const drawing = [mesh.revision, ...edges.map(edgeKey)].join();
    if (drawing !== this.#drawn) this.#draw(mesh, edges);
    this.#drawn = drawing;
    for (const agent of mesh.agents) paint(this.#nodes.get(agent.name), paintNode(agent));
    for (const [key, shape] of this.#edges) paint(shape, paintEdge(key));
  }

  select(name) {
    this.selected = this.#nodes.has(name) ? name : null;
    for (const [other, node] of this.#nodes) node.setAttribute("aria-pressed", other === name);
    for (const edge of this.#edges.values())
      edge.classList.toggle("near", [edge.dataset.source, edge.dataset.target].includes(name));
    if (this.selected) this.viewport.reveal(this.#places.get(name));
    this.onSelect(this.selected);
  }

  #draw(mesh, edges) {
    const names = [...new Set([mesh.entry, ...mesh.agents.map((agent) => agent.name)])].filter(Boolean);
    const { nodes, routes, bounds } = layOut(names, edges);
    this.#places = nodes;
    this.#nodes = new Map(mesh.agents.map((agent) => [agent.name, nodeShape(agent, mesh, nodes.get(agent.name))]));
    this.#edges = new Map(edges.map((edge, index) => [edgeKey(edge), edgeShape(edge, routes[index])]));
    this.#scene.replaceChildren(svg("g", {}, [...this.#edges.values()]), ...this.#nodes.values());
    this.#names.replaceChildren(...names.map((value) => h("option", { value })));
    this.#makeTabStop(names[0]);
    this.viewport.frame(bounds, nodes.get(names[0]));
    if (this.selected) this.select(this.selected);
  }

  #tools() {
    const button = (text, label, onclick) => h("button", { type: "button", "aria-label": label, onclick }, text);
    const find = ({ target }) => this.select(target.value.trim());
    return h(
      "div",
      { class: "tools" },
      h("input", {
        type: "search",
        list: "agents",
        placeholder: "Find an agent",
        "aria-label": "Find an agent",
        oninput: find,
      }),
      this.#names,
      button("−", "Zoom out", () => this.viewport.zoom(0.75)),
      button("+", "Zoom in", () => this.viewport.zoom(1 / 0.75)),
      button("Fit", "Fit the whole graph", () => this.viewport.fit()),
    );
  }

  #onClick({ target }) {
    const name = target.closest(".node")?.dataset.agent;
    if (name) this.select(name === this.selected ? null : name);
  }

  /** The graph is one tab stop, and the arrow keys move within it. */
  #onKey(event) {
    if (event.key === "Escape") this.select(null);
    else if (event.key === "Enter" || event.key === " ") this.#onClick(event);
    else if (event.key in ARROWS) this.#move(event.target.dataset.agent, ...ARROWS[event.key]);
    else return;
    event.preventDefault();
  }

  #move(from, right, down) {
    const here = this.#places.get(from);
    const ahead = [...this.#places]
      .map(([name, { x, y }]) => ({ name, x: x - here.x, y: y - here.y }))
      .filter(({ x, y }) => x * right + y * down > 1);
    const cost = ({ x, y }) => Math.abs(x) * (down ? 4 : 1) + Math.abs(y) * (right ? 0.2 : 1);
    const name = ahead.sort((a, b) => cost(a) - cost(b))[0]?.name ?? from;
    this.#makeTabStop(name);
    this.viewport.reveal(this.#places.get(name));
    this.#nodes.get(name).focus({ preventScroll: true });
  }

  #makeTabStop(name) {
    for (const [other, node] of this.#nodes) node.setAttribute("tabindex", other === name ? 0 : -1);
  }
}

function paint(shape, { tone = "", note } = {}) {
  const text = shape.querySelector(".note");
  const wanted = note || (text.dataset.otherwise ?? "");
  if (shape.dataset.tone !== tone) shape.dataset.tone = tone;
  if (text.textContent !== wanted) text.textContent = wanted;
}
