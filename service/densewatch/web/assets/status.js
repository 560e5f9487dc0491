// Whether the live page is current, and if not, why.

import { byId, fill, html } from "./dom.js";
import { compact, count, counted, momentText, position, seconds } from "./format.js";
import { notice, partitionNotices, total } from "./partitions.js";

const RATE_WINDOW_SECONDS = 10;
const OLD_SECONDS = 600;

let readings = [];

export function showStatus(tone, text, notices) {
  fill(byId("status"), html("span.chip", { class: tone }, text));
  fill(byId("notices"), notices);
  document.querySelector("main").classList.toggle("outdated", tone === "critical");
}

/** Records a second over the last few looks at this topic; null until they span some seconds. */
function rateOf({ topic, accepted }) {
  const now = Date.now() / 1000;
  const earlier = readings.filter((reading) => reading.topic === topic && reading.accepted <= accepted);
  readings = [
    ...earlier.filter(({ at }, index) => now - at < RATE_WINDOW_SECONDS || index === earlier.length - 1),
    { topic, accepted, at: now },
  ];
  const [oldest] = readings;
  return now - oldest.at < RATE_WINDOW_SECONDS / 3 ? null : (accepted - oldest.accepted) / (now - oldest.at);
}

export function showHealth(topic, partitions, problems, sidecar) {
  const rate = rateOf(topic);
  const stale = partitions.filter((partition) => partition.stale);
  const isStopped = stale.length === partitions.length;
  const newest = partitions
    .map(({ stream_time }) => stream_time)
    .filter(Boolean)
    .sort()
    .at(-1);
  const isOld = !isStopped && newest && Date.now() / 1000 - position(newest) > OLD_SECONDS;
  const age = seconds(Math.round(Math.min(...stale.map(({ age }) => age))));
  const listed = (numbers) =>
    `${numbers.length > 1 ? "partitions" : "partition"} ${numbers.slice(0, 12).join(", ")}${numbers.length > 12 ? ", …" : ""}`;
  const notices = [
    sidecar.stale
      ? notice("critical", "Stale:", sidecar.sidecar_problems.join("; "))
      : sidecar.sidecar_problems.map((problem) => notice("warning", "The API reports:", problem)),
    problems.map((problem) => notice("warning", "Clusters are not current:", problem)),
    stale.length > 0 &&
      !sidecar.stale &&
      notice(
        isStopped ? "critical" : "warning",
        "Stale.",
        `No worker has reported ${isStopped ? "this topic" : listed(topic.stale)} for ${age}. Check that it runs and can reach Kafka.`,
      ),
    topic.missing.length > 0 &&
      notice(
        "warning",
        "Incomplete.",
        `Nothing is known of ${listed(topic.missing)}. To cover other hosts, start the API with --brokers.`,
      ),
    !topic.accepted &&
      !isStopped &&
      notice("info", "No records yet.", "The worker is running, but has accepted nothing from this topic."),
    isOld &&
      notice(
        "warning",
        "Old data.",
        `The newest record is from ${momentText(newest)}, with ${counted(total(partitions, "lag"), "message")} still to read.`,
      ),
    partitionNotices(partitions, true),
  ];
  if (isStopped || sidecar.stale) showStatus("critical", "Stale", notices);
  else if (partitions.some(({ problem }) => problem)) showStatus("warning", "Failing", notices);
  else if (rate === 0) showStatus(null, "Idle", notices);
  else
    showStatus(
      "good",
      rate == null ? "Live" : `Live · ${rate < 1000 ? count(Math.ceil(rate)) : compact(rate)} records/s`,
      notices,
    );
}
