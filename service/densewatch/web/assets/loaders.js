// What the live page asks the API for, under the names by which views read it.

import { ApiError, get, path } from "./api.js";

const HEALTH_TIMEOUT_MS = 10_000;
const MOST_OPEN = 1000;

async function health() {
  const quick = (target) => get(target, {}, { timeout: HEALTH_TIMEOUT_MS });
  const [status, topics] = await Promise.all(["status", "topics"].map(quick));
  return { status, topics: topics.items };
}

/** With no filter, what needs attention is listed however many alerts have come since. */
async function alerts(filter) {
  const extras =
    filter.state || filter.review ? [] : [{ state: "open", limit: MOST_OPEN }, { review: "unreviewed" }];
  const pages = await Promise.all([{}, ...extras].map((extra) => get("alerts", { ...filter, ...extra })));
  const items = new Map(pages.flatMap(({ items }) => items).map((alert) => [alert.id, alert]));
  return { items: [...items.values()], hasMore: pages[0].next_cursor != null };
}

async function alert({ id }) {
  const found = await get(path`alerts/${id}`);
  // A mistyped id may name another route, such as "counts".
  if (!found.id) throw new ApiError("There is no such alert.", 404);
  return found;
}

/** The clusters and the map of one moment. */
async function picture({ topic, ...query }, previous) {
  const clusters = await get(path`topics/${topic}/clusters`, query);
  if (JSON.stringify(clusters) === JSON.stringify(previous?.clusters)) return previous;
  return { clusters, map: await get(path`topics/${topic}/micro-clusters`, query) };
}

async function silences({ topic, host }) {
  const { items } = await get("silences", { host });
  return { items: items.filter((silence) => (silence.topic ?? topic) === topic) };
}

/** The verdicts that teach the workers something. */
async function reviews({ topic }) {
  const pages = await Promise.all(
    ["accepted", "confirmed"].map((verdict) => get("reviews", { topic, verdict, limit: 1000 })),
  );
  return { items: pages.flatMap(({ items }) => items) };
}

const ofTopic =
  (route) =>
  ({ topic, ...query }) =>
    get(path`topics/${topic}/${route}`, query);

export const LOADERS = {
  health,
  partitions: ({ topic }) => get("partitions", { topic }),
  counts: ({ topic }) => get("alerts/counts", { topic }),
  alerts,
  alert,
  flows: ({ id }) => get(path`alerts/${id}/flows`),
  silences,
  hostSilences: silences,
  reviews,
  picture,
  timeline: ofTopic("timeline"),
  period: ofTopic("timeline"),
  events: ofTopic("events"),
  outliers: ofTopic("outliers"),
  hosts: ofTopic("hosts"),
  host: ({ topic, address }) => get(path`topics/${topic}/hosts/${address}`),
  roles: ofTopic("roles"),
  rejected: ({ topic }) => get("rejected", { topic, limit: 20 }),
};
