// A table's first tab: its rate, columns, files and latest commits.
/** @import { Commit, Description } from "./data.js" */
/** @import { TablePage } from "./table.js" */
import { chartWithAxis } from "./chart.js";
import { copyButton } from "./copy.js";
import { h } from "./dom.js";
import { ago, count, counted, size } from "./format.js";
import { breakable, copyable, grid, section } from "./parts.js";

/** @param {TablePage} page */
export function overviewTab({ details, job, now }) {
  const { description, commits } = details;
  const rate = job.rates[details.table];
  return [
    rate?.values && section("Committed events", chartWithAxis(rate)),
    description && h("div.halves", columnsSection(description), filesSection(description)),
    commits && commitsSection(commits, now),
  ];
}

/** @param {Description} description */
function columnsSection({ columns, key }) {
  const list = grid([
    { heading: "Name", style: "lead", cell: ({ name }) => [h("code", breakable(name)), key?.includes(name) && h("span.pill", "key")] },
    { heading: "Type", cell: ({ type, required }) => [h("code", type), required && ", required"] },
    { heading: "", style: "quiet.wide", cell: ({ doc }) => doc },
  ], columns ?? [], ({ name }) => name);
  return section("Columns", h("div.bounded", list));
}

/** @param {Description} description */
function filesSection({ formats, deleteFiles, partitionBy, partitions, metadataLocation }) {
  const byFormat = Object.entries(formats).map(([format, totals]) => ({ format, ...totals }));
  const list = grid([
    { heading: "Format", style: "labelled", cell: ({ format }) => format },
    { heading: "Files", style: "number.labelled", cell: ({ files }) => count(files) },
    { heading: "Size", style: "number.labelled", cell: ({ bytes }) => size(bytes) },
    { heading: "Mean size", style: "number.labelled", cell: ({ files, bytes }) => size(bytes / files) },
  ], byFormat, ({ format }) => format);
  return section("Files",
    byFormat.length > 0 ? list : h("p.quiet", "It has no data file."),
    deleteFiles > 0 && h("p", `And ${counted(deleteFiles, "delete file")}.`),
    partitionBy.length > 0 && h("p", `${counted(partitions, "partition")}, by `, h("code", partitionBy.join(", ")), "."),
    copyable(metadataLocation, "the metadata's location"),
  );
}

/** @param {Commit[]} commits @param {number} now */
function commitsSection(commits, now) {
  return section("Latest commits", grid([
    { heading: "Number", style: "short.labelled", cell: (commit) => count(commit.sequenceNumber) },
    { heading: "When", style: "short.labelled", cell: (commit) => ago(commit.committedAt, now) },
    { heading: "Operation", style: "short.labelled", cell: (commit) => commit.operation },
    { heading: "By", style: "short.labelled", cell: (commit) => commit.origin },
    { heading: "What", style: "wide", cell: (commit) => [whatItDid(commit), tags(commit)] },
    { heading: "Snapshot", style: "short.wide", cell: snapshotCell },
  ], commits, (commit) => commit.snapshotId));
}

/** @param {Commit} commit */
const snapshotCell = ({ snapshotId }) => [h("code", snapshotId), copyButton(snapshotId, "the snapshot's id")];

/** @param {Commit} commit */
function whatItDid(commit) {
  const { operation, addedRows, addedFiles, removedFiles, removedRows, rejected, rescued, filtered, duplicates, routed } = commit;
  let files = `${counted(addedRows, "row")} in ${counted(addedFiles, "file")}`;
  const isRewrite = operation === "replace" || (!addedRows && addedFiles && removedFiles);
  if (isRewrite) files = `${counted(removedFiles, "file")} rewritten as ${count(addedFiles)}`;
  if (commit.stagedRows) files = `${counted(commit.stagedRows, "row")} staged for the end of a load`;
  const others = Object.entries({ removed: removedRows, rejected, rescued, filtered, "dropped as duplicates": duplicates, routed });
  return [files, ...others.flatMap(([word, n]) => (n ? [`${count(n)} ${word}`] : []))].join(", ");
}

/** @param {Commit} commit */
function tags(commit) {
  return Object.entries(commit.commitInfo.tags ?? {}).map(([key, value]) => h("div.quiet", h("code", breakable(`${key}=${value}`))));
}
