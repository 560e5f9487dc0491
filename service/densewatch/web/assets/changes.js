// What changed: clusters that appeared, ended, merged or split.

import { byId, fill, html } from "./dom.js";
import { isDate, momentText, position } from "./format.js";
import { nameOf, nameTag } from "./identity.js";

export const EVENT_MARKS = { birth: "▲", death: "▼", merge: "◆", split: "◇" };
const LISTED = 50;
const LONGEST_NEWS_SECONDS = 3600;

function phrase({ kind, cluster, others }, name) {
  const rest =
    others.length > 2
      ? [`${others.length} clusters`]
      : others.flatMap((other, index) => [index ? " and " : "", name(other)]);
  return {
    birth: [name(cluster), " appeared"],
    death: [name(cluster), " ended"],
    merge: [name(cluster), " absorbed ", ...rest],
    split: [...rest, " split from ", name(cluster)],
  }[kind];
}

export const eventText = (event) => phrase(event, nameOf).join("");

/** The clusters that appeared in the last quarter of the history, or the last hour if that is shorter. */
export function newcomers(clusters, timeline) {
  if (!timeline || timeline.times.length < 2) return [];
  const [start, end] = [timeline.times[0], timeline.times.at(-1)].map(position);
  const since =
    end - Math.min((end - start) / 4, isDate(timeline.times[0]) ? LONGEST_NEWS_SECONDS : Infinity);
  const isNew = ({ shares }) => position(timeline.times[shares.findIndex((share) => share > 0)]) > since;
  const fresh = new Set(timeline.series.filter(isNew).map(({ cluster }) => cluster));
  return clusters.filter(({ id }) => fresh.has(id));
}

export function drawChanges(events) {
  const rows = events
    .slice(0, LISTED)
    .map((event) => html("div.row", html("p", phrase(event, nameTag)), html("time", momentText(event.at))));
  fill(
    byId("changes"),
    rows.length ? rows : html("p.empty", "No cluster has appeared, ended, merged or split."),
  );
}
