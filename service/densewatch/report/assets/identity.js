// Each cluster's colour and name, which it keeps while the page is open.

import { html } from "./dom.js";

export const NOISE = -1;
const COLORS = 14;
const REMEMBERED = 2000;
const SERVICES = {
  22: "SSH", 23: "Telnet", 25: "SMTP", 53: "DNS", 67: "DHCP", 80: "HTTP", 88: "Kerberos", 123: "NTP",
  137: "NetBIOS", 161: "SNMP", 389: "LDAP", 443: "HTTPS", 445: "SMB", 514: "Syslog", 873: "rsync",
  993: "IMAP", 1433: "SQL Server", 1883: "MQTT", 1900: "SSDP", 2049: "NFS", 3306: "MySQL", 3389: "RDP",
  5060: "SIP", 5353: "mDNS", 5432: "PostgreSQL", 6379: "Redis", 8883: "MQTT", 9092: "Kafka",
};

const known = new Map();

export const forgetClusters = () => known.clear();

/** Learn the clusters on show. A newcomer takes the colour that fewest of the others have. */
export function meetClusters(clusters, series) {
  const shown = [...new Set([...clusters.map(({ id }) => id), ...series.map(({ cluster }) => cluster)])];
  const uses = Array(COLORS).fill(0);
  for (const id of shown) if (known.has(id)) uses[known.get(id).color]++;
  for (const id of shown.filter((id) => !known.has(id))) {
    const color = uses.indexOf(Math.min(...uses));
    uses[color]++;
    known.set(id, { color });
  }
  for (const { cluster, label } of series) known.get(cluster).name ??= label;
  for (const cluster of clusters) known.get(cluster.id).name = shortName(cluster);
  if (known.size > REMEMBERED) for (const id of known.keys()) if (!shown.includes(id)) known.delete(id);
}

function shortName({ label, typical }) {
  if (!typical) return label;
  const [service] = label.split(", ");
  const name = service === "udp/443" ? "QUIC" : (SERVICES[service.match(/^\w+\/(\d+)$/)?.[1]] ?? service);
  return typical.rev_bytes === 0 ? `${name}, no reply` : name;
}

export const colorOf = (id) => ({
  "--color": known.has(id) ? `var(--cluster-${known.get(id).color})` : "var(--noise)",
});

export const nameOf = (id) => (id === NOISE ? "No cluster" : (known.get(id)?.name ?? `Cluster ${id}`));

export const nameTag = (id) => html("span.name", html("i.dot", { style: colorOf(id) }), nameOf(id));
