// Brings the page up to date with as few changes as it can. What is left alone keeps its focus, its selection, its
// scroll position and whether it is unfolded.

/**
 * Makes an element's children like another's. Text that is selected stays as it is, since a change would drop the
 * selection. An element whose class or key has changed is replaced even so, which keeps every state true.
 * @param {Element} shown @param {Element} wanted
 * @returns {boolean} whether some selected text is now out of date
 */
export function patch(shown, wanted) {
  const unmatched = Map.groupBy(shown.childNodes, identity);
  let keptSelected = false;
  const children = [...wanted.childNodes].map((next) => {
    const old = unmatched.get(identity(next))?.shift();
    if (old && update(old, next)) keptSelected = true;
    return old ?? next;
  });
  for (const leftOver of [...unmatched.values()].flat()) leftOver.remove();
  arrange(shown, children);
  return keptSelected;
}

/** Nodes of the same identity stand for each other, in their order. @param {Node} node */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return `${node.tagName} ${node.getAttribute("data-key") ?? node.getAttribute("class")}`;
}

/** Makes a node like another of its identity, and returns what patch does. @param {Node} old @param {Node} next */
function update(old, next) {
  if (old instanceof Element && next instanceof Element) {
    copyAttributes(old, next);
    return patch(old, next);
  }
  if (old.nodeValue === next.nodeValue) return false;
  if (isSelected(old)) return true;
  old.nodeValue = next.nodeValue;
  return false;
}

/** @param {Element} old @param {Element} next */
function copyAttributes(old, next) {
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old instanceof HTMLButtonElement && next instanceof HTMLButtonElement) {
    old.onclick = next.onclick;
  }
  if (old instanceof HTMLInputElement && next instanceof HTMLInputElement) {
    old.oninput = next.oninput;
    if (old.value !== next.value) old.value = next.value;
  }
}

/**
 * Puts children in order. A node that is moved loses the focus and the selection, so the others move around such a one.
 * @param {Element} parent @param {ChildNode[]} children
 */
function arrange(parent, children) {
  let cursor = parent.firstChild;
  for (const child of children) {
    const mustStay = child !== cursor && child.parentNode === parent && isInUse(child) && isAfter(child, cursor);
    if (child === cursor || mustStay) {
      cursor = child.nextSibling;
    } else {
      parent.insertBefore(child, cursor);
    }
  }
}

/** @param {Node} node @param {Node | null} other */
const isAfter = (node, other) => Boolean(other && other.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING);

/** @param {Node} node */
const isInUse = (node) => node.contains(document.activeElement) || isSelected(node);

/** @param {Node} node */
function isSelected(node) {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}
