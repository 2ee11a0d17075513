// Fetches the data, and keeps the view that the address names up to date.
import { jobView } from "./job.js";
import { h } from "./parts.js";
import { tableView } from "./table.js";

const pauseMillis = 2000;
const main = /** @type {HTMLElement} */ (document.getElementById("main"));
const updated = /** @type {HTMLElement} */ (document.getElementById("updated"));

/** @param {string} path */
async function get(path) {
  // An address that came with a password cannot be fetched from, so the path is made absolute without it.
  const response = await fetch(`${location.origin}${location.pathname}page/data/${path}`, { cache: "no-store", signal: AbortSignal.timeout(70_000) });
  const body = await response.json();
  if (!response.ok) throw new Error(body.error.message);
  return body;
}

/**
 * Makes a node's children those of another, and leaves alone what is equal. So an update keeps the
 * selection, the scroll positions and what is unfolded.
 * @param {Element} shown @param {Element} wanted
 */
function patch(shown, wanted) {
  const children = [...wanted.childNodes];
  children.forEach((next, i) => {
    const old = shown.childNodes[i];
    if (!old) {
      shown.append(next);
    } else if (old instanceof Element && next instanceof Element && old.tagName === next.tagName) {
      for (const { name } of [...old.attributes]) if (name !== "open" && !next.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
      patch(old, next);
    } else if (!old.isEqualNode(next)) {
      old.replaceWith(next);
    }
  });
  while (shown.childNodes.length > children.length) shown.lastChild?.remove();
}

/** A busy table's metadata holds only its last moments, so earlier steps come from the last answer. */
let lastRates = /** @type {Record<string, any>} */ ({});

/** @param {Record<string, any>} rates */
function keepHistory(rates) {
  for (const [name, rate] of Object.entries(rates)) {
    const last = lastRates[name];
    rate.values = rate.values?.map((/** @type {number | null} */ value, /** @type {number} */ i) => value ?? last?.values?.[i + (rate.end - last.end) / rate.stepSeconds] ?? null);
  }
  lastRates = rates;
}

let round = 0;

async function refresh() {
  const mine = ++round;
  const name = location.hash.slice(1);
  try {
    const [job, view] = await Promise.all([get("job"), name && get(`tables/${encodeURIComponent(name)}`)]);
    if (mine !== round) return;
    keepHistory(job.rates);
    patch(main, h("main", name ? tableView(name, job, view) : jobView(job)));
    document.title = name ? `${name} · lakemill` : "lakemill";
    [main.className, updated.className, updated.textContent] = ["", "", `Updated ${new Date().toLocaleTimeString()}`];
  } catch (error) {
    [main.className, updated.className] = ["stale", "bad"];
    updated.textContent = error instanceof TypeError ? "lakemill does not answer. A halt ends lakemill up; lakemill status tells why." : error instanceof Error ? error.message : String(error);
  }
  // A tab that is not looked at asks for nothing.
  setTimeout(() => mine === round && !document.hidden && refresh(), pauseMillis);
}

addEventListener("hashchange", () => { main.replaceChildren(); refresh(); });
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
