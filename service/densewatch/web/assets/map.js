// The map: micro-clusters coloured by cluster, with the latest outliers marked.

import { axesOf, defaultAxes } from "./axes.js";
import { byId, fill, hideTooltip, html, offer, showTooltip, sizeOf, svg } from "./dom.js";
import { counted, recordText } from "./format.js";
import { colorOf, nameTag, NOISE } from "./identity.js";
import { labels } from "./labels.js";

const MARGIN = { left: 64, right: 16, top: 6, bottom: 40 };
const POINTING_DISTANCE = 20;

const chart = byId("map");
const pickers = [byId("x-axis"), byId("y-axis")];

// Axes are chosen once for a topic and their ranges only grow, so that the map holds still.
let subject, axes, ranges;
let points = [];

export function connectMap(redraw, focusOn) {
  for (const picker of pickers) picker.addEventListener("change", redraw);
  chart.addEventListener("pointerleave", hideTooltip);
  chart.addEventListener("pointermove", (pointer) => {
    const item = nearest(pointer)?.item;
    if (!item) return hideTooltip();
    showTooltip(
      pointer,
      html("strong", nameTag(item.cluster)),
      html("p.muted", `${counted(Math.round(item.weight), "recent record")} in partition ${item.partition}`),
      item.example && html("p", recordText(item.example)),
    );
  });
  chart.addEventListener("click", (pointer) => focusOn(nearest(pointer)?.item.cluster ?? null));
}

function nearest({ clientX, clientY }) {
  const { left, top } = chart.getBoundingClientRect();
  const distance = ({ x, y }) => Math.hypot(left + x - clientX, top + y - clientY);
  return points
    .filter((point) => distance(point) < POINTING_DISTANCE)
    .sort((a, b) => distance(a) - distance(b))[0];
}

export function drawMap(map, clusters, focus) {
  const { width, height } = sizeOf(chart);
  for (const picker of pickers) picker.parentElement.hidden = !map?.items.length;
  if (!map?.items.length) {
    points = [];
    const message = map ? "No micro-clusters yet: the model needs more records." : "Clustering…";
    return fill(chart, svg("text", { x: "50%", y: "50%", "text-anchor": "middle" }, message));
  }
  chooseAxes(map);
  const box = {
    left: MARGIN.left,
    right: width - MARGIN.right,
    top: MARGIN.top,
    bottom: height - MARGIN.bottom,
  };
  const across = scale(axes[pickers[0].value], map, box.left, box.right);
  const up = scale(axes[pickers[1].value], map, box.bottom, box.top);
  const place = (features) => ({ x: across.place(features), y: up.place(features) });

  const total = map.items.reduce((sum, { weight }) => sum + weight, 0);
  points = map.items.map((item) => ({
    item,
    ...place(item.center),
    radius: Math.min(14, 1.4 + 50 * Math.sqrt(item.weight / total)),
  }));
  const members = Map.groupBy(points, ({ item }) => item.cluster);
  const dimming = (id) => ({ class: focus != null && id !== focus && "dimmed" });
  const shown = [NOISE, ...clusters.map(({ id }) => id)].filter((id) => members.has(id));

  fill(
    chart,
    frame(box, across, up),
    shown.map((id) =>
      svg(
        "g.cluster",
        { style: colorOf(id), ...dimming(id) },
        id !== NOISE &&
          svg(
            "g.glow",
            thinned(members.get(id), 5).map((point) => disc(point, 7)),
          ),
        svg(
          "g.points",
          thinned(members.get(id), 2).map((point) => disc(point, 0)),
        ),
      ),
    ),
    svg("path.outliers", {
      d: thinned(
        map.outliers.map((features) => ({ ...place(features), radius: 0 })),
        5,
      )
        .map(cross)
        .join(""),
      ...dimming(null),
    }),
    labels(
      clusters.filter(({ id }) => members.has(id) && (focus ?? id) === id),
      points,
      box,
    ),
  );
}

function chooseAxes(map) {
  const fresh = JSON.stringify([map.topic, map.features]);
  if (fresh === subject) return;
  [subject, axes, ranges] = [fresh, axesOf(map), new Map()];
  const choices = axes.map(({ title }, index) => [index, title]);
  defaultAxes(axes).forEach((chosen, side) => offer(pickers[side], choices, chosen));
}

function scale(axis, map, from, to) {
  // On a linear axis one far outlier would flatten everything else, so outliers stop at the edge.
  const values = [...map.items.map(({ center }) => center), ...(axis.logarithmic ? map.outliers : [])].map(
    axis.read,
  );
  const [least, most] = values.reduce(
    ([least, most], value) => [Math.min(least, value), Math.max(most, value)],
    ranges.get(axis) ?? [Infinity, -Infinity],
  );
  ranges.set(axis, [least, most]);
  const padding = Math.max(0.07 * (most - least), 1e-9 * Math.abs(most)) || 1;
  const [low, high] = [least - padding, most + padding];
  const pixel = (value) =>
    Math.round(10 * (from + (to - from) * Math.min(1, Math.max(0, (value - low) / (high - low))))) / 10;
  const ticks = axis.ticks(low, high).map(({ at, text }) => ({ at: pixel(at), text }));
  const stride = Math.ceil((ticks.length * (from < to ? 56 : 24)) / Math.abs(to - from));
  return {
    title: axis.title,
    place: (features) => pixel(axis.read(features)),
    ticks: ticks.filter((_, index) => index % stride === 0),
  };
}

function frame({ left, right, top, bottom }, across, up) {
  const centered = { "text-anchor": "middle" };
  return [
    across.ticks.map(({ at, text }) => [
      svg("line.grid", { x1: at, x2: at, y1: top, y2: bottom }),
      svg("text", { x: at, y: bottom + 15, ...centered }, text),
    ]),
    up.ticks.map(({ at, text }) => [
      svg("line.grid", { x1: left, x2: right, y1: at, y2: at }),
      svg("text", { x: left - 6, y: at + 4, "text-anchor": "end" }, text),
    ]),
    svg("text", { x: (left + right) / 2, y: bottom + 32, ...centered }, across.title),
    svg("text", { transform: `translate(16 ${(top + bottom) / 2}) rotate(-90)`, ...centered }, up.title),
  ];
}

/** The largest point in each square of this size. The rest would be hidden, yet slow to draw. */
function thinned(members, pixels) {
  const bySize = members.toSorted((a, b) => a.radius - b.radius);
  return [
    ...new Map(
      bySize.map((point) => [`${Math.round(point.x / pixels)} ${Math.round(point.y / pixels)}`, point]),
    ).values(),
  ];
}

const disc = ({ x, y, radius }, grown) => svg("circle", { cx: x, cy: y, r: (radius + grown).toFixed(1) });

const cross = ({ x, y }) => `M${x} ${y}m-3 -3l6 6m0 -6l-6 6`;
