// Shows what is wrong and what to do, with a button to copy each command in it.
import { copyButton } from "./copy.js";
import { h } from "./dom.js";
import { breakable } from "./parts.js";

/** A command is between backquotes, or follows a colon and goes on to the end. */
const command = /`(lakemill [^`]+)`|(?<=: )(lakemill (?:accept-gap|config|drop|optimize|rejects|resume|resync|retype|verify) .+)$/gs;

/** @param {string} text */
export function withCommands(text) {
  const parts = [];
  let end = 0;
  for (const found of text.matchAll(command)) {
    const words = found[1] ?? found[2];
    parts.push(text.slice(end, found.index), h("code.command", breakable(words)), copyButton(words, words));
    end = found.index + found[0].length;
  }
  return [...parts, text.slice(end)];
}

/** @param {string} tone @param {string} text */
export const notice = (tone, text) => h(`p.box.${tone}`, withCommands(text));

/**
 * An error can quote an event, so only the hint is searched for commands.
 * @param {string} tone @param {string} error @param {string} [hint]
 */
export function problem(tone, error, hint) {
  return h(`p.box.${tone}`, error, hint && h("span.hint", h("b", "What to do: "), withCommands(hint)));
}
