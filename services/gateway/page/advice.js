// Shows what is wrong and what to do, with a button to copy each command in it.
//
// Any text can quote an event, so nothing is taken for a command by its looks. The gateway lists those that it advises.
import { copyButton } from "./copy.js";
import { h } from "./dom.js";
import { breakable } from "./parts.js";

/** @param {string} command */
const copyable = (command) => [h("code.command", breakable(command)), copyButton(command, command)];

/** @param {string} text @param {string[]} commands each is shown as one where it is between backquotes, or ends the text */
export function withCommands(text, commands) {
  const last = commands.find((command) => text.endsWith(`: ${command}`)) ?? "";
  const prose = text.slice(0, text.length - last.length);
  const parts = prose.split(/(`[^`]+`)/).map((part) => {
    const quoted = commands.find((command) => part === `\`${command}\``);
    return quoted ? copyable(quoted) : part;
  });
  return [parts, last && copyable(last)];
}

/** @param {string} tone @param {string} text @param {string[]} commands */
export const notice = (tone, text, commands = []) => h(`p.box.${tone}`, withCommands(text, commands));

/** @param {string} tone @param {string} error @param {string} [hint] @param {string[]} commands */
export function problem(tone, error, hint, commands = []) {
  return h(`p.box.${tone}`, error, hint && h("span.hint", h("b", "What to do: "), withCommands(hint, commands)));
}

/**
 * A command for one table. A table that starts with "-" follows "--", or it would be taken for a flag.
 * @param {string} name @param {string} table @param {...string} flags
 */
export function commandOn(name, table, ...flags) {
  const words = table.startsWith("-") ? [...flags, "--", table] : [table, ...flags];
  return ["lakemill", name, ...words].join(" ");
}
