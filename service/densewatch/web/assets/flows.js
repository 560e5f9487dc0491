// Single records: as a line, as a table, and as a file to download.

import { endpoint } from "./addresses.js";
import { html } from "./dom.js";
import { bytes, clockTime, count, dayText, exact, exactMoment, seconds } from "./format.js";
import { button, muted, table } from "./parts.js";

const PROTOCOLS = { 1: "icmp", 6: "tcp", 17: "udp", 47: "gre", 50: "esp", 58: "icmpv6", 132: "sctp" };

const isFlow = (record) => "src_addr" in record;
const protocol = ({ proto }) => PROTOCOLS[proto] ?? proto ?? "–";
/** A sampled flow stands for this many times its counters. */
const scaled = (record, field) =>
  record[field] == null ? null : record[field] * (record.sampling_rate || 1);

export function recordLine(record) {
  if (!isFlow(record))
    return Object.entries(record).map(([name, value]) =>
      html("span.value", muted(`${name} `), exact(value), " "),
    );
  return [
    `${protocol(record)} `,
    endpoint(record.src_addr, record.src_port),
    " → ",
    endpoint(record.dst_addr, record.dst_port),
    `, ${bytes(scaled(record, "bytes"))}`,
    record.rev_bytes != null && ` out, ${bytes(scaled(record, "rev_bytes"))} back`,
  ];
}

const FLOW_COLUMNS = [
  { title: "Protocol", cell: ({ record }) => protocol(record) },
  { title: "Source", cell: ({ record }) => endpoint(record.src_addr, record.src_port) },
  { title: "Destination", cell: ({ record }) => endpoint(record.dst_addr, record.dst_port) },
  { title: "Sent", numeric: true, cell: ({ record }) => bytes(scaled(record, "bytes")) },
  { title: "Returned", numeric: true, cell: ({ record }) => bytes(scaled(record, "rev_bytes")) },
  { title: "Packets", numeric: true, cell: ({ record }) => count(scaled(record, "packets")) },
  { title: "Duration", numeric: true, cell: ({ record }) => seconds(record.duration) },
];

/** A date that all the rows share stands once, in the title. */
function timeColumn(times) {
  const days = new Set(times.map(dayText));
  const [title, text] = days.size === 1 ? [dayText(times[0]), clockTime] : ["Time", exactMoment];
  return times.length > 0 && { title, cell: ({ time }) => (time ? html("time", text(time)) : "–") };
}

/** Each item has `partition`, `offset`, `time` and `record`. */
export function recordTable(items, leading = []) {
  const holdsFlows = items.some(({ record }) => isFlow(record));
  const columns = [
    ...leading,
    timeColumn(items.map(({ time }) => time).filter(Boolean)),
    ...(holdsFlows ? FLOW_COLUMNS : [{ title: "Values", cell: ({ record }) => recordLine(record) }]),
    {
      title: "Offset",
      numeric: true,
      cell: ({ partition, offset }) =>
        html("span.muted", { title: `Partition ${partition}, offset ${offset}` }, `${partition}@${offset}`),
    },
  ];
  return table(columns, items, ({ partition, offset }) => ({ key: `${partition}@${offset}` }));
}

/** The file is made here, since a report has no API to ask. */
export const downloadButton = (items, name) =>
  button("Download CSV", () => {
    const rows = items.map(({ record, ...position }) => ({ ...record, ...position }));
    const href = URL.createObjectURL(new Blob([csv(rows)], { type: "text/csv" }));
    html("a", { href, download: name }).click();
    URL.revokeObjectURL(href);
  });

function csv(rows) {
  const names = [...new Set(rows.flatMap(Object.keys))];
  // A spreadsheet would run text that begins like a formula.
  const quoted = (text) => `"${text.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
  const cell = (value) => (typeof value === "string" ? quoted(value) : (value ?? ""));
  return [names, ...rows.map((row) => names.map((name) => row[name]))]
    .map((row) => `${row.map(cell).join(",")}\r\n`)
    .join("");
}
