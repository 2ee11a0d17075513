// Draws the view that the address names, and draws it again whenever something has changed.
//
// A view is a function from the data to new elements. patch.js then changes the page only where it differs from those.
/** @import { Job } from "./data.js" */
/** @import { Verdict } from "./verdict.js" */
import { banner } from "./banner.js";
import { h } from "./dom.js";
import { clock } from "./format.js";
import { jobView } from "./job.js";
import { Live } from "./live.js";
import { patch } from "./patch.js";
import { tableView } from "./table.js";
import { doubtAbout } from "./verdict.js";
import { Visit } from "./visit.js";

/**
 * @typedef {object} Page what a view is drawn from
 * @property {Job} job
 * @property {Verdict | null} doubt why the data cannot be relied on
 * @property {number} now by the gateway's clock
 * @property {Visit} visit
 * @property {() => void} draw
 */

const main = /** @type {HTMLElement} */ (document.getElementById("main"));
const updated = /** @type {HTMLElement} */ (document.getElementById("updated"));
const live = new Live(draw);
let visit = Visit.current();

function draw() {
  const doubt = doubtAbout(live);
  const keptSelected = patch(main, h("main", view(doubt)));
  main.classList.toggle("old", doubt !== null);
  document.title = [visit.route.table, "lakemill"].filter(Boolean).join(" · ");

  const dataTime = live.dataTime();
  const words = dataTime === null ? "" : `Updated ${clock(dataTime)}${keptSelected ? ", but for the selection" : ""}`;
  if (updated.textContent !== words) updated.textContent = words;
}

/** @param {Verdict | null} doubt */
function view(doubt) {
  if (!live.job) return doubt ? banner(doubt) : h("p.quiet", "Loading…");
  const page = { job: live.job, doubt, now: live.gatewayNow(), visit, draw };
  return visit.route.table ? tableView(page, live.details()) : jobView(page);
}

function navigate() {
  visit.leave();
  visit = Visit.current();
  live.follow(visit.route.table);
  draw();
  if (!visit.returnToPlace()) scrollTo(0, 0);
}

/** Data gets old with no event to tell of it. */
function drawIfOld() {
  if (!document.hidden && doubtAbout(live)) draw();
}

history.scrollRestoration = "manual";
addEventListener("popstate", navigate);
document.addEventListener("visibilitychange", drawIfOld);
setInterval(drawIfOld, 1000);
live.follow(visit.route.table);
draw();
