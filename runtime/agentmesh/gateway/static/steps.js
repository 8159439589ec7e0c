// A step as a bar on its run's time line, which unfolds to show its output and its decisions.

import { h } from "./dom.js";
import { badge, duration, facts, payload, percent, tone } from "./parts.js";

const VERDICT_TONES = { taken: "good", false: "idle", skipped: "held", error: "bad" };

export function stepRow(step, output, run) {
  const name = h("b", {}, step.agent, step.role !== "work" && h("span", { class: "hint" }, ` ${step.role}`));
  const took = h("span", { class: "hint" }, step.ended_at && duration(step.ended_at - step.queued_at));
  return h(
    "details",
    { class: "step" },
    h("summary", {}, name, badge(step.status), bar(step, run), took),
    step.error && h("p", { class: "problem" }, step.error),
    facts([
      ["Step", step.id],
      ["After", step.after.join(", ")],
      ["Queued for", step.began_at && duration(step.began_at - step.queued_at)],
      ["Attempts", step.attempts > 1 && step.attempts],
      ["Resumed", step.resumed > 0 && step.resumed],
      ["Key", step.key],
      ["Answered by", step.by],
      ["Reason", step.reason],
      ["Yields left out", step.problems.join("; ")],
      ...step.activities.map((one) => [`${one.kind} ${one.name}`, one.error ?? duration(one.ended - one.began)]),
    ]),
    step.decisions.map(decisionRow),
    output !== null && output !== undefined && payload(output),
  );
}

function bar(step, { started_at, ended_at, steps }) {
  const newest = steps.at(-1).queued_at;
  // A run that goes on has no end yet: leave room for what is in progress.
  const span = (ended_at ? ended_at - started_at : 1.25 * (newest - started_at)) || 1;
  const share = (at) => Math.min(1, (at - started_at) / span);
  const [from, to] = [share(step.queued_at), step.ended_at ? share(step.ended_at) : 1];
  return h(
    "span",
    { class: "track" },
    h("i", { class: tone(step.status), style: { left: percent(from), width: percent(to - from) } }),
  );
}

function decisionRow({ agent, verdict, by, condition, seen = {}, reason }) {
  const values = Object.entries(seen).map(([name, value]) => `(${name} = ${JSON.stringify(value)})`);
  return h(
    "p",
    { class: "decision" },
    badge(verdict, VERDICT_TONES[verdict]),
    `→ ${agent}${condition ? " if" : ""}`,
    condition && h("code", {}, condition),
    h("span", { class: "hint" }, [by && `by ${by}`, ...values, reason].filter(Boolean).join(" · ")),
  );
}
