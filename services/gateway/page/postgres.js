// Shows a PostgreSQL source, and how far a mirror has come.
/** @import { Mirror, Source } from "./data.js" */
import { problem } from "./advice.js";
import { h, keyed, set } from "./dom.js";
import { count, counted, size } from "./format.js";

/** The tables that a source cannot mirror. @param {Source} source */
export const leftOut = (source) => (source.tables ?? []).filter((table) => table.phase === "left out");

/** @param {Source} source @param {string[]} [commands] those that its hints advise */
export function sourceSection(source, commands) {
  const facts = [`Slot ${source.slot}`];
  facts.push(source.heldBytes === undefined ? "the log that it holds back is not known" : `${size(source.heldBytes)} of log held back`);
  if (source.unreadBytes !== undefined) facts.push(`${size(source.unreadBytes)} unread`);
  if (source.spares > 0) facts.push(counted(source.spares, "spare"));

  return keyed(`${source.database} ${source.slot}`, h("section",
    h("h2", `PostgreSQL ${source.database}`),
    h("p", facts.join(", ")),
    source.problem && problem("bad", `Its mirrors stand still: ${source.problem.text}`, source.problem.hint, commands),
    source.warnings?.map(({ text, hint }) => problem("warn", text, hint, commands)),
    leftOut(source).map((table) =>
      table.warnings?.map(({ text, hint }) => problem("warn", `${table.source} is left out: ${text}`, hint, commands))),
  ));
}

/** A bar for a mirror that is being loaded. It has no length if PostgreSQL's estimate is of no use. @param {Mirror} [mirror] */
export function loadBar(mirror) {
  if (mirror?.phase !== "loading") return null;
  const { copiedRows = 0, expectedRows = 0 } = mirror;
  const bar = set(h("progress"), { "aria-label": `${count(copiedRows)} rows are read` });
  return expectedRows > copiedRows ? set(bar, { value: copiedRows, max: expectedRows }) : bar;
}

/** @param {Mirror} mirror @param {Source[]} sources */
export function mirrorState(mirror, sources) {
  const source = sources.find((each) => each.tables?.some((table) => table.table === mirror.table && table.source === mirror.source));
  if (source?.problem) return "stands still";
  if (mirror.phase !== "following" || source?.unreadBytes === undefined) return mirror.phase;
  return `following, ${size(source.unreadBytes)} of log unread`;
}
