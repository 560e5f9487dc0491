// What the charts share: drawing at the size that the layout gives them, a frame with ticks, and the tooltip.

import { byId, fill, svg } from "./dom.js";

const drawnFrom = new WeakMap();

/** `draw(width, height)` gives the content. It runs again only when the size or one of the `inputs` changes. */
export const chart = (attributes, inputs, draw) =>
  svg("svg.chart", { role: "img", onpointerleave: hideTooltip, ...attributes, drawing: { inputs, draw } });

export function drawCharts() {
  for (const element of document.querySelectorAll("svg.chart")) {
    // A window may be tiny for a moment while it is resized.
    const box = element.getBoundingClientRect();
    const size = [Math.max(Math.round(box.width), 200), Math.max(Math.round(box.height), 100)];
    const [inputs, before] = [[...size, ...element.drawing.inputs], drawnFrom.get(element)];
    if (before?.length === inputs.length && before.every((input, index) => input === inputs[index])) continue;
    drawnFrom.set(element, inputs);
    element.setAttribute("viewBox", `0 0 ${size.join(" ")}`); // so that a printer can scale it
    fill(element, element.drawing.draw(...size));
  }
}

export const boxWithin = (width, height, { left, right, top, bottom }) => ({
  left,
  right: width - right,
  top,
  bottom: height - bottom,
});

/** From a value to a pixel, stopping at the edges. */
export const linear = (low, high, from, to) => (value) =>
  Math.round(10 * (from + (to - from) * Math.min(1, Math.max(0, (value - low) / (high - low || 1))))) / 10;

export const ticksAcross = ({ bottom }, ticks, place) =>
  ticks.map(({ at, text }) =>
    svg("text.tick", { x: place(at), y: bottom + 15, "text-anchor": "middle" }, text),
  );

export const ticksUp = ({ left, right }, ticks, place) =>
  ticks.map(({ at, text }) => [
    svg("line.grid", { x1: left, x2: right, y1: place(at), y2: place(at) }),
    svg("text.tick", { x: left - 6, y: place(at) + 4, "text-anchor": "end" }, text),
  ]);

/** Where the pointer is within the chart that it is over. */
export function pointed({ currentTarget, clientX, clientY }) {
  const { left, top } = currentTarget.getBoundingClientRect();
  return { x: clientX - left, y: clientY - top };
}

/** Which of `count` equal intervals across a chart the pointer is over. In a margin it is out of range. */
export function intervalAt(pointer, { left, right }, count) {
  const width = pointer.currentTarget.getBoundingClientRect().width - left - right;
  return Math.floor((count * (pointed(pointer).x - left)) / width);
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
