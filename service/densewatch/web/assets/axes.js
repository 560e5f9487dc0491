// What the map's axes measure: one feature in plain units, or a fixed projection of them all.

import { bytes, compact, seconds, words } from "./format.js";
import { linearTicks } from "./ticks.js";

const powers = (base, length) => Array.from({ length }, (_, power) => base ** power);
const UNITS = {
  bytes: { text: bytes, marks: [0, ...powers(10, 13).slice(2)] },
  packets: { text: compact, marks: powers(10, 10) },
  port: { text: String, marks: [0, 22, 80, 443, 1024, 8080, 32768] },
  seconds: { text: seconds, marks: [0, 1, 10, 60, 600, 3600, 86400] },
};
const MISSING = -1; // where a flow that lacks the quantity lies on its axis
const SIZES = ["bytes_sent", "bytes_returned"];
const POWER_ITERATIONS = 30;

/** Every axis on offer, as `{name, title, read(features), ticks(low, high), logarithmic}`. */
export function axesOf(map) {
  const scales = new Map(map.axes.map((scale) => [scale.feature, scale]));
  const single = map.features.map((feature, index) => ({
    name: feature,
    title: scales.size ? words(feature) : feature,
    read: (point) => point[index],
    ticks: scales.has(feature) ? unitTicks(scales.get(feature)) : linearTicks,
    logarithmic: scales.has(feature),
  }));
  const [sent, returned] = SIZES.map((size) => single.find(({ name }) => name === size));
  const larger = (point) => Math.max(sent.read(point), returned.read(point));
  return [
    ...single,
    ...(scales.size ? [{ ...sent, name: "bytes", title: "bytes, larger direction", read: larger }] : []),
    ...(map.features.length > 2 ? principalAxes(map.items) : []),
  ];
}

/** The names of the two to open on. One-way flows have one size each, so by both sizes they would lie on two lines. */
export function defaultAxes({ axes, features, items, default_axes }) {
  const oneWay = items.filter(({ center }) => SIZES.some((size) => center[features.indexOf(size)] < 0));
  if (axes.length && oneWay.length > items.length / 2) return ["bytes", "service_port"];
  return default_axes ?? [features[0], features[0]];
}

function unitTicks({ unit, steps, floor }) {
  const { text, marks } = UNITS[unit];
  const ticks = marks.map((mark) => ({
    at: steps * Math.log2(1 + mark / floor),
    text: mark ? text(mark) : "0",
  }));
  return (low, high) => [{ at: MISSING, text: "n/a" }, ...ticks].filter(({ at }) => low <= at && at <= high);
}

const dot = (left, right) => left.reduce((sum, value, index) => sum + value * right[index], 0);

/** The two directions in which these micro-clusters differ most, with long tails drawn in. */
function principalAxes(items) {
  const columns = items[0].center.map((_, axis) => items.map(({ center }) => center[axis]));
  const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
  const medians = columns.map((column) => Float64Array.from(column).sort()[column.length >> 1]);
  const spreads = columns.map(
    (column, axis) => mean(column.map((value) => Math.abs(value - medians[axis]))) || 1,
  );
  const tamed = (point) => point.map((value, axis) => Math.asinh((value - medians[axis]) / spreads[axis]));

  let rows = items.map(({ center }) => tamed(center));
  const middle = medians.map((_, axis) => mean(rows.map((row) => row[axis])));
  rows = rows.map((row) => row.map((value, axis) => value - middle[axis]));
  return [1, 2].map((rank) => {
    let direction = middle.map((_, axis) => Math.cos(axis + rank));
    for (let round = 0; round < POWER_ITERATIONS; round++) {
      const scores = rows.map((row) => dot(row, direction));
      const pull = middle.map((_, axis) =>
        rows.reduce((sum, row, index) => sum + row[axis] * scores[index], 0),
      );
      const length = Math.hypot(...pull) || 1;
      direction = pull.map((value) => value / length);
    }
    rows = rows.map((row) => {
      const score = dot(row, direction);
      return row.map((value, axis) => value - score * direction[axis]);
    });
    return {
      name: `direction ${rank}`,
      title: `all features, direction ${rank}`,
      read: (point) => dot(tamed(point), direction),
      ticks: (low, high) => linearTicks(low, high).map(({ at }) => ({ at, text: "" })),
      logarithmic: true,
    };
  });
}
