// What the page makes of a table's entry in `lakemill status`.
/** @import { Job, TableStatus } from "./data.js" */
import { notice, problem } from "./advice.js";
import { h } from "./dom.js";
import { ago } from "./format.js";

/** @typedef {"ok" | "note" | "warn" | "bad"} Tone */

/**
 * The states, worst first. The phrase follows "1 table" or "2 tables" in the banner.
 * @type {{name: string, tone: Tone, phrase: string}[]}
 */
const states = [
  { name: "failed", tone: "bad", phrase: "failed" },
  { name: "retrying", tone: "warn", phrase: "being retried" },
  { name: "unknown", tone: "warn", phrase: "in an unknown state" },
  { name: "differs", tone: "warn", phrase: "that may differ from PostgreSQL" },
  { name: "rejecting", tone: "warn", phrase: "rejecting every event" },
  { name: "detached", tone: "warn", phrase: "detached from a stream with unread messages" },
  { name: "loading", tone: "note", phrase: "being loaded from PostgreSQL" },
  { name: "paused", tone: "note", phrase: "paused" },
  { name: "ok", tone: "ok", phrase: "" },
];

/** A state that a newer gateway has added counts as a warning. @param {string} name @returns {typeof states[0]} */
export const stateOf = (name) => states.find((state) => state.name === name) ?? { name, tone: "warn", phrase: name };

/** Whether there is more to say of a table than its state. @param {TableStatus} table */
const hasNotes = (table) => Boolean(table.error || table.upkeep || table.notices?.length || table.lag === null);

/** For sorting the tables that need attention first. @param {TableStatus} a @param {TableStatus} b */
export function worseFirst(a, b) {
  /** @param {TableStatus} table */
  const rank = (table) => states.findIndex((state) => state.name === table.state);
  return rank(a) - rank(b) || Number(hasNotes(b)) - Number(hasNotes(a));
}

/** @param {TableStatus} table @returns {Tone} */
export const toneOf = (table) => (table.state === "ok" && hasNotes(table) ? "warn" : stateOf(table.state).tone);

/** @param {string} name @param {boolean} isCurrent false if the data is old */
export const statePill = (name, isCurrent) => (isCurrent ? h(`span.pill.${stateOf(name).tone}`, name) : h("span.pill", `was ${name}`));

/** @param {TableStatus} table @param {number} now */
export function lastCommit(table, now) {
  if (table.lastCommit) return ago(table.lastCommit, now);
  return table.rows === null ? "?" : "never";
}

/** What is wrong with a table, and what to do. @param {TableStatus} table @param {Job} job */
export function notesOn(table, job) {
  const commands = job.commands[table.table];
  const tone = stateOf(table.state).tone;
  const notes = [];
  if (table.error) notes.push(problem(tone, table.error, table.hint, commands));
  if (table.upkeep) notes.push(notice("warn", `Upkeep, which does not count against the table: ${table.upkeep}`, commands));
  for (const text of table.notices ?? []) notes.push(notice(tone === "note" ? "note" : "warn", text, commands));
  return notes;
}
