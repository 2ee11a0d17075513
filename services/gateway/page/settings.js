// The tab of a table's settings.
/** @import { Setting } from "./data.js" */
/** @import { TablePage } from "./table.js" */
import { h, keyed } from "./dom.js";
import { breakable, filterBox, grid, matches } from "./parts.js";

/** @param {TablePage} page */
export function settingsTab({ details, visit, draw }) {
  const { filter } = visit.route;
  const box = filterBox("Filter by key or value", filter, (value) => {
    visit.setFilter(value);
    draw();
  });
  return keyed("settings", h("section",
    h("div.bar.spread", h("h2", "Settings"), box),
    details.settings ? lists(details.settings, filter) : h("p.quiet", "The settings are not known."),
  ));
}

/** Without a filter, the defaults are folded away. @param {Setting[]} settings @param {string} filter */
function lists(settings, filter) {
  if (filter) {
    const matching = settings.filter(({ key, value }) => matches(`${key} ${value}`, filter));
    return matching.length > 0 ? list(matching) : h("p.quiet", "No setting matches the filter.");
  }
  const { own = [], defaults = [] } = Object.groupBy(settings, ({ origin }) => (origin === "default" ? "defaults" : "own"));
  return [
    own.length > 0 ? list(own) : h("p.quiet", "Every key has its default."),
    keyed("defaults", h("details", h("summary", "The defaults"), list(defaults))),
  ];
}

/** @param {Setting[]} settings */
function list(settings) {
  return grid([
    { heading: "Key", style: "lead.key", cell: ({ key }) => h("code", breakable(key)) },
    { heading: "Origin", style: "short.state", cell: ({ origin }) => h(origin === "adjusted" ? "span.pill.warn" : "span.pill", origin) },
    { heading: "Value", style: "wide.text", cell: ({ value }) => (value === "" ? h("i.quiet", "not set") : h("code", breakable(value))) },
    { heading: "Why", style: "wide.text.quiet", cell: ({ reason, replaced }) => [reason, replaced && `; replaces ${replaced}`] },
  ], settings, ({ key }) => key);
}
