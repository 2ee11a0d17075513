// The buttons that copy text.
import { button, set } from "./dom.js";

const toast = /** @type {HTMLElement} */ (document.getElementById("toast"));
const toastMillis = 1500;
let toastTimer = 0;

/** @param {string} text @param {string} what names it for a screen reader */
export function copyButton(text, what) {
  const element = button("Copy", async () => tell((await copy(text)) ? "Copied" : "The browser does not let the page copy"));
  return set(element, { class: "copy", "aria-label": `Copy ${what}` });
}

/** @param {string} text */
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // Browsers have navigator.clipboard only on HTTPS and on localhost.
    return copyByCommand(text);
  }
}

/** @param {string} text */
function copyByCommand(text) {
  /** @param {ClipboardEvent} event */
  const supply = (event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  // A browser may copy only while something is selected.
  const selection = getSelection();
  const needsSelection = selection?.isCollapsed;
  if (needsSelection) selection.selectAllChildren(document.body);
  document.addEventListener("copy", supply);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", supply);
  if (needsSelection) selection.removeAllRanges();
  return copied;
}

/** @param {string} words */
function tell(words) {
  toast.textContent = words;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.replaceChildren(), toastMillis);
}
