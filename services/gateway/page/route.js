// The page's addresses:
//
//   #/?filter=WORDS                  the job
//   #TABLE                           a table's overview
//   #TABLE/TAB?filter=WORDS          another of its tabs
//   #TABLE/rejects?before=POSITION   older rejects
//   #TABLE/rejects/POSITION          one reject

/** @typedef {{table: string, tab: string, position: string, before: string, filter: string}} Route Each is "" if not given. */

/** @param {string} hash @returns {Route} */
export function parseRoute(hash) {
  const [path, query] = hash.replace(/^#/, "").split("?");
  const [table = "", tab = "", position = ""] = path.split("/").map(unescaped);
  const parameters = new URLSearchParams(query);
  return { table, tab, position, before: parameters.get("before") ?? "", filter: parameters.get("filter") ?? "" };
}

/** @param {Partial<Route>} route */
export function addressOf({ table = "", tab = "", position = "", before = "", filter = "" }) {
  const path = [table, tab, position].filter(Boolean).map(encodeURIComponent).join("/");
  const query = new URLSearchParams(Object.entries({ before, filter }).filter(([, value]) => value !== "")).toString();
  // A bare # would scroll to the top before the place that is left has been noted.
  return `#${path || "/"}${query && "?"}${query}`;
}

/** A stray percent sign stays as it is. @param {string} text */
function unescaped(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
