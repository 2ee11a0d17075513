// The tab of a table's latest rows.
/** @import { Cell, Rows } from "./data.js" */
/** @import { Reading } from "./reading.js" */
/** @import { TablePage } from "./table.js" */
import { commandOn } from "./advice.js";
import { h, keyed, set } from "./dom.js";
import { copyable, section } from "./parts.js";
import { readingBar, readingOf } from "./reading.js";

/** A value of more characters is folded. */
const unfoldedLength = 72;

/** @param {TablePage} page */
export function rowsTab(page) {
  /** @type {Reading<Rows>} */
  const reading = readingOf(page, "/rows");
  reading.readOnce();
  return section("Latest rows",
    readingBar(page, reading, "Read again"),
    reading.value && rowsTable(reading.value),
    h("p.quiet", "For every row, with whole values:"),
    copyable(commandOn("scan", page.details.table, "--json"), "the command"),
  );
}

/** @param {Rows} found */
function rowsTable({ commit, columns, rows, fromStart }) {
  if (rows.length === 0) return h("p", "The table's newest files hold no live row.");
  const head = h("thead", h("tr", columns.map((name) => h("th", name))));
  const body = h("tbody", rows.map((cells, row) => h("tr", cells.map((cell, column) => h("td", value(cell, `${row} ${column}`))))));
  return [
    set(h("div.scroll", keyed(`${commit}`, h("table.rows", head, body))), { tabindex: 0, role: "region", "aria-label": "Rows" }),
    fromStart && h("p.box.note", "A file was too large to read to its end, so its first rows stand in for its last."),
  ];
}

/** A long value is folded, so that each row takes one line. @param {Cell | null} cell @param {string} key */
function value(cell, key) {
  if (cell === null) return h("i.quiet", "null");
  const start = [...cell.text.split("\n")[0]].slice(0, unfoldedLength).join("");
  if (start === cell.text) return cell.text;
  const cutMark = cell.cut && h("span.pill.warn", "cut");
  return keyed(key, h("details", h("summary", `${start}…`), h("div.value", cell.text, cutMark)));
}
