// Elements are only ever built here, from nodes and text, so that no record's text can become markup.

const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = ["checked", "value", "drawing"]; // what an attribute cannot hold, or holds only at first

const recipes = new WeakMap(); // for each element, what makes it the same one when drawn again, and its properties

export const byId = (id) => document.getElementById(id);

/** `html("td.number", {title: "..."}, child, ...)`. Attributes are optional; absent children are dropped. */
export const html = (selector, ...content) => build((tag) => document.createElement(tag), selector, content);

export const svg = (selector, ...content) =>
  build((tag) => document.createElementNS(SVG, tag), selector, content);

function build(create, selector, content) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  const { key, style = {}, ...attributes } = content[0]?.constructor === Object ? content.shift() : {};
  const properties = {};
  for (const [name, value] of Object.entries(attributes)) {
    // A handler that returned false would cancel its event.
    if (name.startsWith("on")) properties[name] = (event) => void value(event);
    else if (PROPERTIES.includes(name)) properties[name] = value ?? "";
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  for (const rule of Object.entries(style)) element.style.setProperty(...rule);
  if (classes.length) element.classList.add(...classes);
  for (const child of present(content)) element.append(child);
  recipes.set(element, { identity: `${selector} ${key ?? attributes.id ?? ""}`, properties });
  return Object.assign(element, properties);
}

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);
const identityOf = (node) => recipes.get(node)?.identity ?? node.nodeName;

/**
 * Give an element this content by changing only what differs, so that scrolling, focus, selected text and a click
 * under way all survive. Items of a list are told apart by their `key`.
 */
export function fill(element, ...children) {
  const focused = document.activeElement;
  const nodes = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  patchChildren(element, nodes);
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

function patchChildren(parent, wanted) {
  const spare = Map.groupBy([...parent.childNodes].reverse(), identityOf);
  const nodes = wanted.map((fresh) => {
    const old = spare.get(identityOf(fresh))?.pop();
    return old ? patch(old, fresh) : fresh;
  });
  for (const unused of spare.values()) for (const node of unused) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patch(old, fresh) {
  if (old instanceof Text) return old.data === fresh.data ? old : Object.assign(old, { data: fresh.data });
  const [before, { properties }] = [recipes.get(old).properties, recipes.get(fresh)];
  // A chart keeps its content and its view box until it is next drawn.
  if (!properties.drawing) {
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    patchChildren(old, [...fresh.childNodes]);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The security policy forbids setting a style as an attribute.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const name in before) if (!(name in properties)) old[name] = null;
  for (const [name, value] of Object.entries(properties)) if (old[name] !== value) old[name] = value;
  recipes.set(old, recipes.get(fresh));
  return old;
}
