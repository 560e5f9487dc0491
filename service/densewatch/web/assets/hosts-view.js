// The home hosts, or those that a search by address, network, name or role finds.

import { addressLink } from "./addresses.js";
import { html } from "./dom.js";
import { bytes, count, counted, momentText } from "./format.js";
import { empty, panel, picker, table, whenRead } from "./parts.js";
import { linkTo, place } from "./place.js";
import { roleLink } from "./roles-view.js";

const LISTED = 500;

export function hostsView({ read }) {
  const { q, role } = place();
  const roles = read("roles").value?.items ?? [];
  const answer = read("hosts", { q, role, limit: LISTED });
  const columns = (hosts) => [
    { title: "Address", cell: ({ address }) => addressLink(address) },
    hosts.some(({ name }) => name) && { title: "Name", cell: ({ name }) => html("span.given", name ?? "–") },
    hosts.some(({ zone }) => zone) && { title: "Zone", cell: ({ zone }) => html("span.given", zone ?? "–") },
    { title: "Role", cell: ({ role, role_title }) => roleLink(role, role_title) },
    { title: "Flows", numeric: true, cell: ({ flows }) => count(flows) },
    { title: "Sent", numeric: true, cell: ({ bytes_sent }) => bytes(bytes_sent) },
    { title: "Received", numeric: true, cell: ({ bytes_received }) => bytes(bytes_received) },
    { title: "Last seen", numeric: true, cell: ({ last_seen }) => momentText(last_seen) },
  ];
  const list = ({ items, total, isPartial }) => [
    items.length ? table(columns(items), items, ({ address }) => ({ key: address })) : nothingFound(q, role),
    total > items.length &&
      empty(`Only the busiest ${count(items.length)} are listed. Search to find the others.`),
    isPartial && empty("A report holds only the busiest hosts. hosts.csv has them all."),
  ];
  const controls = [
    answer.value && html("span.legend", counted(answer.value.total, "host")),
    roles.length > 0 &&
      picker("role", "Role", [["", "Any role"], ...roles.map((one) => [one.id, one.title]), [-1, "No role"]]),
  ];
  return panel("hosts", q ? `Hosts that match ${q}` : "Hosts", controls, whenRead(answer, list));
}

function nothingFound(q, role) {
  if (!q && !role)
    return empty(
      "No home host has been seen. ",
      html("a", { href: linkTo({ view: "status" }) }, "See the home networks"),
    );
  return empty("No home host matches.", /[g-z]/i.test(q ?? "") && " Names come from the inventory file.");
}
