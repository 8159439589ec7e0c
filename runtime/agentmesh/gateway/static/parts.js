// The small pieces that views share.

import { h } from "./dom.js";

const TONES = {
  running: "busy",
  waiting: "held",
  escalated: "held",
  completed: "good",
  delivered: "good",
  fired: "good",
  canceled: "idle",
  gave_way: "idle",
};
const LONG_PAYLOAD = 20_000;
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const tone = (status) => TONES[status] ?? "bad";
export const words = (name) => name.replaceAll("_", " ");
export const badge = (status, color = tone(status)) => h("span", { class: `badge ${color}` }, words(status));
export const moment = (seconds) => MOMENT.format(seconds * 1000);
export const percent = (ratio) => `${Math.round(100 * ratio)}%`;
export const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
export const empty = (text) => h("p", { class: "empty" }, text);
export const card = (title, ...content) => h("section", { class: "card" }, h("h2", {}, title), content);
export const runLink = (id) => h("a", { href: `#/runs/${id}`, class: "mono" }, id);
export const sessionLink = (id) => h("a", { href: `#/sessions/${encodeURIComponent(id)}` }, shorten(id, 40));

/** A sentence of an explanation, in which conditions stand between backticks. */
export const sentence = (text) =>
  text.split(/`([^`]*)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));

export function duration(seconds) {
  if (seconds < 1) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

/** Pairs of a name and a value. Those without a value are left out. */
export function facts(pairs, kind = "facts") {
  const given = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl",
    { class: kind },
    given.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );
}

/** Any JSON value. A long one is shown as its beginning, with a button for the rest. */
export function payload(value) {
  if (JSON.stringify(value).length <= LONG_PAYLOAD) return h("div", { class: "payload" }, tree(value));
  const whole = JSON.stringify(value, null, 2);
  const text = h("pre", {}, shorten(whole, LONG_PAYLOAD));
  const showAll = (event) => {
    text.textContent = whole;
    event.target.remove();
  };
  const more = h(
    "button",
    { type: "button", onclick: showAll },
    `Show all ${whole.length.toLocaleString()} characters`,
  );
  return h("div", { class: "payload" }, more, text);
}

function tree(value) {
  if (typeof value === "string" && value) return h("span", { class: "text" }, value);
  const entries = value && typeof value === "object" && !JSON.isRawJSON?.(value) ? Object.entries(value) : [];
  if (!entries.length) return h("span", { class: "literal" }, JSON.stringify(value));
  return h(
    "dl",
    {},
    entries.map(([name, part]) => [h("dt", {}, name), h("dd", {}, tree(part))]),
  );
}

export function pager(path, query, next) {
  const link = (text, cursor) => {
    const given = Object.entries({ ...query, cursor }).filter(([, value]) => value);
    return h("a", { class: "button", href: `#${path}?${new URLSearchParams(given)}` }, text);
  };
  return [query.cursor && link("First page"), next && link("Next page", next)];
}
