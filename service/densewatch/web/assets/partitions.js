// The health of partitions: a table, and notices of what is wrong or not ready.

import { byId, fill, html, table } from "./dom.js";
import { count, counted, momentText, number, percent, seconds } from "./format.js";

export const total = (partitions, field) => partitions.reduce((sum, partition) => sum + partition[field], 0);

export const notice = (tone, title, text) => html(`p.notice.${tone}`, html("strong", title), " ", text);

export function partitionNotices(partitions, isLive) {
  const failing = partitions.filter(({ problem }) => problem);
  const learning = partitions.filter(({ warm_up, accepted }) => accepted && !warm_up.done);
  const slowest = learning.toSorted((a, b) => a.warm_up.progress - b.warm_up.progress)[0]?.warm_up;
  const some = (chosen) =>
    partitions.length > 1 ? ` in ${count(chosen.length)} of ${counted(partitions.length, "partition")}` : "";
  return [
    failing.length > 0 && notice("critical", `Trouble${some(failing)}:`, failing[0].problem),
    slowest &&
      notice(
        "info",
        isLive ? `Learning what is normal${some(learning)}.` : "Too little data to judge.",
        `Warm-up is ${percent(slowest.progress)} done, and needs ${slowest.waiting_for}. It raises no alerts.`,
      ),
  ];
}

function health({ problem, stale, warm_up, accepted }) {
  if (problem) return html("span.chip.critical", { title: problem }, "failing");
  if (stale) return html("span.chip.warning", "stale");
  if (!accepted) return html("span.chip", "empty");
  return warm_up.done ? html("span.chip.good", "watching") : html("span.chip.info", "warming up");
}

const counter = (title, field) => ({ title, numeric: true, cell: (partition) => number(partition[field]) });

export function drawPartitions(partitions, isLive) {
  const reasons = ({ rejected_by_reason }) =>
    Object.entries(rejected_by_reason)
      .map(([reason, amount]) => `${reason}: ${count(amount)}`)
      .join(", ");
  const columns = [
    { title: "Partition", cell: ({ partition }) => partition },
    isLive && { title: "Health", cell: health },
    {
      title: "Warm-up",
      cell: ({ warm_up }) =>
        warm_up.done ? "done" : [html("progress", { value: warm_up.progress }), percent(warm_up.progress)],
    },
    { title: "Feed", cell: ({ feed }) => feed ?? "–" },
    counter("Accepted", "accepted"),
    counter("Outliers", "outliers"),
    counter("Skipped", "skipped"),
    {
      title: "Rejected",
      numeric: true,
      cell: (partition) => html("span", { title: reasons(partition) }, count(partition.rejected)),
    },
    isLive && counter("Lag", "lag"),
    {
      title: "Stream time",
      numeric: true,
      cell: ({ stream_time }) => (stream_time ? momentText(stream_time) : "–"),
    },
    isLive && {
      title: "Reported",
      numeric: true,
      cell: ({ age }) => (age < 2 ? "now" : `${seconds(Math.round(age))} ago`),
    },
  ];
  fill(byId("partitions"), table(columns.filter(Boolean), partitions));
}
