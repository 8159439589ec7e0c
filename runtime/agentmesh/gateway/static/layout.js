// Lays a graph out in columns, from left to right. It is pure: names and edges go in, and coordinates come out.
//
// Edges that close a loop are turned round. Each node then gets a column, and each edge a waypoint in every column
// that it crosses, one of which holds its label. Sweeps reorder the columns to undo crossings, then straighten them.

export const NODE = { width: 180, height: 58 };
const GAP = { x: 40, y: 16 };
const LABEL_HEIGHT = 34;
const SWEEPS = 8;

/** `names` has the entry first. Each edge has a `source`, a `target` and a `labelWidth`. */
export function layOut(names, edges) {
  const nodes = new Map(names.map((name) => [name, slot(NODE.width, NODE.height + GAP.y)]));
  const links = edges.filter((edge) => edge.source !== edge.target);
  const order = inFlowOrder(names, links);
  const chains = new Map(links.map((edge) => [edge, forwards(edge, order).map((name) => nodes.get(name))]));
  const linked = new Set([...chains.values()].flat());
  for (const edge of edges) if (!chains.has(edge)) nodes.get(edge.source).room += 3 * LABEL_HEIGHT;

  const columns = intoColumns(
    [...order.keys()].map((name) => nodes.get(name)).filter((n) => linked.has(n)),
    chains,
  );
  untangle(columns);
  straighten(columns);
  spread(columns);
  shelve(
    [...nodes.values()].filter((node) => !linked.has(node)),
    columns.flat(),
  );

  const route = (edge) =>
    chains.has(edge) ? along(chains.get(edge), nodes.get(edge.source)) : round(nodes.get(edge.source));
  return { nodes, routes: edges.map(route), bounds: boundsOf([...nodes.values(), ...columns.flat()]) };
}

const slot = (width, room) => ({ width, room, column: 0, x: 0, y: 0, left: [], right: [] });
const mean = (slots, otherwise) => (slots.length ? slots.reduce((sum, s) => sum + s.y, 0) / slots.length : otherwise);
const forwards = ({ source, target }, order) =>
  order.get(source) < order.get(target) ? [source, target] : [target, source];

/** Each name's place in an order in which only the edges that close a loop point backwards. */
function inFlowOrder(names, links) {
  const out = Map.groupBy(links, (edge) => edge.source);
  const called = new Set(links.map((edge) => edge.target));
  const seen = new Set();
  const finished = [];
  const visit = (name) => {
    if (seen.has(name)) return;
    seen.add(name);
    out
      .get(name)
      ?.toReversed()
      .forEach((edge) => visit(edge.target));
    finished.push(name);
  };
  [names[0], ...names.filter((name) => !called.has(name)), ...names].forEach(visit);
  return new Map(finished.reverse().map((name, index) => [name, index]));
}

/** Nodes take the even columns. Each chain gets its waypoints put in between its two ends. */
function intoColumns(nodes, chains) {
  const out = Map.groupBy(chains.values(), ([from]) => from);
  for (const node of nodes) for (const [, to] of out.get(node) ?? []) to.column = Math.max(to.column, node.column + 2);
  const columns = [];
  for (const node of nodes) (columns[node.column] ??= []).push(node);
  for (const [edge, chain] of chains) {
    const [from, to] = chain;
    for (let column = from.column + 1; column < to.column; column++) {
      const waypoint = column === from.column + 1 ? slot(edge.labelWidth, LABEL_HEIGHT) : slot(0, 4);
      waypoint.isWaypoint = true;
      chain.splice(-1, 0, waypoint);
      (columns[column] ??= []).push(waypoint);
    }
    chain.slice(1).forEach((next, index) => {
      chain[index].right.push(next);
      next.left.push(chain[index]);
    });
  }
  return columns;
}

function sweep(columns, adjust) {
  for (let pass = 0; pass <= SWEEPS; pass++) {
    const [side, ordered] = pass % 2 ? ["right", columns.toReversed()] : ["left", columns];
    for (const column of ordered) adjust(column, side);
  }
}

function untangle(columns) {
  const number = (column) => column.forEach((one, index) => (one.y = (index + 0.5) / column.length));
  columns.forEach(number);
  sweep(columns, (column, side) => {
    for (const one of column) one.y = mean(one[side], one.y);
    number(column.sort((a, b) => a.y - b.y));
  });
}

