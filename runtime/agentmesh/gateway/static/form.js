// A form made from a JSON Schema. Nothing is filled in beforehand: an answer is only what the person chose.

import { parse } from "./api.js";
import { h } from "./dom.js";

const MOST_RADIO_BUTTONS = 5;
let groups = 0;

/** The `element` to show, and `read()`, which gives its value, or undefined if it was left empty. */
export function fieldFor(name, schema, required) {
  if (schema.type === "object" && schema.properties) return objectField(name, schema, required);
  const choices = schema.enum ?? (schema.type === "boolean" && [true, false]);
  if (choices && choices.length <= MOST_RADIO_BUTTONS) return radioField(name, schema, required, choices);
  const { control, read, hint } = choices ? menu(choices) : typed(schema);
  // An empty text is an answer, as to a note that the person has nothing for.
  const takesEmpty = required && !choices && schema.type === "string" && !schema.minLength;
  control.required = required && !takesEmpty;
  const element = h(
    "label",
    { class: "field" },
    h("span", {}, name),
    control,
    h("small", {}, schema.description ?? hint),
  );
  return { element, read: () => (control.value === "" && !takesEmpty ? undefined : read(control.value)) };
}

function objectField(name, schema, required) {
  const fields = Object.entries(schema.properties).map(([key, part]) => {
    return [key, fieldFor(key, part, required && (schema.required ?? []).includes(key))];
  });
  const read = () => {
    const given = fields.map(([key, field]) => [key, field.read()]).filter(([, value]) => value !== undefined);
    return given.length || required ? Object.fromEntries(given) : undefined;
  };
  return {
    element: h(
      "fieldset",
      { class: "group" },
      name && h("legend", {}, name),
      fields.map(([, f]) => f.element),
    ),
    read,
  };
}

function radioField(name, schema, required, choices) {
  const group = `choice-${groups++}`;
  const buttons = choices.map(() => h("input", { type: "radio", name: group, required }));
  const labels = choices.map((choice, index) => h("label", {}, buttons[index], wordFor(choice)));
  return {
    element: h("fieldset", { class: "choices" }, h("legend", {}, name), labels, h("small", {}, schema.description)),
    read: () => choices[buttons.findIndex((button) => button.checked)],
  };
}

function menu(choices) {
  const options = choices.map((choice, value) => h("option", { value }, wordFor(choice)));
  return { control: h("select", {}, h("option", { value: "" }), options), read: (index) => choices[index] };
}

function typed({ type, minimum, maximum }) {
  if (type === "string") return { control: h("textarea", { rows: 2 }), read: (text) => text };
  if (type === "number" || type === "integer") {
    const control = h("input", { type: "number", step: type === "integer" ? 1 : "any", min: minimum, max: maximum });
    return { control, read: (text) => (/^-?[1-9]\d*$/.test(text) ? parse(text) : Number(text)) };
  }
  const example = { array: '["a", "b"]', object: '{"a": 1}' }[type] ?? 'true, 12 or "text"';
  const hint = `JSON, such as ${example}`;
  const check = ({ target }) =>
    target.setCustomValidity(target.value === "" || isJson(target.value) ? "" : `Write ${hint}.`);
  return { control: h("textarea", { rows: 2, class: "mono", spellcheck: "false", oninput: check }), read: parse, hint };
}

function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

function wordFor(choice) {
  if (typeof choice === "boolean") return choice ? "Yes" : "No";
  return typeof choice === "string" ? choice : JSON.stringify(choice);
}
