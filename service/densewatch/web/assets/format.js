// Numbers and times as text.

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const twoDigits = formatter({ maximumSignificantDigits: 2 });
const threeDigits = formatter({ maximumSignificantDigits: 3 });
const fourDigits = formatter({ maximumSignificantDigits: 4 });
const whole = formatter({ maximumFractionDigits: 0 });

export const count = (value) => (value == null ? "–" : whole(value));
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const plural = (amount, noun) => (amount === 1 ? noun : `${noun}s`);
export const counted = (amount, noun) => `${count(amount)} ${plural(amount, noun)}`;
export const words = (name) => name.replaceAll("_", " ");

export function number(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 1e12 || (size > 0 && size < 1e-4)) return value.toExponential(2);
  return size >= 1000 ? count(value) : fourDigits(value);
}

/** A value from the user's own data, whose last digits may be what matters. */
export const exact = (value) => (Number.isFinite(value) ? String(+value.toPrecision(8)) : String(value));

export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share < 1 && share >= 0.995) return ">99%";
  return `${(100 * share).toFixed(share > 0 && share < 0.0995 ? 1 : 0)}%`;
}

function inUnits(value, units, digits = threeDigits) {
  if (value == null) return "–";
  const [size, name] = units.findLast(([size]) => value >= 0.9995 * size) ?? units[0];
  return `${digits(value / size)} ${name}`;
}

export const bytes = (value) =>
  inUnits(value && Math.round(value), [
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

const dateFormatter = (options) => new Intl.DateTimeFormat("en-GB", options).format;
const day = dateFormatter({ dateStyle: "medium" });
const minute = dateFormatter({ timeStyle: "short" });
const second = dateFormatter({ timeStyle: "medium" });

export const dayText = (moment) => day(new Date(moment));
export const clockTime = (moment) => second(new Date(moment));
export const dateAt = (epochSeconds) => new Date(1000 * epochSeconds).toISOString();

/** Today's times need no date, except in a report, which may be printed and read later. */
const isToday = (date) => !document.getElementById("saved") && day(date) === day(new Date());

export function momentText(moment) {
  if (moment == null) return "–";
  if (!isDate(moment)) return `record ${count(moment)}`;
  const date = new Date(moment);
  return isToday(date) ? second(date) : `${day(date)}, ${minute(date)}`;
}

export function exactMoment(moment) {
  const date = new Date(moment);
  return isToday(date) ? second(date) : `${day(date)}, ${second(date)}`;
}

export function periodText(from, to) {
  if (from == null) return "–";
  if (!isDate(from)) return `records ${count(from)} to ${count(to)}`;
  const [start, end] = [new Date(from), new Date(to)];
  if (day(start) === day(end)) return `${exactMoment(from)} to ${second(end)}`;
  return `${day(start)}, ${minute(start)} to ${day(end)}, ${minute(end)}`;
}

export const timeZone = () => Intl.DateTimeFormat().resolvedOptions().timeZone;
