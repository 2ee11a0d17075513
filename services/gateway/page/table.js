// The view of one table: its state, and below that one of its tabs.
/** @import { TableDetails, TableStatus, View } from "./data.js" */
/** @import { Child } from "./dom.js" */
/** @import { Page } from "./main.js" */
import { notice } from "./advice.js";
import { Failure } from "./api.js";
import { auditTab } from "./audit.js";
import { banner } from "./banner.js";
import { copyButton } from "./copy.js";
import { h, keyed, link, set } from "./dom.js";
import { ago, count, span, utc } from "./format.js";
import { overviewTab } from "./overview.js";
import { breakable, fact } from "./parts.js";
import { loadBar, mirrorState } from "./postgres.js";
import { queryTab } from "./query.js";
import { rejectsTab } from "./rejects.js";
import { addressOf } from "./route.js";
import { rowsTab } from "./rows.js";
import { settingsTab } from "./settings.js";
import { lastCommit, notesOn, statePill, toneOf } from "./states.js";
import { standstill } from "./verdict.js";

/** @typedef {Page & {details: TableDetails, status: TableStatus | undefined}} TablePage The report may lack a new table. */

/** @type {{name: string, label: string, view: (page: TablePage) => Child}[]} */
const tabs = [
  { name: "", label: "Overview", view: overviewTab },
  { name: "rows", label: "Rows", view: rowsTab },
  { name: "rejects", label: "Rejects", view: rejectsTab },
  { name: "settings", label: "Settings", view: settingsTab },
  { name: "query", label: "Query", view: queryTab },
  { name: "audit", label: "Audit", view: auditTab },
];

/** @param {Page} page @param {TableDetails | Failure | undefined} details */
export function tableView(page, details) {
  const verdict = page.doubt ?? standstill(page.job);
  const jobBanner = verdict && banner(verdict);
  if (!details) return [jobBanner, !page.doubt && h("p.quiet", "Loading…")];
  if (details instanceof Failure) return [jobBanner, noSuchTable(page.visit.route.table, details.message)];

  const status = page.job.tables.find((each) => each.table === details.table);
  if (!status && details.exists === false) {
    return [jobBanner, noSuchTable(details.table, "It was never made, or it was dropped. The first event for a table creates it.")];
  }
  const tablePage = { ...page, details, status };
  const tab = tabs.find((each) => each.name === page.visit.route.tab) ?? tabs[0];
  return [jobBanner, summary(tablePage), tabLinks(details.table, tab.name), content(tablePage, tab)];
}

/** @param {string} name @param {string} why */
function noSuchTable(name, why) {
  return h("section.banner.warn", h("h1", "There is no table ", breakable(name)), h("p", why), h("p", link(addressOf({}), "All tables")));
}

/** @param {TablePage} page @param {typeof tabs[0]} tab */
function content(page, tab) {
  const { exists } = page.details;
  if (exists || tab.view === settingsTab) return tab.view(page);
  return h("section", h("p.quiet", exists === null ? "The table cannot be read." : "This table has no commit yet."));
}

/** @param {string} table @param {string} current */
function tabLinks(table, current) {
  const links = tabs.map(({ name, label }) => set(link(addressOf({ table, tab: name }), label), { "aria-current": `${name === current}` }));
  return h("nav.tabs", links);
}

/** @param {TablePage} page */
function summary(page) {
  const { details, status, doubt, job } = page;
  // The job's report can be a little older than the details.
  const isUnreadable = details.exists === null;
  const state = !status || (isUnreadable && status.state === "ok") ? "unknown" : status.state;
  let tone = status ? toneOf(status) : "warn";
  if (tone === "ok" && (details.problems.length > 0 || standstill(job))) tone = "warn";
  // A table that the report could not read has the same error there.
  const problems = isUnreadable && status?.state === "unknown" && status.error ? [] : details.problems;

  return keyed("summary", h(`section.summary.${doubt ? "" : tone}`,
    h("div.bar", h("h1", breakable(details.table)), statePill(state, !doubt), copyButton(details.table, "the table's name")),
    problems.map((text) => notice("bad", text)),
    status && [notesOn(status, job), loadBar(status.postgres), facts(page, status)],
  ));
}

/** @param {TablePage} page @param {TableStatus} status */
function facts({ details, job, now }, status) {
  const view = details.description?.view;
  const through = status.completeThrough;
  return h("dl.facts",
    fact("Rows", count(status.rows)),
    fact("Lag", count(status.lag)),
    fact("Rejects", count(status.rejects)),
    fact("Last commit", lastCommit(status, now)),
    fact("Complete through", through ? [ago(through, now), h("small", utc(through))] : "?"),
    view && fact("Read-optimized view", viewState(view, now), h("small", view.name)),
    status.postgres && fact("Mirror", mirrorState(status.postgres, job.postgres ?? []), h("small", `of ${status.postgres.source}`)),
  );
}

/** @param {View} view @param {number} now */
function viewState(view, now) {
  if (view.hidden) return "hidden by a table of that name";
  if (!view.behindSince) return "up to date";
  if (!view.snapshotId) return "empty until the first conversion";
  return `${span(now - Date.parse(view.behindSince))} behind`;
}
