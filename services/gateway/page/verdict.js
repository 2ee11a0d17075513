// Judges the whole job, for the banner. All is well only if nothing is wrong, unknown or old.
/** @import { Job, TableStatus } from "./data.js" */
/** @import { Live } from "./live.js" */
/** @import { Tone } from "./states.js" */
import { clock, counted, span } from "./format.js";
import { leftOut } from "./postgres.js";
import { stateOf, worseFirst } from "./states.js";

/** @typedef {{tone: Tone, title: string, lines: string[]}} Verdict */

/** @typedef {{tone: Tone, text: string}} Finding */

/** Why the page's data cannot be relied on, or null if it can. @param {Live} live @returns {Verdict | null} */
export function doubtAbout(live) {
  const dataTime = live.dataTime();
  const shown = dataTime === null ? [] : [`What is below is from ${clock(dataTime)}, ${span(Date.now() - dataTime)} ago.`];
  if (live.failure?.status === 0) {
    const why = "It may have stopped, or the network is down. A halt ends `lakemill up` unless it has --stay-up; " +
      "`lakemill status` tells.";
    return { tone: "bad", title: "lakemill does not answer", lines: [why, ...shown] };
  }
  if (live.failure) {
    return { tone: "bad", title: "The job's state is not known", lines: [`The gateway says: ${live.failure.message}`, ...shown] };
  }
  if (live.isOverdue()) {
    const title = dataTime === null ? "lakemill has not answered yet" : "This page is out of date";
    return { tone: "bad", title, lines: ["No new report has come. lakemill, its bus or its store may hang.", ...shown] };
  }
  return null;
}

/** What keeps the whole job from running, or null. @param {Job} job @returns {Verdict | null} */
export function standstill(job) {
  if (job.halted) {
    return { tone: "bad", title: "The job is halted", lines: [`Because ${job.reason}. Mend that, and run \`lakemill resume\`.`] };
  }
  if (!job.busAnswers) {
    return { tone: "bad", title: "The bus does not answer", lines: ["So it is not known which services run, or whether events land."] };
  }
  if (job.missing.length > 0 && job.starting) {
    return { tone: "note", title: "lakemill is starting", lines: [`No answer yet from ${job.missing.join(", ")}.`] };
  }
  if (job.missing.length > 0) {
    const advice = `Start ${job.missing.join(", ")}. Events wait on the stream meanwhile.`;
    return { tone: "warn", title: "Services are missing", lines: [advice] };
  }
  return null;
}

/** @param {Job} job @returns {Verdict} */
export function verdictOn(job) {
  const findings = [...findingsOnStates(job.tables), ...otherFindings(job)];
  const lines = findings.length > 0 ? [findings.map((finding) => finding.text).join(" ")] : [];
  const stopped = standstill(job);
  if (stopped) {
    return { ...stopped, lines: [...stopped.lines, ...lines] };
  }
  if (findings.some((finding) => finding.tone !== "note")) {
    const tone = findings.some((finding) => finding.tone === "bad") ? "bad" : "warn";
    return { tone, title: "The job needs attention", lines };
  }
  if (findings.length > 0) {
    return { tone: "note", title: "The job is running, but not every table", lines };
  }
  const allWell = job.tables.length > 0 ? "Every table is in order." : "It waits for its first event.";
  return { tone: "ok", title: "The job is running", lines: [allWell] };
}

/** @param {TableStatus[]} tables @returns {Finding[]} */
function findingsOnStates(tables) {
  const notOK = tables.filter((table) => table.state !== "ok").sort(worseFirst);
  return [...Map.groupBy(notOK, (table) => stateOf(table.state).name)].map(([name, group]) => {
    const { tone, phrase } = stateOf(name);
    return { tone, text: `${counted(group.length, "table")} ${phrase}.` };
  });
}

/** What needs attention although it changes no table's state. @param {Job} job @returns {Finding[]} */
function otherFindings(job) {
  /** @type {Finding[]} */
  const findings = [];
  /** @param {number} n @param {string} thing @param {string} phrase */
  const add = (n, thing, phrase) => {
    if (n > 0) findings.push({ tone: "warn", text: `${counted(n, thing)} ${phrase}.` });
  };
  const okTables = job.tables.filter((table) => table.state === "ok");
  const withOtherNotice = okTables.filter((table) => table.notices?.length && !job.failingHooks.includes(table.table));
  const sources = job.postgres ?? [];

  add(job.failingHooks.length, "table", "whose post-commit hook fails");
  add(job.tables.filter((table) => table.upkeep).length, "table", "whose upkeep fails");
  add(okTables.filter((table) => table.lag === null).length, "table", "whose lag is not known");
  add(withOtherNotice.length, "table", "with a notice");
  add(sources.filter((source) => source.problem).length, "PostgreSQL database", "whose mirrors stand still");
  add(sources.filter((source) => source.warnings?.length).length, "PostgreSQL database", "with a warning");
  add(sources.flatMap(leftOut).length, "PostgreSQL table", "left out");
  add(Object.keys(job.unclaimed).length, "subject", "that no table takes");
  add(job.warnings.length, "warning", "on the job");
  return findings;
}
