// What was counted in each interval, by cluster, under a lane of events and a lane of alerts.

import { alertKey, alertMarks, alertSpan } from "./alert-list.js";
import { changeText, EVENT_MARKS } from "./changes.js";
import {
  boxWithin,
  chart,
  hideTooltip,
  linear,
  intervalAt,
  showTooltip,
  ticksAcross,
  ticksUp,
} from "./chart.js";
import { html, svg } from "./dom.js";
import {
  bytes,
  compact,
  count,
  dateAt,
  isDate,
  momentText,
  percent,
  periodText,
  position,
  seconds,
} from "./format.js";
import { colorOf, nameTag, NOISE } from "./identity.js";
import { empty, muted, panel, picker } from "./parts.js";
import { place } from "./place.js";
import { linearTicks, timeTicks } from "./ticks.js";

const MARGIN = { left: 64, right: 22, top: 32, bottom: 22 };
const PERIODS = [
  [300, "5 minutes"],
  [3600, "Hour"],
  [86400, "Day"],
  [604800, "Week"],
];
const MEASURES = {
  flows: { label: "Flows", field: "flows", text: compact },
  bytes: { label: "Bytes", field: "bytes", text: bytes },
  share: { label: "Share of flows", field: "flows", text: percent, isShare: true },
  "byte-share": { label: "Share of bytes", field: "bytes", text: percent, isShare: true },
};
const LISTED = 8;

/** `context` has the `changes`, `alerts`, `at`, `focus`, `goTo(position)`, and the `inputs` that they follow from. */
export function timelinePanel(page, whole, context) {
  const title = page.holdsFlows ? "Traffic over time" : "Records over time";
  if (!whole?.times.length) return panel("timeline-panel", title, null, empty("Not enough history yet."));
  const timed = isDate(whole.times[0]);
  const { period, periodPicker } = page.isLive && timed ? choosePeriod(whole, context.alerts) : {};
  const timeline = (period && page.read("period", { period }).last) || whole;
  const measures = Object.entries(MEASURES).filter(([, { field }]) => timeline[field]);
  const [, measure] = measures.find(([name]) => name === place().measure) ?? measures[0];
  const bands = bandsOf(timeline, measure);

  const indexAt = (pointer) => intervalAt(pointer, MARGIN, timeline.times.length);
  const attributes = {
    id: "timeline",
    "aria-label": `${title}, by cluster`,
    onclick: (pointer) => pointer.target.closest("a") || context.goTo(edge(timeline, indexAt(pointer) + 1)),
    onpointermove: (pointer) => describe(pointer, timeline, bands, measure, indexAt(pointer)),
  };
  const label = ({ label, isShare }) => (page.holdsFlows ? label : isShare ? "Share" : "Records");
  const controls = [
    html(
      "span.legend",
      `in each ${timed ? seconds(timeline.interval) : `${count(timeline.interval)} records`}`,
    ),
    timeline.counted_since != null &&
      html("span.legend", `counted since ${momentText(timeline.counted_since)}`),
    picker(
      "measure",
      "Measure",
      measures.map(([name, one]) => [name, label(one)]),
    ),
    periodPicker,
  ];
  const draw = (width, height) =>
    drawTimeline(boxWithin(width, height, MARGIN), timeline, bands, measure, context);
  const drawing = chart(attributes, [timeline, measure, context.at, context.focus, ...context.inputs], draw);
  return panel("timeline-panel", title, controls, drawing, legend(bands));
}

/** Where an interval begins, as a position. */
const edge = ({ times, interval }, index) => position(times[0]) + index * interval;

/** By default, the shortest period that shows the start of each open warning or critical alert. */
function choosePeriod(whole, alerts) {
  const age = (moment) => edge(whole, whole.times.length) - position(moment);
  const periods = PERIODS.filter(([length]) => 2 * length < age(whole.earliest));
  if (!periods.length) return {};
  const ages = alerts
    .filter(({ state, severity }) => state === "open" && severity !== "info")
    .map((alert) => age(alertSpan(alert)[0]));
  const [period] =
    (place().period
      ? periods.find(([length]) => String(length) === place().period)
      : periods.find(([length]) => ages.length && 1.25 * Math.max(...ages) < length)) ?? [];
  return {
    period,
    periodPicker: picker("period", "Period", [["", "Automatic"], ["all", "All history"], ...periods]),
  };
}

