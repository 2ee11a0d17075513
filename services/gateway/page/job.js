// The view of the whole job.
import { ago, chart, count, counted, h, latest, notes, set, table, tones } from "./parts.js";

/** So many tables are shown, those in trouble first. */
const mostTables = 300;

/** @param {any} job */
function banner(job) {
  const troubled = job.tables.filter((/** @type {any} */ t) => t.state !== "ok" && t.state !== "paused");
  const failed = troubled.filter((/** @type {any} */ t) => t.state === "failed").length;
  const paused = job.tables.filter((/** @type {any} */ t) => t.state === "paused").length;
  let [tone, title, why] = ["ok", "The job is running", job.tables.length ? "Every table is in order." : "It waits for its first event."];
  if (job.halted) {
    [tone, title, why] = ["bad", "The job is halted", `Because ${job.reason}. Mend that, and run lakemill resume.`];
  } else if (job.missing.length) {
    [tone, title, why] = ["warn", "Services are missing", `Start ${job.missing.join(", ")}. Events wait on the stream meanwhile.`];
  } else if (troubled.length) {
    [tone, why] = ["warn", `${counted(failed || troubled.length, "table")} ${failed ? "failed" : "being retried"}. The others go on, and no event is lost.`];
  } else if (job.warnings.length) {
    [tone, why] = ["warn", "No table has failed, but something needs attention."];
  } else if (paused) {
    why = `${counted(paused, "table")} paused. No table has failed.`;
  }
  return h(`section.${tone}`, h("h1", title), h("p", why),
    h("div.pills", Object.entries(job.services).map(([name, replicas]) => h(replicas ? "span.pill" : "span.pill.bad", `${name} ×${replicas}`))),
    job.warnings.map((/** @type {string} */ warning) => h("p.warn", warning)),
    Object.entries(job.unclaimed).map(([subject, messages]) => h("p.warn", `No table takes ${counted(Number(messages), "message")} on ${subject}.`)));
}

/** @param {any} job */
function firstSteps(job) {
  const token = job.token ? ` -H "Authorization: Bearer $LAKEMILL_HTTP_TOKEN"` : "";
  return h("section", h("h2", "No tables yet"), h("p", "The first event creates its table. Send one in any of these ways:"), h("pre", [
    `curl${token} -d '{"id": 1}' ${job.url}/ingest/web.clicks`,
    `echo '{"id": 1}' | lakemill publish web.clicks`,
    `nats pub lakemill.ingest.web.clicks '{"id": 1}'`,
  ].join("\n")));
}

/** @param {any} job */
export function jobView(job) {
  const calm = (/** @type {any} */ t) => ["failed", "retrying", "paused", "ok"].indexOf(t.state);
  const rows = job.tables.toSorted((/** @type {any} */ a, /** @type {any} */ b) => calm(a) - calm(b)).slice(0, mostTables).map((/** @type {any} */ t) => [
    h("tr", h("td", set(h("a", t.table), { href: `#${t.table}` })), h("td.short", h(`span.pill.${tones[t.state]}`, t.state)),
      [t.lag, t.rows, t.rejects].map((n) => h("td.number", count(n))), h("td.number", ago(t.lastCommit)),
      h("td.number", count(latest(job.rates[t.table]) ?? 0)), h("td", chart(job.rates[t.table]))),
    notes(t).flat().some(Boolean) && h("tr.note", set(h("td", notes(t)), { colspan: 8 })),
  ]);
  return [banner(job), rows.length === 0 ? firstSteps(job) : h("section.tables", h("h2", counted(job.tables.length, "table")),
    table(["Table", "State", "Lag#", "Rows#", "Rejects#", "Last commit#", "Events/s#", "Last 5 minutes"], rows),
    job.tables.length > mostTables && h("p.quiet", `Only ${mostTables} are shown. lakemill status lists all, and #namespace.table in the address opens any.`))];
}
