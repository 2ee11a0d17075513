// The tab of a table's latest rows.
/** @import { Cell, Rows } from "./data.js" */
/** @import { Reading } from "./reading.js" */
/** @import { TablePage } from "./table.js" */
import { h, set } from "./dom.js";
import { copyable, section } from "./parts.js";
import { readingBar, readingOf } from "./reading.js";

/** @param {TablePage} page */
export function rowsTab(page) {
  /** @type {Reading<Rows>} */
  const reading = readingOf(page, "/rows");
  reading.readOnce();
  return section("Latest rows",
    readingBar(page, reading, "Read again"),
    reading.value && rowsTable(reading.value),
    h("p.quiet", "For every row, with whole values:"),
    copyable(`lakemill scan ${page.details.table} --json`, "the command"),
  );
}

/** @param {Rows} found */
function rowsTable({ columns, rows, fromStart }) {
  if (rows.length === 0) return h("p", "The table's newest files hold no live row.");
  const head = h("thead", h("tr", columns.map((name) => h("th", name))));
  const body = h("tbody", rows.map((cells) => h("tr", cells.map((cell) => h("td", value(cell))))));
  return [
    set(h("div.scroll", h("table.rows", head, body)), { tabindex: 0, role: "region", "aria-label": "Rows" }),
    fromStart && h("p.box.note", "A file was too large to read to its end, so its first rows stand in for its last."),
  ];
}

/** @param {Cell | null} cell */
function value(cell) {
  if (cell === null) return h("i.quiet", "null");
  return h("div.value", cell.text, cell.cut && h("span.pill.warn", "cut"));
}
