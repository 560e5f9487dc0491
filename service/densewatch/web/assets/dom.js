// Elements are only ever built here, from nodes and text, so that no record's text can become markup.

const SVG = "http://www.w3.org/2000/svg";
const COPYING_MS = 8000;

export const byId = (id) => document.getElementById(id);

/** `html("td.number", {title: "..."}, child, ...)`. Attributes are optional; absent children are dropped. */
export const html = (selector, ...content) => build((tag) => document.createElement(tag), selector, content);

export const svg = (selector, ...content) =>
  build((tag) => document.createElementNS(SVG, tag), selector, content);

function build(create, selector, content) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const rule of Object.entries(value)) element.style.setProperty(...rule);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  element.append(...present(content));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

let selectedAt = 0;
document.addEventListener("selectionchange", () => (selectedAt = Date.now()));

/** Replace an element's content, unless that would change nothing or take away text that was just selected. */
export function fill(element, ...children) {
  const selection = getSelection();
  const isCopying = selection.type === "Range" && Date.now() - selectedAt < COPYING_MS;
  if (isCopying && element.contains(selection.anchorNode)) return;
  const fresh = element.cloneNode();
  fresh.append(...present(children));
  if (fresh.isEqualNode(element)) return;
  const focused = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren(...fresh.childNodes);
  if (focused) element.querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

/** Offer `[value, label]` pairs in a select, leaving it alone if it already does. */
export function offer(select, choices, chosen) {
  fill(
    select,
    choices.map(([value, label]) => html("option", { value }, label)),
  );
  if (select.value !== String(chosen)) select.value = chosen;
}

/** A table from `{title, cell, numeric}` columns. */
export function table(columns, rows, rowAttributes = () => ({})) {
  const alignment = (column) => ({ class: column.numeric && "number" });
  return html(
    "table",
    html(
      "thead",
      html(
        "tr",
        columns.map((column) => html("th", alignment(column), column.title)),
      ),
    ),
    html(
      "tbody",
      rows.map((row) =>
        html(
          "tr",
          rowAttributes(row),
          columns.map((column) => html("td", alignment(column), column.cell(row))),
        ),
      ),
    ),
  );
}

/** A chart's size. It has a least one, as a window may be tiny for a moment while it is resized or printed. */
export function sizeOf(chart) {
  const { width, height } = chart.getBoundingClientRect();
  return { width: Math.max(width, 200), height: Math.max(height, 100) };
}

export function showTooltip(pointer, ...content) {
  const tooltip = byId("tooltip");
  fill(tooltip, content);
  tooltip.hidden = false;
  const place = (at, size, room) => Math.max(4, at + size + 20 > room ? at - size - 14 : at + 14);
  tooltip.style.left = `${place(pointer.clientX, tooltip.offsetWidth, innerWidth)}px`;
  tooltip.style.top = `${place(pointer.clientY, tooltip.offsetHeight, innerHeight)}px`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}
