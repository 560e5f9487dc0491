// The records that fit the baseline least, whether or not they led to an alert.

import { html } from "./dom.js";
import { downloadButton, recordTable } from "./flows.js";
import { number } from "./format.js";
import { empty, muted, panel, whenRead } from "./parts.js";

const LISTED = 200;

export function outliersView({ read, noun }) {
  const answer = read("outliers", { limit: LISTED });
  const found = answer.value?.items ?? [];
  const items = found.slice(0, LISTED).map(({ score, outlier, time, partition, offset, flow, values }) => ({
    score,
    outlier,
    time,
    partition,
    offset,
    record: flow ?? values,
  }));
  const score = {
    title: "Score",
    numeric: true,
    cell: ({ score, outlier }) => (outlier ? html("strong", number(score)) : muted(number(score))),
  };
  const controls = [
    html("span.legend", "Outliers are in bold."),
    items.length > 0 && downloadButton(items, "outliers.csv"),
  ];
  const content = () =>
    items.length ? recordTable(items, [score]) : empty(`No ${noun} has been scored lately.`);
  return panel("outliers", `Highest-scoring recent ${noun}s`, controls, whenRead(answer, content));
}
