// The view of the whole job.
import { chart, count, counted, h, lastCommit, latest, notes, set, size, table, tones } from "./parts.js";

/** So many tables are shown, those in trouble first. */
const mostTables = 300;

/** The tables that a PostgreSQL source cannot mirror. @param {any} source */
const leftOut = (source) => (source.tables ?? []).filter((/** @type {any} */ t) => t.phase === "left out");

/** @param {any} job */
function banner(job) {
  const troubled = job.tables.filter((/** @type {any} */ t) => t.state === "failed" || t.state === "retrying");
  const failed = troubled.filter((/** @type {any} */ t) => t.state === "failed").length;
  const paused = job.tables.filter((/** @type {any} */ t) => t.state === "paused").length;
  const differing = job.tables.filter((/** @type {any} */ t) => t.state === "differs").length;
  const loading = job.tables.filter((/** @type {any} */ t) => t.state === "loading").length;
  const doubtful = job.tables.some((/** @type {any} */ t) => ["unknown", "rejecting", "detached"].includes(t.state));
  let [tone, title, why] = ["ok", "The job is running", job.tables.length ? "Every table is in order." : "It waits for its first event."];
  if (job.halted) {
    [tone, title, why] = ["bad", "The job is halted", `Because ${job.reason}. Mend that, and run lakemill resume.`];
  } else if (job.missing.length) {
    [tone, title, why] = ["warn", "Services are missing", `Start ${job.missing.join(", ")}. Events wait on the stream meanwhile.`];
  } else if (job.postgres?.some((/** @type {any} */ source) => source.problem)) {
    [tone, why] = ["warn", "The mirrors of a PostgreSQL database stand still."];
  } else if (troubled.length) {
    [tone, why] = ["warn", `${counted(failed || troubled.length, "table")} ${failed ? "failed" : "being retried"}. The others go on, and no event is lost.`];
  } else if (differing) {
    [tone, why] = ["warn", `${counted(differing, "mirror")} may differ from PostgreSQL.`];
  } else if (doubtful || job.warnings.length || job.postgres?.some((/** @type {any} */ source) => source.warnings || leftOut(source).length)) {
    [tone, why] = ["warn", "No table has failed, but something needs attention."];
  } else if (loading) {
    why = `${counted(loading, "table")} being loaded from PostgreSQL. No table has failed.`;
  } else if (paused) {
    why = `${counted(paused, "table")} paused. No table has failed.`;
  }
  return h(`section.${tone}`, h("h1", title), h("p", why),
    h("div.pills", Object.entries(job.services).map(([name, replicas]) => h(replicas ? "span.pill" : "span.pill.bad", `${name} ×${replicas}`))),
    job.warnings.map((/** @type {string} */ warning) => h("p.warn", warning)),
    Object.entries(job.unclaimed).map(([subject, messages]) => h("p.warn", `No table takes ${counted(Number(messages), "message")} on ${subject}.`)));
}

/** A PostgreSQL database, and what needs attention there. @param {any} source */
function postgres(source) {
  /** @param {string} tone @param {string} lead @param {{text: string, hint?: string}} problem */
  const say = (tone, lead, { text, hint }) => h(`p.${tone}`, lead, text, hint && [h("br"), h("b", "What to do: "), hint]);
  const held = source.heldBytes === undefined ? "the log that it holds back is not known" : `${size(source.heldBytes)} of log held back`;
  const facts = [`Slot ${source.slot}`, held, source.unreadBytes !== undefined && `${size(source.unreadBytes)} unread`,
    source.spares > 0 && counted(source.spares, "spare")];
  return h("section", h("h2", `PostgreSQL ${source.database}`), h("p", facts.filter(Boolean).join(", ")),
    source.problem && say("bad", "Its mirrors stand still: ", source.problem),
    source.warnings?.map((/** @type {any} */ warning) => say("warn", "", warning)),
    leftOut(source).map((/** @type {any} */ t) => t.warnings?.map((/** @type {any} */ why) => say("warn", `${t.source} is left out: `, why))));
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
  const calm = (/** @type {any} */ t) => ["failed", "retrying", "differs", "unknown", "rejecting", "detached", "loading", "paused", "ok"].indexOf(t.state);
  const rows = job.tables.toSorted((/** @type {any} */ a, /** @type {any} */ b) => calm(a) - calm(b)).slice(0, mostTables).map((/** @type {any} */ t) => [
    h("tr", h("td", set(h("a", t.table), { href: `#${t.table}` })), h("td.short", h(`span.pill.${tones[t.state]}`, t.state)),
      [t.lag, t.rows, t.rejects].map((n) => h("td.number", count(n))), h("td.number", lastCommit(t)),
      h("td.number", count(latest(job.rates[t.table]) ?? 0)), h("td", chart(job.rates[t.table]))),
    notes(t).flat().some(Boolean) && h("tr.note", set(h("td", notes(t)), { colspan: 8 })),
  ]);
  return [banner(job), ...(job.postgres ?? []).map(postgres), rows.length === 0 ? firstSteps(job) : h("section.tables", h("h2", counted(job.tables.length, "table")),
    table(["Table", "State", "Lag#", "Rows#", "Rejects#", "Last commit#", "Events/s#", "Last 5 minutes"], rows),
    job.tables.length > mostTables && h("p.quiet", `Only ${mostTables} are shown. lakemill status lists all, and #namespace.table in the address opens any.`))];
}
