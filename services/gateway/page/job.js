// The view of the whole job.
/** @import { Job, TableStatus } from "./data.js" */
/** @import { Page } from "./main.js" */
/** @import { Column } from "./parts.js" */
import { notice } from "./advice.js";
import { banner } from "./banner.js";
import { chart, latestRate } from "./chart.js";
import { button, h, keyed, link } from "./dom.js";
import { count, counted } from "./format.js";
import { breakable, copyable, filterBox, grid, matches, section } from "./parts.js";
import { loadBar, sourceSection } from "./postgres.js";
import { addressOf } from "./route.js";
import { lastCommit, notesOn, statePill, worseFirst } from "./states.js";
import { verdictOn } from "./verdict.js";

/** So many tables are shown at first, and so many more each time that the user asks. */
const tablesAtATime = 200;

/** @param {Page} page */
export function jobView(page) {
  const { job, doubt } = page;
  return [
    doubt ? banner(doubt) : banner(verdictOn(job), servicePills(job), warnings(job)),
    job.postgres?.map((source) => sourceSection(source, job.postgresCommands)),
    job.tables.length > 0 ? tableList(page) : firstSteps(job),
  ];
}

/** @param {Job} job */
function servicePills(job) {
  if (!job.busAnswers) return null;
  const services = Object.entries(job.services);
  return h("div.pills", services.map(([name, replicas]) => h(replicas ? "span.pill" : "span.pill.bad", `${name} ×${replicas}`)));
}

/** @param {Job} job */
function warnings(job) {
  const unclaimed = Object.entries(job.unclaimed).map(([subject, n]) => `No table takes ${counted(n, "message")} on ${subject}.`);
  return [...job.warnings, ...unclaimed].map((text) => notice("warn", text));
}

/** @param {Job} job */
function firstSteps(job) {
  const token = job.token ? ` -H "Authorization: Bearer $LAKEMILL_HTTP_TOKEN"` : "";
  const commands = [
    `curl${token} -d '{"id": 1}' ${job.url}/ingest/web.clicks`,
    `echo '{"id": 1}' | lakemill publish web.clicks`,
    `nats pub lakemill.ingest.web.clicks '{"id": 1}'`,
  ];
  // A warning may be that the tables could not be listed.
  return section(job.warnings.length > 0 ? "No table is known" : "No tables yet",
    h("p", "The first event creates its table. Send one in any of these ways:"),
    commands.map((command) => copyable(command, command)),
  );
}

/** @param {Page} page */
function tableList(page) {
  const { job, visit, draw } = page;
  const { filter } = visit.route;
  const matching = job.tables.filter((table) => matches(`${table.table} ${table.state}`, filter)).sort(worseFirst);
  const shown = matching.slice(0, tablesAtATime * (1 + visit.timesExtended));
  const all = counted(job.tables.length, "table");

  const box = filterBox("Filter by name or state", filter, (value) => {
    visit.setFilter(value);
    draw();
  });
  const showMore = button("Show more", () => {
    visit.timesExtended++;
    draw();
  });
  /** @param {TableStatus} table */
  const notes = (table) => [...notesOn(table, job), loadBar(table.postgres)].filter(Boolean);
  return keyed("tables", h("section.tables",
    h("div.bar.spread", h("h2", filter ? `${count(matching.length)} of ${all}` : all), box),
    shown.length > 0 ? grid(columns(page), shown, (table) => table.table, notes) : h("p.quiet", "No table matches the filter."),
    shown.length < matching.length && h("div.bar", showMore, h("span.quiet", `${count(shown.length)} are shown, those in trouble first.`)),
  ));
}

/** @param {Page} page @returns {Column<TableStatus>[]} */
function columns({ job, doubt, now }) {
  return [
    { heading: "Table", style: "lead", cell: ({ table }) => link(addressOf({ table }), breakable(table)) },
    { heading: "State", style: "short.state", cell: ({ state }) => statePill(state, !doubt) },
    { heading: "Lag", style: "number.labelled", cell: ({ lag }) => count(lag) },
    { heading: "Rows", style: "number.labelled", cell: ({ rows }) => count(rows) },
    { heading: "Rejects", style: "number.labelled", cell: rejectsCell },
    { heading: "Last commit", style: "number.labelled", cell: (table) => lastCommit(table, now) },
    { heading: "Events/s", style: "number.labelled", cell: ({ table }) => count(latestRate(job.rates[table])) },
    { heading: "Last 5 minutes", style: "spark", cell: ({ table }) => chart(job.rates[table]) },
  ];
}

/** @param {TableStatus} table */
const rejectsCell = ({ table, rejects }) => (rejects ? link(addressOf({ table, tab: "rejects" }), count(rejects)) : count(rejects));
