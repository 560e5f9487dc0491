// What changed: clusters that appeared, ended, merged or split.

import { html } from "./dom.js";
import { isDate, momentText, position } from "./format.js";
import { nameTag } from "./identity.js";
import { empty, joined, panel } from "./parts.js";

export const EVENT_MARKS = { birth: "▲", death: "▼", merge: "◆", split: "◇" };
const LISTED = 50;
const LONGEST_NEWS_SECONDS = 3600;

/** The events, each with a `phrase(name)`. The clusters that the first look found are no change. */
export function changesOf(events, timeline) {
  const titles = new Map([...events, ...timeline.series].map(({ cluster, title }) => [cluster, title]));
  return events
    .filter(({ at }) => position(at) > position(timeline.history[0]))
    .map((event) => ({ ...event, phrase: (name) => phrase(event, (id) => name(id, titles.get(id))) }));
}

function phrase({ kind, cluster, others }, name) {
  const rest = others.length > 2 ? [`${others.length} clusters`] : joined(others.map(name), " and ");
  return {
    birth: [name(cluster), " appeared"],
    death: [name(cluster), " ended"],
    merge: [name(cluster), " absorbed ", ...rest],
    split: [...rest, " split from ", name(cluster)],
  }[kind];
}

export const changeText = ({ phrase }) => phrase((id, title) => title ?? `Cluster ${id}`).join("");

/** The clusters that appeared in the last quarter of the history, or the last hour if that is shorter. */
export function newcomers({ clusters, at }, changes, timeline) {
  const [start, end] = [timeline?.earliest, at].map(position);
  const since = end - Math.min((end - start) / 4, isDate(at) ? LONGEST_NEWS_SECONDS : Infinity);
  const born = changes
    .filter((change) => since < position(change.at) && position(change.at) <= end)
    .flatMap(({ kind, cluster, others }) => ({ birth: cluster, split: others })[kind]);
  return clusters.filter(({ id, state }) => born.includes(id) && state !== "ended");
}

export function changesPanel(changes) {
  const row = (change) =>
    html("div.row", html("p", change.phrase(nameTag)), html("time", momentText(change.at)));
  const rows = changes.slice(0, LISTED).map(row);
  return panel(
    "changes",
    "What changed",
    null,
    html("div.scroll", rows.length ? rows : empty("No cluster has appeared, ended, merged or split.")),
  );
}
