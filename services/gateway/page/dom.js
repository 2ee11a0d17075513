// Makes elements. A string only ever becomes a text node or an attribute's value, so no text of a user's is markup.

/** @typedef {Node | string | null | undefined | false | unknown[]} Child Arrays are flattened, and empty values left out. */

const svgTags = ["svg", "path", "rect", "title"];

/** @param {string} name a tag, with its classes after dots @param {...Child} children */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = svgTags.includes(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  element.append(.../** @type {(Node | string)[]} */ (children.flat(Infinity).filter(Boolean)));
  return element;
}

/** @template {Element} E @param {E} element @param {Record<string, string | number>} attributes */
export function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}

/**
 * Names an element among its siblings. A refresh then keeps it wherever it moves, and never makes it show another thing.
 * @template {Element} E @param {string} key @param {E} element
 */
export const keyed = (key, element) => set(element, { "data-key": key });

/** @param {string} href @param {...Child} children */
export const link = (href, ...children) => set(h("a", children), { href });

/** @param {string} label @param {() => void} action */
export function button(label, action) {
  const element = set(h("button", label), { type: "button" });
  element.onclick = action;
  return element;
}
