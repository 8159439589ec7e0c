// Makes elements. A string always becomes a text node, and the page's policy forbids every way to parse one as HTML.

export const h = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const isShown = (value) => value !== null && value !== undefined && value !== false;

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (isShown(value)) element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity).filter(isShown)) element.append(child);
  return element;
}

const asMade = new WeakMap();

/** Replace only the children that differ, so that a live view keeps its focus, its selection and what is unfolded. */
export function update(parent, ...content) {
  const old = [...parent.children];
  const children = content.flat(Infinity).filter(Boolean);
  children.forEach((child, index) => {
    const before = old[index];
    asMade.set(child, child.outerHTML);
    if (!before) return parent.append(child);
    if (asMade.get(before) === asMade.get(child)) return;
    const hadFocus = before.contains(document.activeElement);
    if (before.open) child.open = true;
    before.replaceWith(child);
    if (hadFocus) child.querySelector("a, button, summary")?.focus({ preventScroll: true });
  });
  old.slice(children.length).forEach((child) => child.remove());
}
