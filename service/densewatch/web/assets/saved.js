// The answers that a report holds, under the names by which views read them.

import { addressesOf } from "./alert-list.js";
import { byId } from "./dom.js";
import { holds, isNetwork } from "./networks.js";
import { total } from "./notices.js";

export const saved = JSON.parse(byId("saved").textContent);

const pictureOf = (answers) => ({ clusters: answers.clusters, map: answers["micro-clusters"] });
const [present, past] = [[saved, ...saved.granularities].map(pictureOf), saved.past.map(pictureOf)];
const timeline = { ...saved.timeline, history: past.map(({ clusters }) => clusters.at) };

export const GRANULARITIES = present.map(({ clusters }) => clusters.granularity).sort((a, b) => a - b);

const matches = (wanted, value) => wanted == null || String(wanted) === String(value);

function hosts({ q, role, limit }) {
  const isSought = ({ address, name }) =>
    isNetwork(q)
      ? holds(q, address)
      : address.startsWith(q.toLowerCase()) || name?.toLowerCase().includes(q.toLowerCase());
  const found = saved.hosts.items.filter((host) => matches(role, host.role) && (q == null || isSought(host)));
  return {
    items: found.slice(0, limit),
    total: found.length,
    isPartial: saved.hosts.total > saved.hosts.items.length,
  };
}

const FINDERS = {
  alerts: ({ severity, rule, cidr }) => ({
    items: saved.alerts.items.filter(
      (alert) =>
        matches(severity, alert.severity) &&
        alert.rules.some((one) => matches(rule, one)) &&
        (cidr == null || addressesOf(alert).some((address) => holds(cidr, address))),
    ),
    hasMore: total(saved.counts.items, "count") > saved.alerts.items.length,
  }),
  alert: ({ id }) => saved.alerts.items.find((alert) => alert.id === id),
  flows: ({ id }) => saved.flows[id],
  picture: ({ at, granularity }) =>
    at == null
      ? present.find(({ clusters }) => clusters.granularity === granularity)
      : past.find(({ clusters }) => clusters.at === at),
  timeline: () => timeline,
  hosts,
  host: ({ address }) => saved.host[address] ?? saved.hosts.items.find((host) => host.address === address),
};

export function read(name, parameters = {}) {
  const value = name in FINDERS ? FINDERS[name](parameters) : saved[name];
  return value
    ? { value, last: value }
    : { error: { status: 404, message: "This report does not hold that." } };
}
