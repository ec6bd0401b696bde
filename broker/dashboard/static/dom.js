// Building and updating elements. Strings only ever become text nodes and attribute values.

// Control codes, and the marks that reorder text.
const UNSAFE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;
const speltOut = (sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, "0")}`;
const given = (value) => value !== null && value !== undefined && value !== false;

function nodes(children) {
  return children.flat(Infinity).filter((child) => given(child) && child !== "").map((child) =>
    child instanceof Node ? child : new Text(String(child).replace(UNSAFE, speltOut)));
}

function set(element, name, value) {
  // The Content-Security-Policy forbids the attribute, and allows the property.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value === true ? "" : value);
}

/** el("a.quiet", {href}, "text"). The attributes may be left out. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (given(value)) set(element, name, value);
  }
  for (const child of nodes(children)) element.append(child);
  return element;
}

/** Changes only what differs, so that focus, selections and scrolling outlive a refresh. */
export function show(parent, ...children) {
  const wanted = nodes(children);
  const keys = new Set(wanted.map(keyOf));
  for (const child of [...parent.childNodes]) if (keyOf(child) && !keys.has(keyOf(child))) child.remove();
  const present = new Set([...parent.childNodes].map(keyOf));
  let old = parent.firstChild;
  for (const fresh of wanted) {
    if (!old || (keyOf(fresh) && !present.has(keyOf(fresh)))) {
      parent.insertBefore(fresh, old);
      continue;
    }
    const next = old.nextSibling;
    update(old, fresh);
    old = next;
  }
  while (old?.nextSibling) old.nextSibling.remove();
  old?.remove();
}

const keyOf = (node) => node.dataset?.key;

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old instanceof Text) return old.replaceWith(fresh);
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) set(old, name, value);
  show(old, [...fresh.childNodes]);
}
