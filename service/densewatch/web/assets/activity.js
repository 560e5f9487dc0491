// A host's activity over time, against its usual.

import { alertKey, alertMarks } from "./alert-list.js";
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
import { bytes, compact, dateAt, periodText, position, seconds } from "./format.js";
import { panel, picker } from "./parts.js";
import { place } from "./place.js";
import { linearTicks, timeTicks } from "./ticks.js";

const MARGIN = { left: 64, right: 24, top: 18, bottom: 24 };

export function activityPanel(activity, alerts) {
  const { times, interval } = activity;
  if (!times.length) return null;
  const [measure, text] = place().measure === "bytes" ? ["bytes", bytes] : ["flows", compact];
  const [values, usual] = [activity[measure], activity[`usual_${measure}`]];
  const edge = (index) => position(times[0]) + index * interval;
  const [start, end] = [edge(0), edge(times.length)];

  const draw = (width, height) => {
    const box = boxWithin(width, height, MARGIN);
    const most = Math.max(1, ...values, ...usual);
    const [across, up] = [linear(start, end, box.left, box.right), linear(0, most, box.bottom, box.top)];
    const sides = (index) => [across(edge(index)), across(edge(index + 1))];
    const bar = (value, index) => {
      const [left, right] = sides(index);
      return svg("rect", {
        x: left + 0.5,
        width: Math.max(1, right - left - 1),
        y: up(value),
        height: box.bottom - up(value),
      });
    };
    const level = (value, index) =>
      value == null ? "" : `M${sides(index)[0]} ${up(value)}H${sides(index)[1]}`;
    return [
      ticksUp(
        box,
        linearTicks(0, most, 4, (value) => (value ? text(value) : "0")),
        up,
      ),
      ticksAcross(box, timeTicks(start, end, box.right - box.left), across),
      svg("g.bars", values.map(bar)),
      svg("path.limit", { d: usual.map(level).join("") }),
      alertMarks(alerts, start, across, 2),
    ];
  };
  const describe = (pointer) => {
    const index = intervalAt(pointer, MARGIN, times.length);
    if (values[index] == null || pointer.target.closest("a")) return hideTooltip();
    const period = periodText(dateAt(edge(index)), dateAt(edge(index + 1)));
    showTooltip(
      pointer,
      html("strong", period),
      html("p", text(values[index]), usual[index] != null && `; usual is ${text(usual[index])}`),
    );
  };
  const controls = [
    html(
      "span.legend",
      html("i.key.bars"),
      `${measure} in each ${seconds(interval)}`,
      usual.some((value) => value != null)
        ? [html("i.key.limit"), "usual at that hour"]
        : " · no usual until a day has passed",
      alerts.length > 0 && alertKey(),
    ),
    picker("measure", "Measure", [
      ["flows", "Flows"],
      ["bytes", "Bytes"],
    ]),
  ];
  const attributes = {
    class: "chart plot",
    "aria-label": "Activity over time, against its usual",
    onpointermove: describe,
  };
  return panel("activity", "Activity", controls, chart(attributes, [activity, measure, ...alerts], draw));
}
