// The tab of a table's audit, which runs only when its button is pressed.
/** @import { Audit, AuditRange } from "./data.js" */
/** @import { Reading } from "./reading.js" */
/** @import { TablePage } from "./table.js" */
import { commandOn } from "./advice.js";
import { h } from "./dom.js";
import { count, counted } from "./format.js";
import { copyable, fact, section } from "./parts.js";
import { readingBar, readingOf } from "./reading.js";

/** @param {TablePage} page */
export function auditTab(page) {
  /** @type {Reading<Audit>} */
  const reading = readingOf(page, "/audit");
  return section("Audit",
    h("p", "An audit compares the table's commits with the messages that its streams still hold. It changes nothing."),
    readingBar(page, reading, "Run the audit"),
    reading.value && report(reading.value),
    h("p.quiet", "The same as a command, which has no time limit:"),
    copyable(commandOn("audit", page.details.table), "the command"),
  );
}

/** @param {Audit} audit */
function report(audit) {
  return [
    outcome(audit),
    audit.differences.map((range) => h("p.box.bad", `Missing: ${count(range.missing ?? 0)} of ${where(range)}; ${range.reason}`)),
    audit.unjudged.map((range) => h("p.box.warn", `Not judged: ${where(range)}; ${range.reason}`)),
    h("dl.facts",
      fact("Messages compared", count(audit.messages)),
      fact("Missing", count(audit.missing)),
      audit.filtered > 0 && fact("Events filtered", count(audit.filtered)),
      audit.duplicates > 0 && fact("Duplicates dropped", count(audit.duplicates)),
      audit.routed > 0 && fact("Events routed", count(audit.routed)),
    ),
  ];
}

/** @param {Audit} audit */
function outcome({ messages, missing, unjudged }) {
  if (missing > 0) return h("p.box.bad", `The table lacks ${counted(missing, "message")}.`);
  if (unjudged.length > 0) return h("p.box.warn", `None was found missing, but ${counted(unjudged.length, "range")} could not be judged.`);
  if (messages === 0) return h("p.box.note", "The streams no longer hold any of the table's messages, so there is nothing to compare.");
  return h("p.box.ok", "No message is missing.");
}

/** @param {AuditRange} range */
function where({ stream, messages, firstSequence, lastSequence }) {
  return messages === 0 ? stream : `${counted(messages, "message")} in ${stream}, sequences ${firstSequence} to ${lastSequence}`;
}
