// Draws a table's committed events a second, as a bar for each step of time.
/** @import { Rate } from "./data.js" */
import { h, set } from "./dom.js";
import { clock, count } from "./format.js";

/** @param {Rate} rate */
export const latestRate = (rate) => rate.values?.at(-1) ?? null;

/**
 * Fills in unknown steps from the last report, since a busy table's metadata holds only its last moments.
 * @param {Record<string, Rate>} rates @param {Record<string, Rate>} earlierRates
 */
export function keepEarlierSteps(rates, earlierRates) {
  for (const [table, rate] of Object.entries(rates)) {
    const earlier = earlierRates[table];
    if (!rate.values || !earlier?.values) continue;
    const stepsSince = (rate.end - earlier.end) / rate.stepSeconds;
    rate.values = rate.values.map((value, step) => value ?? earlier.values?.[step + stepsSince] ?? null);
  }
}

/** @param {Rate} rate */
const peakOf = (rate) => Math.max(0, ...(rate.values ?? []).map((value) => value ?? 0));

/** @param {Rate} rate */
export function chart(rate) {
  const values = rate.values ?? [];
  const peak = peakOf(rate);
  const bars = values.map((value, step) => {
    if (!value) return null;
    const start = (rate.end - (values.length - step) * rate.stepSeconds) * 1000;
    const height = Math.max((100 * value) / peak, 3);
    const bar = h("rect", h("title", `${clock(start)}: ${count(value)} events/s`));
    return set(bar, { x: step + 0.1, y: 100 - height, width: 0.8, height });
  });
  return set(h("svg.chart", bars), {
    viewBox: `0 0 ${values.length || 1} 100`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `Events per second, up to ${count(peak)}`,
  });
}

/** @param {Rate} rate */
export function chartWithAxis(rate) {
  const axis = h("div.axis", h("span", "5 min ago"), h("span", `events/s, up to ${count(peakOf(rate))}`), h("span", "now"));
  return h("div.figure", chart(rate), axis);
}