function straighten(columns) {
  sweep(columns, (column, side) => settle(column, (one) => mean(one[side], one.y)));
  sweep(columns, (column) => settle(column, (one) => mean([...one.left, ...one.right], one.y)));
  // An edge then bends only where it leaves a fork or enters a join.
  const follows = (one) => one.left.length === 1 && one.left[0].right.length === 1;
  for (const column of columns) settle(column, (one) => (follows(one) ? one.left[0].y : one.y));
  const leavesFork = (one) => one.isWaypoint && one.left[0].right.length > 1;
  for (const column of columns) settle(column, (one) => (leavesFork(one) ? one.right[0].y : one.y));
}

/** Put each as near as can be to where it wishes, in order and apart. Neighbours that would overlap move as a block. */
function settle(column, wish) {
  const blocks = [];
  let depth = 0;
  const offsets = column.map((one) => (depth += one.room + GAP.y) - (one.room + GAP.y) / 2);
  column.forEach((one, index) => {
    const block = { sum: wish(one) - offsets[index], count: 1 };
    while (blocks.length && blocks.at(-1).sum / blocks.at(-1).count > block.sum / block.count) {
      const above = blocks.pop();
      block.sum += above.sum;
      block.count += above.count;
    }
    blocks.push(block);
  });
  const tops = blocks.flatMap(({ sum, count }) => Array(count).fill(sum / count));
  column.forEach((one, index) => (one.y = tops[index] + offsets[index]));
}

function spread(columns) {
  let x = 0;
  for (const column of columns) {
    const width = column.reduce((widest, one) => Math.max(widest, one.width), 0);
    for (const one of column) Object.assign(one, { x: x + width / 2, width });
    x += width + GAP.x;
  }
}

/** Nodes with no edges go in rows below the rest. */
function shelve(nodes, rest) {
  const { y, width, height } = boundsOf(rest);
  const step = NODE.width + GAP.x / 2;
  const perRow = Math.max(4, Math.floor(width / step), Math.ceil(Math.sqrt(nodes.length / 2)));
  const room = Math.max(...nodes.map((node) => node.room));
  nodes.forEach((node, index) => {
    node.x = NODE.width / 2 + (index % perRow) * step;
    node.y = y + height + GAP.y + (Math.floor(index / perRow) + 0.5) * room;
  });
}

/** Edges share a node's side in the order in which they leave it. */
function port(node, side, neighbour) {
  const above = node[side].filter((other) => other.y < neighbour.y).length;
  return node.y + (above - (node[side].length - 1) / 2) * Math.min(12, (NODE.height - 20) / node[side].length);
}

function along(chain, source) {
  const [first, last] = [chain[0], chain.at(-1)];
  const points = [
    [first.x + first.width / 2, port(first, "right", chain[1])],
    ...chain.slice(1, -1).flatMap(({ x, y, width }) => [
      [x - width / 2, y],
      [x + width / 2, y],
    ]),
    [last.x - last.width / 2, port(last, "left", chain.at(-2))],
  ];
  if (first !== source) points.reverse();
  const curves = points.slice(1).map(([x, y], index) => {
    const [fromX, fromY] = points[index];
    return `C${(fromX + x) / 2},${fromY} ${(fromX + x) / 2},${y} ${x},${y}`;
  });
  return { path: `M${points[0]}${curves.join("")}`, label: chain[1], goesBack: first !== source };
}

function round({ x, y }) {
  const top = y - NODE.height / 2;
  const path = `M${x + 36},${top}C${x + 36},${top - 34} ${x - 36},${top - 34} ${x - 36},${top}`;
  return { path, label: { x, y: top - 26 }, goesBack: true };
}

function boundsOf(slots) {
  const least = (measure) => slots.reduce((found, one) => Math.min(found, measure(one)), slots.length ? Infinity : 0);
  const [x, y] = [least((one) => one.x - one.width / 2), least((one) => one.y - one.room / 2)];
  return {
    x,
    y,
    width: -least((one) => -one.x - one.width / 2) - x,
    height: -least((one) => -one.y - one.room / 2) - y,
  };
}
