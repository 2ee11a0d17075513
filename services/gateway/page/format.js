// Puts numbers and times into words.

const wholeNumbers = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const smallNumbers = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

/** @param {number | null} n null if it is not known */
export function count(n) {
  if (n === null) return "?";
  return n < 10 ? smallNumbers.format(n) : wholeNumbers.format(n);
}

/** @param {number} n @param {string} thing */
export const counted = (n, thing) => `${count(n)} ${thing}${n === 1 ? "" : "s"}`;

/** @param {number} bytes */
export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${count(bytes / 1024 ** power)} ${units[power]}`;
}

/** A length of time, in its largest unit. @param {number} millis */
export function span(millis) {
  const seconds = Math.max(millis / 1000, 0);
  /** @type {[number, string][]} */
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [length, unit] = units.find(([length]) => seconds >= length) ?? [1, "s"];
  return `${Math.floor(seconds / length)} ${unit}`;
}

/** @param {string} time @param {number} now by the gateway's clock */
export const ago = (time, now) => `${span(now - Date.parse(time))} ago`;

/** The time of day where the browser is, with the date unless that is today's. @param {number} millis */
export function clock(millis) {
  const time = new Date(millis);
  return time.toDateString() === new Date().toDateString() ? time.toLocaleTimeString() : time.toLocaleString();
}

/** A time to the second, as commands take it. @param {string} time */
export const utc = (time) => new Date(time).toISOString().replace(/\.\d+Z$/, "Z");
