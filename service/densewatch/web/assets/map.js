// The map: micro-clusters coloured by cluster, with the highest-scoring recent outliers marked.

import { axesOf, defaultAxes } from "./axes.js";
import {
  boxWithin,
  chart,
  hideTooltip,
  linear,
  pointed,
  showTooltip,
  ticksAcross,
  ticksUp,
} from "./chart.js";
import { html, svg } from "./dom.js";
import { recordLine } from "./flows.js";
import { counted, exactMoment, number } from "./format.js";
import { colorOf, nameTag, NOISE } from "./identity.js";
import { labels } from "./labels.js";
import { empty, joined, panel, picker } from "./parts.js";
import { go, linkTo, place } from "./place.js";

const MARGIN = { left: 64, right: 16, top: 6, bottom: 40 };
const [DOT_REACH, CROSS_REACH] = [20, 6]; // how near the pointer must be, in pixels

// Axes are fitted once for a topic and their ranges only grow, so that the map holds still.
let subject, axes, usual, ranges;
let [points, crosses] = [[], []];

/** `colors` is whatever the clusters' colours follow from. */
export function mapPanel({ holdsFlows }, { last: picture, error }, { focus, focusOn, colors }, foot) {
  const title = holdsFlows ? "Traffic map" : "Map";
  if (!picture?.map.items.length) {
    const message = picture
      ? "No micro-clusters yet: the model needs more records."
      : (error?.message ?? "Clustering…");
    return panel("map-panel", title, null, empty({ class: "grown" }, message), foot);
  }
  const {
    map,
    clusters: { clusters },
  } = picture;
  const fresh = JSON.stringify([map.topic, map.features]);
  if (fresh !== subject) [subject, axes, usual, ranges] = [fresh, axesOf(map), defaultAxes(map), new Map()];

  const named = (name) => axes.find((axis) => axis.name === name);
  const [usualX, usualY] = usual;
  const [x, y] = [named(place().x) ?? named(usualX), named(place().y) ?? named(usualY)];
  const choices = axes.map(({ name, title }) => [name, title]);
  const pickers = [
    html("label", "Across", picker("x", "Across", choices, usualX)),
    html("label", "Up", picker("y", "Up", choices, usualY)),
  ];
  const attributes = {
    id: "map",
    "aria-label": "Micro-clusters, coloured by cluster, and recent outliers",
    onpointermove: (pointer) => describe(pointer, clusters),
    onclick: (pointer) =>
      nearest(crosses, pointer, CROSS_REACH)
        ? go(linkTo({ view: "outliers" }))
        : focusOn(nearest(points, pointer, DOT_REACH)?.item.cluster),
  };
  const draw = (width, height) => drawMap(width, height, map, clusters, [x, y], focus);
  return panel("map-panel", title, pickers, chart(attributes, [picture, x, y, focus, colors], draw), foot);
}

function nearest(marks, pointer, reach) {
  const at = pointed(pointer);
  const distance = ({ x, y }) => Math.hypot(x - at.x, y - at.y);
  return marks.filter((mark) => distance(mark) < reach).sort((a, b) => distance(a) - distance(b))[0];
}

function describe(pointer, clusters) {
  const outlier = nearest(crosses, pointer, CROSS_REACH)?.outlier;
  if (outlier) {
    const { score, time, partition, offset, flow, values } = outlier;
    return showTooltip(
      pointer,
      html("strong", `Outlier, score ${number(score)}`),
      html("p.muted", joined([time && exactMoment(time), `offset ${partition}@${offset}`])),
      html("p", recordLine(flow ?? values)),
    );
  }
  const item = nearest(points, pointer, DOT_REACH)?.item;
  if (!item) return hideTooltip();
  showTooltip(
    pointer,
    html("strong", nameTag(item.cluster, clusters.find(({ id }) => id === item.cluster)?.title)),
    html("p.muted", counted(Math.round(item.weight), "recent record")),
    item.example && html("p", recordLine(item.example)),
  );
}

function drawMap(width, height, map, clusters, [x, y], focus) {
  const box = boxWithin(width, height, MARGIN);
  const up = scale(y, map, box.bottom, box.top);
  box.left = Math.max(box.left, 30 + widthOf(up.ticks));
  const across = scale(x, map, box.left, box.right);
  const locate = (features) => ({ x: across.place(features), y: up.place(features) });

  const total = map.items.reduce((sum, { weight }) => sum + weight, 0);
  points = map.items.map((item) => ({
    item,
    ...locate(item.center),
    radius: Math.min(14, 1.4 + 50 * Math.sqrt(item.weight / total)),
  }));
  crosses = thinned(
    map.outliers.map((features, index) => ({
      ...locate(features),
      radius: 0,
      outlier: map.outlier_records[index],
    })),
    5,
  );
  const members = Map.groupBy(points, ({ item }) => item.cluster);
  const dimming = (id) => ({ class: focus != null && id !== focus && "dimmed" });
  const discs = (id, apart, grown) => thinned(members.get(id), apart).map((point) => disc(point, grown));
  const cluster = (id) =>
    svg(
      "g.cluster",
      { key: id, style: colorOf(id), ...dimming(id) },
      id !== NOISE && svg("g.glow", discs(id, 5, 7)),
      svg("g.points", discs(id, 2, 0)),
    );
  return [
    frame(box, across, up),
    [NOISE, ...clusters.map(({ id }) => id)].filter((id) => members.has(id)).map(cluster),
    svg("path.outliers", { d: crosses.map(cross).join(""), ...dimming(null) }),
    labels(
      clusters.filter(({ id }) => members.has(id) && (focus ?? id) === id),
      points,
      members,
      box,
    ),
  ];
}

const widthOf = (ticks) => 6.5 * Math.max(0, ...ticks.map(({ text }) => text.length));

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
  const [pixel, ticks] = [linear(low, high, from, to), axis.ticks(low, high)];
  const stride = Math.ceil((ticks.length * (from < to ? 22 + widthOf(ticks) : 24)) / Math.abs(to - from));
  return {
    title: axis.title,
    pixel,
    place: (features) => pixel(axis.read(features)),
    ticks: ticks.filter((_, index) => index % stride === 0),
  };
}

function frame(box, across, up) {
  const { left, right, top, bottom } = box;
  const centered = { "text-anchor": "middle" };
  return [
    across.ticks.map(({ at }) =>
      svg("line.grid", { x1: across.pixel(at), x2: across.pixel(at), y1: top, y2: bottom }),
    ),
    ticksAcross(box, across.ticks, across.pixel),
    ticksUp(box, up.ticks, up.pixel),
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
