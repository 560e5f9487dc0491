// Cluster shares over time, under a lane of events and a lane of alerts.

import { alertSpan, SEVERITIES } from "./alerts.js";
import { linearTicks } from "./axes.js";
import { EVENT_MARKS, eventText } from "./changes.js";
import { byId, fill, hideTooltip, html, offer, showTooltip, sizeOf, svg } from "./dom.js";
import { compact, isDate, momentText, percent, position } from "./format.js";
import { colorOf, nameOf, nameTag, NOISE } from "./identity.js";

const MARGIN = { left: 64, right: 16, top: 32, bottom: 24 };
const PERIODS = [
  [300, "5 minutes"],
  [3600, "Hour"],
  [86400, "Day"],
  [604800, "Week"],
];
const TIME_STEPS = [1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 43200, 86400, 604800, 2592000];
const LISTED_SHARES = 8;

const chart = byId("timeline");
const period = byId("period");
let drawn = null;

export function connectTimeline(redraw, goTo) {
  period.addEventListener("change", redraw);
  chart.addEventListener("pointerleave", hideTooltip);
  chart.addEventListener("click", (pointer) => drawn && goTo(drawn.times[indexAt(pointer)]));
  chart.addEventListener("pointermove", (pointer) => {
    if (!drawn || pointer.target.closest(".event, .incident")) return hideTooltip();
    const index = indexAt(pointer);
    const largest = drawn.series
      .filter(({ shares }) => shares[index] > 0)
      .sort((a, b) => b.shares[index] - a.shares[index]);
    showTooltip(
      pointer,
      html("strong", momentText(drawn.times[index])),
      largest
        .slice(0, LISTED_SHARES)
        .map(({ cluster, shares }) =>
          html("p", nameTag(cluster), html("span.muted", ` ${percent(shares[index])}`)),
        ),
    );
  });
}

function indexAt({ clientX }) {
  const distances = drawn.xs.map((x) => Math.abs(chart.getBoundingClientRect().left + x - clientX));
  return distances.indexOf(Math.min(...distances));
}

export function drawTimeline(timeline, events, alerts, at, focus) {
  drawn = null;
  period.hidden = true;
  if (!timeline || timeline.times.length < 2) {
    return fill(
      chart,
      svg("text", { x: "50%", y: "45%", "text-anchor": "middle" }, "Not enough history yet."),
    );
  }
  const { times, series } = within(timeline, alerts);
  const { width, height } = sizeOf(chart);
  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, height - MARGIN.bottom];
  const [start, end] = [position(times[0]), position(times.at(-1))];
  const across = (moment) =>
    left + (right - left) * Math.min(1, Math.max(0, (position(moment) - start) / (end - start)));
  const up = (share) => bottom - (bottom - top) * Math.min(1, share);
  const xs = times.map(across);
  drawn = { times, series, xs };

  // A band is named at its left end, if it is thick and level there.
  const underName = 1 + xs.findIndex((x) => x > left + 100);
  const isSteady = (shares) =>
    shares[0] * (bottom - top) > 13 &&
    shares.slice(0, underName).every((share) => Math.abs(share - shares[0]) < 0.1);
  let floor = times.map(() => 0);
  const rest = { cluster: NOISE, shares: times.map(() => 1) };
  const bands = [...series, rest].map(({ cluster, shares }) => {
    const edge = (levels) => levels.map((level, index) => `${xs[index].toFixed(1)},${up(level).toFixed(1)}`);
    const lower = edge(floor).reverse();
    const middle = up(floor[0] + shares[0] / 2);
    floor = floor.map((level, index) => level + shares[index]);
    const points = [...edge(floor), ...lower].join(" ");
    const hasRoom = cluster !== NOISE && isSteady(shares);
    return svg(
      "g",
      { style: colorOf(cluster), class: (focus ?? cluster) !== cluster && "dimmed" },
      svg("polygon.band", { points }),
      hasRoom && svg("text.band-name", { x: left + 8, y: middle + 4 }, nameOf(cluster)),
    );
  });

  // Where events crowd, the largest cluster's stands for them.
  const bySize = events.filter(({ at }) => position(at) > start).sort((a, b) => a.size - b.size);
  const marked = new Map(bySize.map((event) => [Math.round(across(event.at) / 12), event]));

  const ticks = isDate(times[0])
    ? timeTicks(start, end, (right - left) / 90)
    : linearTicks(start, end).map(({ at }) => ({ at, text: compact(at) }));
  fill(
    chart,
    bands,
    [0, 0.5, 1].map((share) =>
      svg("text", { x: left - 6, y: up(share) + 4, "text-anchor": "end" }, percent(share)),
    ),
    ticks.map(({ at, text }) =>
      svg("text", { x: across(at), y: bottom + 15, "text-anchor": "middle" }, text),
    ),
    [...marked.values()].map((event) =>
      svg(
        "text.event",
        { x: across(event.at), y: top - 19, "text-anchor": "middle", style: colorOf(event.cluster) },
        EVENT_MARKS[event.kind],
        svg("title", eventText(event)),
      ),
    ),
    alerts
      .filter((alert) => position(alertSpan(alert)[1]) >= start)
      .map((alert) => {
        const [from, to] = alertSpan(alert).map(across);
        const shape = {
          x: from - 2,
          y: top - 15 + 4 * SEVERITIES.indexOf(alert.severity),
          width: to - from + 4,
          height: 3,
          rx: 1.5,
        };
        return svg(`rect.incident.${alert.severity}`, shape, svg("title", alert.summary));
      }),
    at != null && svg("line.cursor", { x1: across(at), x2: across(at), y1: top, y2: bottom }),
  );
}

/** The part of the timeline in the chosen period: by default the shortest that shows the open alerts begin. */
function within({ times, series }, alerts) {
  const age = (moment) => position(times.at(-1)) - position(moment);
  const periods = isDate(times[0]) ? PERIODS.filter(([length]) => 2 * length < age(times[0])) : [];
  const choices = [["", "Automatic"], [Infinity, "All history"], ...periods];
  offer(period, choices, choices.some(([value]) => String(value) === period.value) ? period.value : "");
  period.hidden = !periods.length;
  const ages = alerts.filter(({ state }) => state === "open").map((alert) => age(alertSpan(alert)[0]));
  const [fitting] = periods.find(([length]) => ages.length && 1.25 * Math.max(...ages) < length) ?? [
    Infinity,
  ];
  const chosen = Number(period.value) || fitting;
  const first = Math.max(
    0,
    times.findLastIndex((moment) => age(moment) >= chosen),
  );
  return {
    times: times.slice(first),
    series: series.map((one) => ({ ...one, shares: one.shares.slice(first) })),
  };
}

function timeTicks(start, end, most) {
  const step = TIME_STEPS.find((step) => (end - start) / step <= most) ?? (end - start) / most;
  const zone = -60 * new Date(1000 * start).getTimezoneOffset();
  const ticks = [];
  for (let at = Math.ceil((start + zone) / step) * step - zone; at <= end; at += step) {
    const isMidnight = step >= 86400 || (at + zone) % 86400 === 0;
    const style = isMidnight
      ? { day: "numeric", month: "short" }
      : { timeStyle: step < 60 ? "medium" : "short" };
    ticks.push({ at, text: new Date(1000 * at).toLocaleString("en-GB", style) });
  }
  return ticks;
}
