// The pieces that every view is made of.

import { html } from "./dom.js";
import { adjust, place } from "./place.js";

export const notice = (tone, title, text) => html(`p.notice.${tone}`, html("strong", title), " ", text);
export const chip = (tone, text, title) => html("span.chip", { class: tone, title }, text);
export const empty = (...text) => html("p.empty", ...text);
export const muted = (...text) => html("span.muted", text);
export const button = (label, onclick) => html("button", { type: "button", key: label, onclick }, label);

export const panel = (id, title, controls, ...content) =>
  html("section", { id }, html("div.bar", html("h2", title), controls), content);

/** The items that are present, with a separator between them. */
export const joined = (items, separator = " · ") =>
  items.filter(Boolean).flatMap((item, index) => (index ? [separator, item] : [item]));

/** `draw(value)` once there is an answer; until then, why there is none. */
export function whenRead({ value, error }, draw) {
  if (value !== undefined) return draw(value);
  return error ? empty({ role: "alert" }, error.message) : empty("Loading…");
}

/** A list of `[term, description]`, less those with no description. */
export const facts = (entries) =>
  html(
    "dl.facts",
    entries
      .filter((entry) => entry?.[1])
      .map(([term, description]) => html("div", { key: term }, html("dt", term), html("dd", description))),
  );

/** A choice among `[value, label]` pairs that is kept in the URL as `field`. */
export function picker(field, label, choices, usual = choices[0][0]) {
  const value = choices.some(([value]) => String(value) === place()[field]) ? place()[field] : usual;
  const onchange = ({ target }) => adjust({ [field]: target.value === String(usual) ? null : target.value });
  return html(
    "select",
    { id: `${field}-picker`, "aria-label": label, value: String(value), onchange },
    choices.map(([value, text]) => html("option", { value: String(value) }, text)),
  );
}

export const meter = (share, style = {}) =>
  html("i.meter", { style: { ...style, "--share": `${(100 * share).toFixed(1)}%` } });

/** A table of `{title, cell, numeric}` columns. Where it would not fit, each row becomes labelled lines. */
export function table(columns, rows, rowAttributes = () => ({})) {
  const shown = columns.filter(Boolean);
  const alignment = ({ numeric }) => ({ class: numeric && "number" });
  const header = (column) => html("th", alignment(column), column.title);
  const cell = (column, row) =>
    html("td", { ...alignment(column), "data-title": column.title }, column.cell(row));
  const line = (row) =>
    html(
      "tr",
      rowAttributes(row),
      shown.map((column) => cell(column, row)),
    );
  return html(
    "div.table",
    { style: { "--columns": shown.length } },
    html("table", html("thead", html("tr", shown.map(header))), html("tbody", rows.map(line))),
  );
}
