// The pieces that both views are built from. Strings only ever become text nodes and attribute values.

/** @typedef {Node | string | null | undefined | false | any[]} Child */
/** @typedef {{end: number, stepSeconds: number, values: (number | null)[] | null}} Rate */

/** @param {string} name a tag, with its classes after dots @param {...Child} children */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = ["svg", "rect", "title"].includes(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** @param {Element} element @param {Record<string, string | number>} attributes */
export function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}

/** @param {string[]} headings one that ends in # is a number's @param {Child} rows */
export function table(headings, rows) {
  const cells = headings.map((text) => (text.endsWith("#") ? h("th.number", text.slice(0, -1)) : h("th", text)));
  return h("div.scroll", h("table", h("thead", h("tr", cells)), h("tbody", rows)));
}

/** @param {number | null} n */
export const count = (n) => (n === null ? "?" : n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 1 : 0 }));

/** @param {number} n @param {string} thing */
export const counted = (n, thing) => `${count(n)} ${thing}${n === 1 ? "" : "s"}`;

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 5);
  return `${count(bytes / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

/** @param {string | null} time */
export function ago(time) {
  if (!time) return "never";
  const seconds = Math.max((Date.now() - Date.parse(time)) / 1000, 0);
  /** @type {[number, string][]} */
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [length, unit] = units.find(([length]) => seconds >= length) ?? [1, "s"];
  return `${Math.floor(seconds / length)} ${unit} ago`;
}

/** @type {Record<string, string>} */
export const tones = {
  ok: "ok", retrying: "warn", differs: "warn", loading: "warn", paused: "warn",
  unknown: "warn", rejecting: "warn", detached: "warn", failed: "bad",
};

/** A table whose rows are not known may have had a commit. @param {any} t a table of the job's report */
export const lastCommit = (t) => (t.rows === null && !t.lastCommit ? "?" : ago(t.lastCommit));

/** What is wrong with a table, and what to do. @param {any} t a table of the job's report */
export const notes = (t) => [
  t.error && h(`p.${tones[t.state]}`, t.error, h("br"), h("b", "What to do: "), t.hint),
  t.upkeep && h("p.warn", "Upkeep, which does not count against the table: ", t.upkeep),
  (t.notices ?? []).map((/** @type {string} */ notice) => h("p.warn", notice)),
];

/** @param {Rate} rate */
export const latest = (rate) => rate.values?.at(-1) ?? null;

/** A bar for each step of time. @param {Rate} rate */
export function chart(rate, wide = false) {
  const values = rate.values ?? [];
  const top = Math.max(...values.map((value) => value ?? 0));
  const bars = values.map((value, i) => {
    const at = new Date((rate.end - (values.length - i) * rate.stepSeconds) * 1000).toLocaleTimeString();
    const height = value ? Math.max((100 * value) / top, 3) : 0;
    return height > 0 && set(h("rect", h("title", `${at}: ${count(value)} events/s`)), { x: i + 0.1, y: 100 - height, width: 0.8, height });
  });
  const svg = set(h(wide ? "svg.chart.wide" : "svg.chart", bars), {
    viewBox: `0 0 ${values.length || 1} 100`, preserveAspectRatio: "none", role: "img", "aria-label": `Events per second, up to ${count(Math.max(top, 0))}`,
  });
  return wide ? [svg, h("div.axis", h("span", "5 min ago"), h("span", `events/s, up to ${count(Math.max(top, 0))}`), h("span", "now"))] : svg;
}
