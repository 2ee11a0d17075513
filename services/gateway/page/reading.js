// Data that costs too much to fetch at each refresh: rows, rejects and an audit. It is read when the user asks, and
// says when that was.
/** @import { Child } from "./dom.js" */
/** @import { TablePage } from "./table.js" */
import { Failure, get, tablePath } from "./api.js";
import { button, h, keyed } from "./dom.js";
import { clock } from "./format.js";

/** @template T */
export class Reading {
  /** @type {T | null} */
  value = null;
  /** @type {Failure | null} */
  failure = null;
  /** When the value was asked for. */
  time = 0;

  #path;
  #onChange;
  /** @type {AbortController | null} */
  #request = null;

  /** @param {string} path @param {() => void} onChange */
  constructor(path, onChange) {
    this.#path = path;
    this.#onChange = onChange;
  }

  isUnderWay() {
    return this.#request !== null;
  }

  /** Does nothing while a read is under way. */
  async read() {
    if (this.#request) return;
    const request = new AbortController();
    this.#request = request;
    const asked = Date.now();
    /** @type {T | Failure} */
    const answer = await get(this.#path, request.signal);
    if (request.signal.aborted) return;
    this.#request = null;
    this.failure = answer instanceof Failure ? answer : null;
    this.value = answer instanceof Failure ? null : answer;
    this.time = asked;
    this.#onChange();
  }

  /** Reads, unless that is done or under way. */
  readOnce() {
    if (!this.value && !this.failure) this.read();
  }

  cancel() {
    this.#request?.abort();
    this.#request = null;
  }
}

/** The visit's reading of a route below its table. @template T @param {TablePage} page @param {string} route @returns {Reading<T>} */
export function readingOf({ visit, details, draw }, route) {
  visit.reading ??= new Reading(tablePath(details.table, route), draw);
  return visit.reading;
}

/**
 * Says when a reading was made and whether the table has changed since, or why it failed, with a button to read again.
 * @param {TablePage} page @param {Reading<{commit?: number}>} reading @param {string} label the button's
 * @returns {Child}
 */
export function readingBar({ details, draw }, reading, label) {
  let words = "";
  if (reading.isUnderWay()) {
    words = "Reading…";
  } else if (reading.value) {
    const newest = details.commits?.[0]?.sequenceNumber ?? 0;
    const isBehind = newest > (reading.value.commit ?? Infinity);
    words = `As of ${clock(reading.time)}.${isBehind ? " The table has changed since." : ""}`;
  }
  const again = button(label, () => {
    reading.read();
    draw();
  });
  return [h("div.bar", again, keyed(words, h("span.quiet", words))), reading.failure && h("p.box.bad", reading.failure.message)];
}
