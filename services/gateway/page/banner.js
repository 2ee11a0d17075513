// Shows a verdict at the top of the page.
/** @import { Child } from "./dom.js" */
/** @import { Verdict } from "./verdict.js" */
import { withCommands } from "./advice.js";
import { h, keyed } from "./dom.js";

/** Those that verdicts advise. */
const commands = ["lakemill up", "lakemill status", "lakemill resume"];

/** Each text is its own key, so that it changes even while it is selected. @param {Verdict} verdict @param {...Child} more */
export function banner({ tone, title, lines }, ...more) {
  const heading = keyed(title, h("h1", title));
  const paragraphs = lines.map((line) => keyed(line, h("p", withCommands(line, commands))));
  return keyed("banner", h(`section.banner.${tone}`, heading, paragraphs, more));
}
