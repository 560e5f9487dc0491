// Whether the live page is current, and if not, why.

import { compact, count, counted, momentText, position, seconds } from "./format.js";
import { moments, shardsOf, streamNotices, total } from "./notices.js";
import { notice } from "./parts.js";

const RATE_WINDOW_SECONDS = 10;
const OLD_SECONDS = 600;

let readings = [];

/** Records a second over the last few looks at this topic; null until they span some seconds. */
function rateOf({ topic, accepted }, now) {
  const earlier = readings.filter((reading) => reading.topic === topic && reading.accepted <= accepted);
  if (earlier.at(-1)?.at !== now)
    readings = [
      ...earlier.filter(({ at }, index) => now - at < RATE_WINDOW_SECONDS || index === earlier.length - 1),
      { topic, accepted, at: now },
    ];
  const [oldest] = readings;
  return now - oldest.at < RATE_WINDOW_SECONDS / 3 ? null : (accepted - oldest.accepted) / (now - oldest.at);
}

/** Why the host stage is not at work, if it is not. */
function ruleTrouble(page) {
  const shard = shardsOf(page).find(({ problem, stale }) => problem || stale);
  return (
    shard && (shard.problem ?? `No worker has reported the host stage for ${seconds(Math.round(shard.age))}.`)
  );
}

/** The `{tone, text}` of the status chip, and the `notices` that explain it. */
export function healthOf(page, topic, answeredAt) {
  const { partitions, status: sidecar } = page;
  const rate = rateOf(topic, position(answeredAt));
  const stale = partitions.filter((partition) => partition.stale);
  const trouble = ruleTrouble(page);
  const isStopped = stale.length === partitions.length;
  const newest = moments(partitions, "stream_time").at(-1);
  const isOld = !isStopped && newest && Date.now() / 1000 - position(newest) > OLD_SECONDS;
  const age = seconds(Math.round(Math.min(...stale.map(({ age }) => age))));
  const listed = (numbers) =>
    `${numbers.length > 1 ? "partitions" : "partition"} ${numbers.slice(0, 12).join(", ")}${numbers.length > 12 ? ", …" : ""}`;
  const notices = [
    sidecar.stale
      ? notice("critical", "Stale:", sidecar.sidecar_problems.join("; "))
      : sidecar.sidecar_problems.map((problem) => notice("warning", "The API reports:", problem)),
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
    !isStopped && !sidecar.stale && trouble && notice("warning", "The rules are not being applied.", trouble),
    streamNotices(page),
  ];
  if (isStopped || sidecar.stale) return { tone: "critical", text: "Stale", notices };
  if (trouble || partitions.some(({ problem }) => problem))
    return { tone: "warning", text: "Failing", notices };
  if (rate === 0) return { text: "Idle", notices };
  const pace = rate == null ? "" : ` · ${rate < 1000 ? count(Math.ceil(rate)) : compact(rate)} records/s`;
  return isOld
    ? { tone: "warning", text: `Old data${pace}`, notices }
    : { tone: "good", text: `Live${pace}`, notices };
}
