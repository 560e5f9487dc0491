// What a reader must know about the stream before trusting the rest: what was not read, or not judged, and why.

import { html } from "./dom.js";
import { count, counted, percent, seconds } from "./format.js";
import { notice } from "./parts.js";
import { linkTo } from "./place.js";
import { ruleName } from "./terms.js";

const NOTABLE_REJECTED_SHARE = 0.05; // of a live stream; a report tells of any

export const total = (rows, field) => rows.reduce((sum, row) => sum + row[field], 0);

/** The rows' times in this field, earliest first. */
export const moments = (rows, field) =>
  rows
    .map((row) => row[field])
    .filter(Boolean)
    .sort();

export const shardsOf = ({ status, topic }) =>
  status.host_stages.filter((shard) => shard.topic === (topic ?? shard.topic));

/** `[name, amount]` pairs from one field of every shard, with the largest amount for each name. */
export function acrossShards(page, field) {
  const entries = shardsOf(page).flatMap((shard) => Object.entries(shard[field]));
  return [...new Map(entries.sort(([, a], [, b]) => Math.abs(a) - Math.abs(b)))];
}

export const inactiveRules = (page) => acrossShards(page, "inactive_rules");

export const clockText = (error) => `${seconds(Math.abs(error))} ${error > 0 ? "slow" : "fast"}`;

const details = () => html("a", { href: linkTo({ view: "status" }) }, "Details");

export function streamNotices(page) {
  const { partitions, isLive } = page;
  const failing = partitions.filter(({ problem }) => problem);
  const learning = partitions.filter(({ warm_up, accepted }) => accepted && !warm_up.done);
  const slowest = learning.toSorted((a, b) => a.warm_up.progress - b.warm_up.progress)[0]?.warm_up;
  const unusedTime = partitions.find(({ unused_time_column }) => unused_time_column)?.unused_time_column;
  const some = (chosen) =>
    partitions.length > 1 ? ` in ${count(chosen.length)} of ${counted(partitions.length, "partition")}` : "";
  return [
    failing.length > 0 && notice("critical", `Trouble${some(failing)}:`, failing[0].problem),
    !failing.some(({ mostly_rejected }) => mostly_rejected) && rejectionNotice(page),
    slowest &&
      notice(
        "info",
        isLive ? `Learning what is normal${some(learning)}.` : "Too little data to judge.",
        `Warm-up is ${percent(slowest.progress)} done, and needs ${slowest.waiting_for}. Until then no record is scored${page.holdsFlows ? "; the rules on hosts warm up on their own, as Status shows" : ""}.`,
      ),
    clockNotice(page),
    unusedTime &&
      notice("info", `The column ${unusedTime} is not used.`, [
        "Records are counted, not dated. To date them by it, set ",
        html("code", `--time-column ${unusedTime}`),
        ".",
      ]),
  ];
}

function rejectionNotice({ partitions, isLive }) {
  const rejected = total(partitions, "rejected");
  const share = rejected / (rejected + total(partitions, "accepted"));
  const recent = Math.max(...partitions.map(({ recent_rejected_share }) => recent_rejected_share));
  if (!rejected || (isLive && Math.max(share, recent) < NOTABLE_REJECTED_SHARE)) return null;
  const lately =
    recent > Math.max(2 * share, NOTABLE_REJECTED_SHARE) ? `, and lately up to ${percent(recent)}` : "";
  return notice("warning", `${counted(rejected, "record")} rejected (${percent(share)}${lately}).`, [
    "Nothing here covers them. ",
    details(),
  ]);
}

function clockNotice(page) {
  const wrong = acrossShards(page, "clock_errors");
  if (!wrong.length) return null;
  const [exporter, error] = wrong.at(-1);
  return notice(
    "warning",
    wrong.length > 1 ? `${wrong.length} exporters have wrong clocks.` : "An exporter has a wrong clock.",
    [`${exporter} is ${clockText(error)}. The rules correct for it. `, details()],
  );
}

/** A line for the views on which an absence of alerts could mislead. */
export function inactiveNote(page) {
  const rules = inactiveRules(page);
  const names = rules.map(([rule]) => ruleName(rule).toLowerCase()).join(", ");
  const title = page.isLive ? "Not yet active:" : "Too little history for:";
  return rules.length > 0 && html("p.note", `${title} ${names}. `, details());
}