function bandsOf(timeline, { field, isShare }) {
  const totals = timeline[field];
  // From before an upgrade there are shares of flows, but no counts.
  const share = (one, index) =>
    totals[index] ? one[field][index] / totals[index] : field === "flows" ? (one.shares?.[index] ?? 0) : 0;
  const rest = totals.map((total, index) =>
    timeline.series.reduce((left, one) => left - one[field][index], total),
  );
  return [...timeline.series, { cluster: NOISE, title: "All the rest", [field]: rest }].map((one) => ({
    id: one.cluster,
    title: one.title,
    values: one[field].map((value, index) => Math.max(0, isShare ? share(one, index) : value)),
  }));
}

const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (bands, size) =>
  bands
    .filter((band) => size(band) > 0)
    .sort((a, b) => size(b) - size(a))
    .slice(0, LISTED);

const legend = (bands) =>
  html(
    "p.legend.keys",
    largest(bands, ({ values }) => sum(values)).map(({ id, title }) => nameTag(id, title)),
    html("span.marks", "▲ appeared ▼ ended ◆ merged ◇ split", alertKey()),
  );

function describe(pointer, timeline, bands, { text }, index) {
  if (timeline.times[index] == null || pointer.target.closest(".event, a")) return hideTooltip();
  const edges = [index, index + 1].map((index) => edge(timeline, index));
  const listed = largest(bands, ({ values }) => values[index]);
  showTooltip(
    pointer,
    html("strong", periodText(...(isDate(timeline.times[0]) ? edges.map(dateAt) : edges))),
    listed.map(({ id, title, values }) => html("p", nameTag(id, title), muted(` ${text(values[index])}`))),
    listed.length === 0 && html("p.muted", "Nothing was counted."),
  );
}

function drawTimeline(box, timeline, bands, measure, { changes, alerts, at, focus }) {
  const { times } = timeline;
  const [start, end] = [edge(timeline, 0), edge(timeline, times.length)];
  const most = measure.isShare ? 1 : Math.max(1, ...timeline[measure.field]);
  const [across, up] = [linear(start, end, box.left, box.right), linear(0, most, box.bottom, box.top)];

  // Steps, since a slope would put traffic in intervals that had none.
  const steps = (levels) =>
    levels.flatMap((level, index) =>
      [index, index + 1].map((side) => `${across(edge(timeline, side))},${up(level)}`),
    );
  let floor = times.map(() => 0);
  const polygons = bands.map(({ id, values }) => {
    const lower = steps(floor).reverse();
    floor = floor.map((level, index) => level + values[index]);
    const points = [...steps(floor), ...lower].join(" ");
    return svg("polygon.band", {
      key: id,
      points,
      style: colorOf(id),
      class: (focus ?? id) !== id && "dimmed",
    });
  });

  // Where events crowd, the largest cluster's stands for them.
  const bySize = changes.filter(({ at }) => position(at) > start).sort((a, b) => a.size - b.size);
  const marked = new Map(bySize.map((change) => [Math.round(across(position(change.at)) / 12), change]));
  const mark = (change) =>
    svg(
      "text.event",
      {
        x: across(position(change.at)),
        y: box.top - 19,
        "text-anchor": "middle",
        style: colorOf(change.cluster),
      },
      EVENT_MARKS[change.kind],
      svg("title", changeText(change)),
    );
  const cursor = at != null && across(position(at));
  return [
    ticksUp(
      box,
      linearTicks(0, most, 4, (value) => (value ? measure.text(value) : "0")),
      up,
    ),
    ticksAcross(box, timeTicks(start, end, box.right - box.left, isDate(times[0])), across),
    polygons,
    [...marked.values()].map(mark),
    alertMarks(alerts, start, across, box.top - 15),
    cursor !== false && svg("line.cursor", { x1: cursor, x2: cursor, y1: box.top, y2: box.bottom }),
  ];
}
