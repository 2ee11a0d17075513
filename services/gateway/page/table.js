// The view of one table.
import { ago, chart, count, counted, h, lastCommit, notes, size, table, tones } from "./parts.js";

/** @param {any} commit */
function what(commit) {
  const files = commit.operation === "replace"
    ? `${counted(commit.removedFiles, "file")} rewritten as ${count(commit.addedFiles)}`
    : `${counted(commit.addedRows, "row")} in ${counted(commit.addedFiles, "file")}`;
  return [files, commit.rejected && `${count(commit.rejected)} rejected`, commit.rescued && `${count(commit.rescued)} rescued`].filter(Boolean).join(", ");
}

/** @param {any} d the table's description */
function contents(d) {
  const formats = Object.entries(d.formats).map(([format, { files, bytes }]) =>
    h("tr", h("td", format), h("td.number", count(files)), h("td.number", size(bytes)), h("td.number", size(bytes / files))));
  const columns = (d.columns ?? []).map((/** @type {any} */ c) => h("tr", h("td", h("code", c.name), " ", d.key?.includes(c.name) && h("span.pill", "key")),
    h("td", h("code", c.type), c.required && ", required"), h("td.quiet", c.doc)));
  return h("div.halves", h("section", h("h2", "Columns"), table(["Name", "Type", ""], columns)),
    h("section", h("h2", "Files"), table(["Format", "Files#", "Size#", "Mean size#"], formats),
      d.deleteFiles > 0 && h("p", `And ${counted(d.deleteFiles, "delete file")}.`),
      d.partitionBy.length > 0 && h("p", `${counted(d.partitions, "partition")}, by `, h("code", d.partitionBy.join(", ")), "."),
      h("p.quiet", h("code", d.metadataLocation))));
}

/** @param {any[]} lines */
function settings(lines) {
  const headings = ["Key", "Value", "Origin", "Why"];
  const row = (/** @type {any} */ line) => h("tr", h("td", h("code", line.key)), h("td", h("code", line.value)),
    h("td.short", h(line.origin === "adjusted" ? "span.pill.warn" : "span.pill", line.origin)),
    h("td.quiet", line.reason, line.replaced ? `; replaces ${line.replaced}` : ""));
  const own = lines.filter((line) => line.origin !== "default");
  return h("section", h("h2", "Settings"), own.length ? table(headings, own.map(row)) : h("p.quiet", "Every key has its default."),
    h("details", h("summary", "The defaults"), table(headings, lines.filter((line) => line.origin === "default").map(row))));
}

/** @param {string} name @param {any} job @param {any} view */
export function tableView(name, job, view) {
  const t = job.tables.find((/** @type {any} */ each) => each.table === name);
  const fact = (/** @type {string} */ term, /** @type {string} */ value) => h("div", h("dt", term), h("dd", value));
  return [
    h(`section.${t ? tones[t.state] : "warn"}`, h("h1", name, " ", t && h(`span.pill.${tones[t.state]}`, t.state)),
      job.halted && h("p.bad", `The job is halted, because ${job.reason}.`),
      !view.description && !view.problems && h("p", "This table has no commit yet."),
      (view.problems ?? []).map((/** @type {string} */ problem) => h("p.bad", problem)),
      t && [notes(t), h("dl.facts", fact("Rows", count(t.rows)), fact("Lag", count(t.lag)), fact("Rejects", count(t.rejects)), fact("Last commit", lastCommit(t))),
        chart(job.rates[name], true)]),
    view.description && contents(view.description),
    view.commits && h("section", h("h2", "Latest commits"), table(["Number", "When", "Operation", "By", "What", "Tags"], view.commits.map((/** @type {any} */ c) =>
      h("tr", [count(c.sequenceNumber), ago(c.committedAt), c.operation, c.origin, what(c)].map((text) => h("td.short", text)),
        h("td", Object.entries(c.commitInfo.tags).map(([key, value]) => h("div", h("code", `${key}=${value}`)))))))),
    view.rejects && h("section", h("h2", "Latest rejects"), table(["Message", "When", "Reason", "Body"], view.rejects.map((/** @type {any} */ r) =>
      h("tr", h("td.short", String(r.sequence)), h("td.short", ago(r.time)), h("td", r.reason), h("td", h("code", r.body))))),
      h("p.quiet", "After mending the cause: ", h("code", `lakemill rejects replay ${name}`))),
    view.settings && settings(view.settings),
    view.recipes && h("section", h("h2", "Query it"), h("pre", `lakemill scan ${name} --limit 10`), view.recipes.map((/** @type {any} */ r) =>
      h("details", h("summary", r.engine), r.warnings.map((/** @type {string} */ warning) => h("p.warn", warning)), h("pre", r.text)))),
  ];
}
