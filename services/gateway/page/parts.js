// The pieces that several views are built from.
/** @import { Child } from "./dom.js" */
import { copyButton } from "./copy.js";
import { h, keyed, set } from "./dom.js";

/** @param {string} title @param {...Child} children */
export const section = (title, ...children) => keyed(title, h("section", h("h2", title), children));

/** A dotted name, which breaks between its words where it must. @param {string} name */
export const breakable = (name) => name.split(/(?<=[._/])/).flatMap((word, i) => (i === 0 ? [word] : [h("wbr"), word]));

/** @param {string} term @param {...Child} value */
export const fact = (term, ...value) => keyed(term, h("div", h("dt", term), h("dd", value)));

/** @param {string} text @param {string} what names it for a screen reader */
export const copyable = (text, what) => h("div.copyable", h("pre", text), copyButton(text, what));

/**
 * @template T
 * @typedef {object} Column
 * @property {string} heading
 * @property {(item: T) => Child} cell
 * @property {string} [style] classes. On a narrow screen "lead" is a row's title, "wide" gets a line of its own, and
 *   "labelled" has its heading above it.
 */

/**
 * A table. On a narrow screen each of its rows becomes a block.
 * @template T
 * @param {Column<T>[]} columns @param {T[]} items @param {(item: T) => string} keyOf
 * @param {(item: T) => Child[]} [notesOf] what goes below an item's row
 */
export function grid(columns, items, keyOf, notesOf = () => []) {
  /** @param {T} item */
  const rowsOf = (item) => {
    const cells = columns.map(({ heading, cell, style = "" }) => set(h(`td.${style}`, cell(item)), { "data-heading": heading }));
    const notes = notesOf(item);
    const notesRow = notes.length > 0 && h("tr.notes", set(h("td.wide", notes), { colspan: columns.length }));
    return keyed(keyOf(item), h("tbody", h("tr", cells), notesRow));
  };
  const headings = columns.map(({ heading, style = "" }) => h(`th.${style}`, heading));
  return h("div.scroll", h("table.grid", h("thead", h("tr", headings)), items.map(rowsOf)));
}

/** @param {string} label @param {string} value @param {(value: string) => void} onChange */
export function filterBox(label, value, onChange) {
  const input = /** @type {HTMLInputElement} */ (h("input"));
  set(input, { id: "filter", type: "search", placeholder: label, "aria-label": label, autocapitalize: "off", spellcheck: "false" });
  input.value = value;
  input.oninput = (event) => onChange(/** @type {HTMLInputElement} */ (event.target).value);
  return input;
}

/** Whether a text has each word of a filter, in any case. @param {string} text @param {string} filter */
export const matches = (text, filter) => filter.toLowerCase().split(/\s+/).every((word) => text.toLowerCase().includes(word));
