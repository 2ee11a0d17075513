// The tab of a table's rejects: a page of them, or one alone.
/** @import { Body, Reject, Rejects } from "./data.js" */
/** @import { Reading } from "./reading.js" */
/** @import { TablePage } from "./table.js" */
import { button, h, keyed, link, set } from "./dom.js";
import { ago, counted, size, utc } from "./format.js";
import { copyable, fact, section } from "./parts.js";
import { readingBar, readingOf } from "./reading.js";
import { addressOf } from "./route.js";

/** @param {TablePage} page */
export const rejectsTab = (page) => (page.visit.route.position ? oneReject(page) : pageOfRejects(page));

/** @param {TablePage} page */
function pageOfRejects(page) {
  const { table } = page.details;
  const { before } = page.visit.route;
  /** @type {Reading<Rejects>} */
  const reading = readingOf(page, `/rejects?before=${encodeURIComponent(before)}`);
  reading.readOnce();
  const found = reading.value;
  return section(before ? "Older rejects" : "Latest rejects",
    readingBar(page, reading, "Read again"),
    found?.rejects.map((reject) => listed(page, reject)),
    found && h("p.quiet", endOfPage(found, before)),
    h("div.bar.pages",
      before && link(addressOf({ table, tab: "rejects" }), "← Newest"),
      found?.older && link(addressOf({ table, tab: "rejects", before: found.older }), "Older →"),
    ),
    Boolean(found?.rejects.length) && remedy(page),
  );
}

/** @param {Rejects} found @param {string} before */
function endOfPage({ rejects, older, expired }, before) {
  if (expired) return "Older rejects have expired, as lakemill.rejects.keep says.";
  if (older) return rejects.length === 0 && "These commits have no reject, but older ones may.";
  return before || rejects.length > 0 ? "There is no older reject." : "The table has no reject.";
}

/** A mirror takes rows only from PostgreSQL, and refuses a replay. @param {TablePage} page */
function remedy({ details, status }) {
  const command = status?.postgres ? "resync" : "rejects replay";
  return [h("p.quiet", "After mending the cause:"), copyable(`lakemill ${command} ${details.table}`, "the command")];
}

/** @param {TablePage} page @param {Reject} reject */
function listed({ details, now }, reject) {
  const address = addressOf({ table: details.table, tab: "rejects", position: reject.position });
  return keyed(reject.position, h("article.reject",
    h("div.bar", link(address, `Message ${reject.sequence}`), h("span.quiet", ago(reject.time, now))),
    h("p", reject.reason),
    body(reject.body, link(address, "Show the whole")),
  ));
}

/** @param {TablePage} page */
function oneReject(page) {
  /** @type {Reading<Reject>} */
  const reading = readingOf(page, `/rejects/${encodeURIComponent(page.visit.route.position)}`);
  reading.readOnce();
  const reject = reading.value;
  if (!reject) {
    return section("Reject", reading.failure ? h("p.box.bad", reading.failure.message) : h("p.quiet", "Reading…"));
  }
  const headers = Object.entries(reject.headers ?? {}).flatMap(([name, values]) => values.map((value) => `${name}: ${value}`));
  return section("Reject",
    h("p.box.warn", reject.reason),
    h("dl.facts.plain",
      fact("Stream", reject.stream),
      fact("Message", reject.sequence),
      fact("Subject", reject.subject),
      fact("Stored", utc(reject.time)),
    ),
    headers.length > 0 && [h("h3", "Headers"), copyable(headers.join("\n"), "the headers")],
    h("div.bar.spread", h("h3", "Body"), reject.stored && button("Download as stored", () => download(page.details.table, reject))),
    body(reject.body, "The download has all."),
  );
}

/** @param {Body} shown @param {Node | string} rest how to see what is cut off */
function body(shown, rest) {
  if (shown.storedBytes === 0) return h("p.quiet", "No body is stored.");
  const remarks = [
    shown.unpackedFrom && `Unpacked from ${size(shown.storedBytes)} of ${shown.unpackedFrom}.`,
    shown.unpackError && `Unpacking failed: ${shown.unpackError}.`,
    shown.notation === "escaped" && "Bytes that are no printable UTF-8 are shown as \\xNN, and a backslash is doubled.",
    shown.notation === "hex" && "Binary, shown in hex.",
  ].filter(Boolean);
  return h(`div.body.${shown.notation}`,
    copyable(shown.text, "the body as it is shown"),
    shown.cut && h("p", h("span.pill.warn", "cut"), ` after ${counted(shown.shownBytes, "byte")}. `, rest),
    remarks.length > 0 && h("p.quiet", remarks.join(" ")),
  );
}

/** @param {string} table @param {Reject} reject */
function download(table, reject) {
  const bytes = Uint8Array.from(atob(reject.stored ?? ""), (character) => character.charCodeAt(0));
  const url = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  const anchor = /** @type {HTMLAnchorElement} */ (link(url));
  set(anchor, { download: `${table}-reject-${reject.position}.bin` }).click();
  const timeToStartMillis = 60_000;
  setTimeout(() => URL.revokeObjectURL(url), timeToStartMillis);
}
