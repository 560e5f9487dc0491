// A small plot of what an alert's rule measured, against its limit.

import { boxWithin, chart, linear, ticksAcross, ticksUp } from "./chart.js";
import { html, svg } from "./dom.js";
import { compact, count, dateAt, exactMoment, position } from "./format.js";
import { panel } from "./parts.js";
import { linearTicks, timeTicks } from "./ticks.js";

const MARGIN = { left: 64, right: 24, top: 10, bottom: 24 };
const LOGARITHMIC_ABOVE = 20; // times the limit, where a linear axis would lay the limit on the floor

const amount = (value) => (value >= 1000 && value < 1e6 ? count(value) : compact(value));

export function gaugePanel({ gauge, severity, first_seen }) {
  const { name, unit, limit, usual, role_usual, points } = gauge;
  const peak = Math.max(...points.map(([, value]) => value));
  const key = (style, text, value) =>
    value != null && html("span.legend", html(`i.key.${style}`), `${text} ${amount(value)}`);
  const legend = html(
    "span.legend",
    points.length > 0 && key(severity, "peak", peak),
    key("limit", "limit", limit),
    key("usual", "this host's usual peak", usual),
    key("usual.role", "its role's", role_usual),
  );
  const title = `${name[0].toUpperCase()}${name.slice(1)}${unit ? ` (${unit})` : ""}`;
  const attributes = { class: `chart plot ${severity}`, "aria-label": `${title}, against the limit` };
  const draw = (width, height) =>
    drawGauge(boxWithin(width, height, MARGIN), gauge, peak, position(first_seen));
  return panel("gauge", title, legend, points.length > 0 && chart(attributes, [gauge], draw));
}

function drawGauge(box, { limit, usual, role_usual, points }, peak, began) {
  const [first, last] = [Math.min(began, points[0][0]), points.at(-1)[0]];
  const padding = 0.02 * (last - first) || 30;
  const [start, end] = [first - padding, last + padding];
  const across = linear(start, end, box.left, box.right);
  const { up, ticks } = scaleUp(box, limit, 1.1 * Math.max(peak, limit, usual ?? 0, role_usual ?? 0));
  const level = (style, value) =>
    value != null && svg(`line.${style}`, { x1: box.left, x2: box.right, y1: up(value), y2: up(value) });
  const mark = ([at, value]) =>
    svg(
      "circle",
      { cx: across(at), cy: up(value), r: 3 },
      svg("title", `${amount(value)} at ${exactMoment(dateAt(at))}`),
    );
  return [
    ticksUp(box, ticks, up),
    ticksAcross(box, timeTicks(start, end, box.right - box.left), across),
    level("usual.role", role_usual),
    level("usual", usual),
    level("limit", limit),
    svg("polyline.measure", { points: points.map(([at, value]) => `${across(at)},${up(value)}`).join(" ") }),
    svg("g.marks", points.map(mark)),
  ];
}

function scaleUp({ top, bottom }, limit, most) {
  if (!(limit > 0 && most > LOGARITHMIC_ABOVE * limit)) {
    return { up: linear(0, most, bottom, top), ticks: linearTicks(0, most, 4, compact) };
  }
  // Linear near zero, so that zero and small usual values have their true places.
  const least = 10 ** Math.floor(Math.log10(limit / 50));
  const warped = (value) => Math.log10(1 + value / least);
  const pixel = linear(0, warped(most), bottom, top);
  const powers = Array.from(
    { length: Math.floor(Math.log10(most / least)) },
    (_, index) => least * 10 ** (index + 1),
  );
  return {
    up: (value) => pixel(warped(value)),
    ticks: [0, ...powers].map((at) => ({ at, text: compact(at) })),
  };
}
