// Keeps asking for the job's report, and for the table that is shown, and knows how old they are.
/** @import { Job, TableDetails } from "./data.js" */
import { Failure, get, tablePath } from "./api.js";
import { keepEarlierSteps } from "./chart.js";

/** The pause between two refreshes. Each costs requests to the store, so it is longer while nobody uses the page. */
const pauseMillis = 2_000;
const idlePauseMillis = 15_000;
const idleAfterMillis = 120_000;
/** An answer is overdue once it is so late. The request itself gets much longer, since a slow answer is still of use. */
const graceMillis = 6_000;
const timeoutMillis = 70_000;
/** So many tables' details are kept, for Back. */
const keptTables = 10;

/** Times are in milliseconds by the browser's clock, but for gatewayNow. */
export class Live {
  /** @type {Job | null} */
  job = null;
  /** Why the last refresh failed. @type {Failure | null} */
  failure = null;

  #onChange;
  #table = "";
  /** By name, the last answer on a table. It is a Failure if no table can have the name. */
  #tables = /** @type {Map<string, {details: TableDetails | Failure, time: number}>} */ (new Map());
  #jobTime = 0;
  /** The data is overdue at this age, which follows from the pace of the refreshes and of the gateway's reports. */
  #overdueAge = graceMillis;
  #followedSince = Date.now();
  #clockOffset = 0;
  #lastUse = Date.now();
  #timer = 0;
  #request = new AbortController();

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
    document.addEventListener("visibilitychange", () => this.#refresh());
    for (const type of ["pointermove", "pointerdown", "keydown", "wheel"]) {
      addEventListener(type, () => this.#noteUse(), { passive: true });
    }
  }

  /** @param {string} table the one that is shown, or "" */
  follow(table) {
    this.#table = table;
    this.#followedSince = Date.now();
    this.#refresh();
  }

  /** Those of the table that is shown, once they have come. */
  details() {
    return this.#tables.get(this.#table)?.details;
  }

  /** The time of the oldest data that is shown, or null if there is none. */
  dataTime() {
    if (!this.job) return null;
    return Math.min(this.#jobTime, this.#tables.get(this.#table)?.time ?? Infinity);
  }

  isOverdue() {
    return Date.now() - (this.dataTime() ?? this.#followedSince) > this.#overdueAge;
  }

  gatewayNow() {
    return Date.now() + this.#clockOffset;
  }

  #isIdle() {
    return Date.now() - this.#lastUse > idleAfterMillis;
  }

  #noteUse() {
    const wasIdle = this.#isIdle();
    this.#lastUse = Date.now();
    if (wasIdle) this.#refresh();
  }

  /** Takes the place of a refresh that is under way. A tab that is not looked at asks for nothing. */
  async #refresh() {
    clearTimeout(this.#timer);
    this.#request.abort();
    if (document.hidden) return;
    const request = new AbortController();
    this.#request = request;
    const signal = AbortSignal.any([request.signal, AbortSignal.timeout(timeoutMillis)]);

    const failures = await Promise.all([this.#fetchJob(signal), this.#fetchTable(this.#table, signal)]);
    if (request.signal.aborted) return;
    this.failure = failures[0] ?? failures[1];
    const pause = this.#isIdle() && !this.job?.renewing ? idlePauseMillis : pauseMillis;
    this.#overdueAge = (this.job?.usualAgeMillis ?? 0) + pause + graceMillis;
    this.#timer = setTimeout(() => this.#refresh(), pause);
    this.#onChange();
  }

  /** @param {AbortSignal} signal */
  async #fetchJob(signal) {
    /** @type {Job | Failure} */
    const job = await get("job", signal);
    if (job instanceof Failure) return job;
    keepEarlierSteps(job.rates, this.job?.rates ?? {});
    this.job = job;
    this.#jobTime = Date.now() - job.ageMillis;
    this.#clockOffset = Date.parse(job.now) - Date.now();
    return null;
  }

  /** @param {string} table @param {AbortSignal} signal */
  async #fetchTable(table, signal) {
    if (table === "") return null;
    /** @type {TableDetails | Failure} */
    const details = await get(tablePath(table), signal);
    const badRequest = 400;
    if (details instanceof Failure && details.status !== badRequest) return details;
    this.#tables.delete(table);
    this.#tables.set(table, { details, time: Date.now() });
    const [oldest] = this.#tables.keys();
    if (this.#tables.size > keptTables) this.#tables.delete(oldest);
    return null;
  }
}
