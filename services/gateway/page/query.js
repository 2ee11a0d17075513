// The tab that says how to query a table.
/** @import { Snippet } from "./data.js" */
/** @import { TablePage } from "./table.js" */
import { notice } from "./advice.js";
import { h, keyed } from "./dom.js";
import { copyable, section } from "./parts.js";

/** @param {TablePage} page */
export function queryTab({ details }) {
  return section("Query it", copyable(`lakemill scan ${details.table} --limit 10`, "the command"), details.snippets?.map(folded));
}

/** @param {Snippet} snippet */
function folded({ engine, text, warnings }) {
  return keyed(engine, h("details",
    h("summary", engine),
    warnings.map((warning) => notice("warn", warning)),
    copyable(text, `the text for ${engine}`),
  ));
}
