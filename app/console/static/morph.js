// Makes an element like a newer copy of itself. What is in both stays in place, with its focus and its caret.

const isField = (node) => node.matches("input:not([type=file]), select, textarea");
const isTick = (node) => node.matches("[type=checkbox], [type=radio]");
const stateOf = (field) => (isTick(field) ? field.checked : field.value);

function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const value = isTick(node) || node.matches("option, button") ? node.value : "";
  const own = ["id", "name", "action", "formaction"].map((name) => node.getAttribute(name));
  return [node.nodeName, ...own, value].join();
}

// Of boxes with no name of their own, the one with the same first field is preferred.
const likeness = (node) => node.querySelector?.("[name]:not([type=hidden])")?.name ?? node.getAttribute?.("class");

function pair(old, fresh) {
  const partners = new Map();
  let free = [...old.childNodes];
  for (const keyOf of [(node) => identity(node) + likeness(node), identity]) {
    const waiting = Map.groupBy(free, keyOf);
    for (const node of fresh.childNodes) {
      if (!partners.get(node)) partners.set(node, waiting.get(keyOf(node))?.shift());
    }
    free = [...waiting.values()].flat();
  }
  return [partners, free];
}

function morphChildren(old, fresh, keeps) {
  const [partners, gone] = pair(old, fresh);
  for (const node of gone) if (node instanceof Element) node.remove();
  // Text is moved around the elements, since an element that moves loses the focus.
  let previous = null;
  for (const [node, partner] of partners) {
    const placed = partner ?? node;
    let next = previous ? previous.nextSibling : old.firstChild;
    while (placed instanceof Element && next && !(next instanceof Element)) {
      next.remove();
      next = previous ? previous.nextSibling : old.firstChild;
    }
    if (placed !== next) old.insertBefore(placed, next);
    if (partner) morph(partner, node, keeps);
    previous = placed;
  }
  while (old.lastChild !== previous) old.lastChild.remove();
}

// A field takes the newer value unless `keeps` says that what it holds is newer still.
export function morph(old, fresh, keeps) {
  if (!(old instanceof Element)) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  const isOffered = !fresh.options || [...fresh.options].some((option) => option.value === old.value);
  const state = isField(old) ? stateOf(keeps(old) && isOffered ? old : fresh) : undefined;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  morphChildren(old, fresh, keeps);
  if (state !== undefined && state !== stateOf(old)) old[isTick(old) ? "checked" : "value"] = state;
}
