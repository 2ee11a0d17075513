// Remembers each entry of the browser's history as the user left it, so that Back returns to the same place.
/** @import { Reading } from "./reading.js" */
import { addressOf, parseRoute } from "./route.js";

const keptVisits = 30;

/** By the id that its entry of the history holds. @type {Map<number, Visit>} */
const visits = new Map();

export class Visit {
  route = parseRoute(location.hash);
  /** What was read for this visit alone, such as rows. @type {Reading<any> | null} */
  reading = null;
  /** How many times the user has asked for more of a long list. */
  timesExtended = 0;
  /** @type {{scrollY: number, focus: string, unfolded: (string | undefined)[]} | null} */
  #place = null;

  /** The visit of the history's current entry, which is new unless the user has come back to it. */
  static current() {
    const known = visits.get(history.state?.id);
    if (known) return known;
    const id = Math.random();
    history.replaceState({ id }, "");
    const visit = new Visit();
    visits.set(id, visit);
    const [oldest] = visits.keys();
    if (visits.size > keptVisits) visits.delete(oldest);
    return visit;
  }

  /** Puts the filter in the address, with no new entry in the history. @param {string} filter */
  setFilter(filter) {
    this.route.filter = filter;
    history.replaceState(history.state, "", addressOf(this.route));
  }

  leave() {
    const unfolded = [...document.querySelectorAll("details")].filter((each) => each.open).map((each) => each.dataset.key);
    this.#place = { scrollY, focus: focusName(document.activeElement), unfolded };
    this.reading?.cancel();
    getSelection()?.removeAllRanges();
  }

  /** Returns to where the user left, once the page is drawn. It returns false on a first visit. */
  returnToPlace() {
    if (!this.#place) return false;
    const { scrollY, focus, unfolded } = this.#place;
    for (const each of document.querySelectorAll("details")) each.open = unfolded.includes(each.dataset.key);
    const focusable = /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("a, input"));
    [...focusable].find((each) => focusName(each) === focus)?.focus({ preventScroll: true });
    scrollTo(0, scrollY);
    return true;
  }
}

/** Names a link or an input, so that it is found again on a page that was drawn anew. @param {Element | null} element */
const focusName = (element) => element?.getAttribute("href") ?? element?.id ?? "";
