// One host: who it is, what it does and with whom, and what has been said about it.

import { activityPanel } from "./activity.js";
import { addressText, hostLink, serviceTag } from "./addresses.js";
import { alertList } from "./alert-list.js";
import { html } from "./dom.js";
import { bytes, count, momentText, percent, periodText, seconds } from "./format.js";
import { button, chip, empty, facts, joined, muted, notice, panel, table, whenRead } from "./parts.js";
import { isNetwork } from "./networks.js";
import { linkTo, place } from "./place.js";
import { roleLink } from "./roles-view.js";
import { silenceRows } from "./silences.js";

export function hostView(page) {
  const { host: address } = place();
  if (!isNetwork(address) || address.includes("/"))
    return notice("warning", `${address} is not an address.`, "Search for it instead.");
  const answer = page.read("host", { address });
  const alerts = page.read("alerts", { cidr: address, limit: 100 });
  const host = answer.error?.status === 404 ? null : answer.value;
  return html(
    "div.stack",
    { key: address },
    heading(page, address, answer, host),
    host?.activity && activityPanel(host.activity, alerts.value?.items ?? []),
    html("div.pair", alertsPanel(page, alerts), page.isLive && silencesPanel(page, address)),
    host?.conversations && [
      html("div.pair", services("used", host.services_used), services("offered", host.services_offered)),
      html(
        "div.pair",
        conversations("top", "Top conversations", host),
        conversations("newest", "Newest conversations", host),
      ),
    ],
  );
}

function heading({ isLive }, address, answer, host) {
  const title = html("h2", addressText(address), host?.name && ` ${host.name}`);
  if (answer.error?.status === 404) {
    const cause = `It is outside the home networks, or has not been seen${isLive ? "" : ", or is not among the hosts that this report holds"}.`;
    return html(
      "section.heading",
      { id: "host" },
      title,
      html("p.muted", `This address has no profile. ${cause}`),
    );
  }
  const cluster = ({ cluster, title }) => html("a", { href: linkTo({ cluster }) }, title);
  const describe = ({ peers = [], clusters = [], role_size }) => [
    facts([
      ["Zone", host.zone],
      ["Role", roleLink(host.role, host.role_title)],
      ["Seen", periodText(host.first_seen, host.last_seen)],
      ["Flows", count(host.flows)],
      ["Sent", bytes(host.bytes_sent)],
      ["Received", bytes(host.bytes_received)],
    ]),
    facts([
      [
        "Hosts like it",
        peers.length > 0 &&
          joined([
            ...peers.map(({ address, name }) => hostLink(address, name)),
            role_size > peers.length + 1 && muted(`${count(role_size - peers.length - 1)} more`),
          ]),
      ],
      ["Clusters", clusters.length > 0 && joined(clusters.map(cluster))],
    ]),
    !host.conversations &&
      html("p.muted", "A report holds the details only of hosts with alerts, and of the busiest."),
  ];
  return html("section.heading", { id: "host" }, title, whenRead(answer, describe));
}

function alertsPanel(page, answer) {
  const list = ({ items }) =>
    items.length
      ? alertList(page, items)
      : empty(page.isLive ? "No alert names it, silenced ones aside." : "No alert names it.");
  return panel("host-alerts", "Alerts", null, html("div.scroll", whenRead(answer, list)));
}

function silencesPanel({ read, actions, topic }, host) {
  const rows = ({ items }) => (items.length ? silenceRows(items, actions) : empty("No silence names it."));
  return panel(
    "silences",
    "Silences",
    actions && button("Silence this host", () => actions.silence({ topic, host }, true)),
    whenRead(read("hostSilences", { host }), rows),
  );
}

const VOLUMES = [
  { title: "Flows", numeric: true, cell: ({ flows }) => count(flows) },
  { title: "Bytes", numeric: true, cell: (row) => bytes(row.bytes) },
];

function services(side, rows) {
  const columns = [
    {
      title: "Service",
      cell: (row) => [serviceTag(row), row.scope === "outside" && [" ", chip("plain", "outside")]],
    },
    { title: side === "used" ? "Servers" : "Clients", numeric: true, cell: ({ peers }) => count(peers) },
    ...VOLUMES,
    rows.some(({ role_share }) => role_share != null) && {
      title: "Share of its role",
      numeric: true,
      cell: ({ role_share }) => percent(role_share),
    },
  ];
  return panel(
    `services-${side}`,
    `Services ${side}`,
    null,
    rows.length ? table(columns, rows) : empty("None that was answered."),
  );
}

function conversations(which, title, host) {
  const rows = host.conversations[which];
  const columns = [
    {
      title: "Peer",
      cell: ({ direction, peer, name }) => [
        muted(direction === "out" ? "to " : "from "),
        hostLink(peer, name),
      ],
    },
    {
      title: "Service",
      cell: (row) => [
        serviceTag(row),
        row.answered === 0 && [" ", chip("plain", "unanswered")],
        row.period != null && [" ", chip("info", `every ${seconds(row.period)}`)],
      ],
    },
    ...VOLUMES,
    {
      title: which === "newest" ? "First seen" : "Last seen",
      numeric: true,
      cell: (row) => momentText(which === "newest" ? row.first_seen : row.last_seen),
    },
  ];
  return panel(`conversations-${which}`, title, null, rows.length ? table(columns, rows) : empty("None."));
}
