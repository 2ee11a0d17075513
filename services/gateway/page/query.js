// The tab that says how to query a table.
/** @import { Snippet } from "./data.js" */
/** @import { TablePage } from "./table.js" */
import { commandOn, notice } from "./advice.js";
import { h, keyed } from "./dom.js";
import { copyable, section } from "./parts.js";

/** @param {TablePage} page */
export function queryTab({ details }) {
  const scan = commandOn("scan", details.table, "--limit", "10");
  return section("Query it", copyable(scan, "the command"), details.snippets?.map(folded));
}

/** @param {Snippet} snippet */
function folded({ engine, text, warnings }) {
  return keyed(engine, h("details",
    h("summary", engine),
    warnings.map((warning) => notice("warn", warning)),
    copyable(text, `the text for ${engine}`),
  ));
}
