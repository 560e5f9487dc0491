// Each cluster's name, and the colour that it keeps while the page is open.

import { html } from "./dom.js";
import { bytes } from "./format.js";

export const NOISE = -1;
const COLORS = 14;
const REMEMBERED = 2000;
const SERVICES = {
  22: "SSH",
  23: "Telnet",
  25: "SMTP",
  53: "DNS",
  67: "DHCP",
  80: "HTTP",
  88: "Kerberos",
  123: "NTP",
  137: "NetBIOS",
  161: "SNMP",
  389: "LDAP",
  443: "HTTPS",
  445: "SMB",
  514: "Syslog",
  873: "rsync",
  993: "IMAP",
  1433: "SQL Server",
  1883: "MQTT",
  1900: "SSDP",
  2049: "NFS",
  3306: "MySQL",
  3389: "RDP",
  5060: "SIP",
  5353: "mDNS",
  5432: "PostgreSQL",
  6379: "Redis",
  8883: "MQTT",
  9092: "Kafka",
  "udp/443": "QUIC",
  icmp: "ICMP",
  icmpv6: "ICMPv6",
};

const colors = new Map();
let names = new Map();

export const forgetClusters = () => colors.clear();

/** Learn the clusters on show. A newcomer takes the colour that fewest of the others have. */
export function meetClusters(clusters, series, events) {
  const shown = new Set([...clusters.map(({ id }) => id), ...series.map(({ cluster }) => cluster)]);
  const uses = Array(COLORS).fill(0);
  for (const id of shown) if (colors.has(id)) uses[colors.get(id)]++;
  for (const id of shown) {
    if (colors.has(id)) continue;
    colors.set(id, uses.indexOf(Math.min(...uses)));
    uses[colors.get(id)]++;
  }
  if (colors.size > REMEMBERED) for (const id of colors.keys()) if (!shown.has(id)) colors.delete(id);

  const shorten = clusters.some(({ typical }) => typical) ? serviceName : (label) => label;
  const labelled = [...events, ...series, ...clusters].filter(({ label }) => label);
  names = new Map(labelled.map(({ id, cluster, label }) => [id ?? cluster, shorten(label)]));
  // One service often makes several clusters, which their sizes tell apart.
  for (const [name, namesakes] of Map.groupBy(clusters, ({ id }) => names.get(id))) {
    if (namesakes.length === 1) continue;
    for (const { id, typical } of namesakes)
      if (typical?.bytes != null) names.set(id, `${name}, ${bytes(typical.bytes)}`);
  }
}

/** "HTTPS" for "tcp/443, 2.1 kB out, 48 kB back". */
function serviceName(label) {
  const [service] = label.split(", ");
  const name = SERVICES[service] ?? SERVICES[service.match(/^\w+\/(\d+)$/)?.[1]] ?? service;
  return label.endsWith("nothing back") ? `${name}, no reply` : name;
}

export const colorOf = (id) => ({
  "--color": colors.has(id) ? `var(--cluster-${colors.get(id)})` : "var(--noise)",
});

export const nameOf = (id) => (id === NOISE ? "No cluster" : (names.get(id) ?? `Cluster ${id}`));

export const nameTag = (id) => html("span.name", html("i.dot", { style: colorOf(id) }), nameOf(id));
