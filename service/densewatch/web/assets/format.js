// Numbers, times and flows as text.

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const twoDigits = formatter({ maximumSignificantDigits: 2 });
const threeDigits = formatter({ maximumSignificantDigits: 3 });
const fourDigits = formatter({ maximumSignificantDigits: 4 });

export const count = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const counted = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const words = (name) => name.replaceAll("_", " ");

export function number(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 1e12 || (size > 0 && size < 1e-4)) return value.toExponential(2);
  return size >= 1000 ? count(value) : fourDigits(value);
}

export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return `${(100 * share).toFixed(share > 0 && share < 0.0995 ? 1 : 0)}%`;
}

function inUnits(value, units, digits = threeDigits) {
  if (value == null) return "–";
  const [size, name] = units.findLast(([size]) => value >= 0.9995 * size) ?? units[0];
  return `${digits(value / size)} ${name}`;
}

export const bytes = (value) =>
  inUnits(value, [
    [1, "B"],
    [1e3, "kB"],
    [1e6, "MB"],
    [1e9, "GB"],
    [1e12, "TB"],
  ]);

export function seconds(value) {
  const units = [
    [0.001, "ms"],
    [1, "s"],
    [60, "min"],
    [3600, "h"],
    [86400, "d"],
  ];
  return inUnits(value, units, twoDigits);
}

/** A moment is an ISO date, or a record count where the records carry no time. */
export const isDate = (moment) => typeof moment === "string";
export const position = (moment) => (isDate(moment) ? Date.parse(moment) / 1000 : moment);

export function momentText(moment) {
  if (!isDate(moment)) return `record ${count(moment)}`;
  const date = new Date(moment);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(
    "en-GB",
    today ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" },
  );
}

function endpoint(address, port) {
  if (!port) return address ?? "?";
  return address?.includes(":") ? `[${address}]:${port}` : `${address ?? "?"}:${port}`;
}

export function recordText(record) {
  if (!("src_addr" in record)) {
    return Object.entries(record)
      .map(([name, value]) => `${name}=${Number.isFinite(value) ? number(value) : value}`)
      .join(" ");
  }
  const ends = `${endpoint(record.src_addr, record.src_port)} → ${endpoint(record.dst_addr, record.dst_port)}`;
  return `${ends}, ${bytes(record.bytes)}${record.rev_bytes == null ? "" : ` / ${bytes(record.rev_bytes)} back`}`;
}
