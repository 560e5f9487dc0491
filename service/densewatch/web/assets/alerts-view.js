// The view of alerts: a list to filter and review in bulk, beside the one that is chosen.

import { alertDetail } from "./alert-detail.js";
import { alertList } from "./alert-list.js";
import { html } from "./dom.js";
import { count } from "./format.js";
import { button, empty, panel, picker, whenRead } from "./parts.js";
import { adjust, linkWith, place } from "./place.js";
import { reviewRows, silenceRows } from "./silences.js";
import { rulesOf, SEVERITIES, VERDICTS } from "./terms.js";

const [FIRST_LIMIT, LAST_LIMIT] = [100, 1000];
const MOST_IN_BULK = 1000;
const FILTERS = {
  "": ["Open first", {}],
  unreviewed: ["Unreviewed", { review: "unreviewed" }],
  open: ["Open", { state: "open" }],
  resolved: ["Resolved", { state: "resolved" }],
  acknowledged: ["Acknowledged", { review: "acknowledged" }],
  accepted: ["Accepted", { state: "accepted" }],
  confirmed: ["Hostile", { review: "confirmed" }],
  silenced: ["Silenced", { state: "silenced" }],
};

const selected = new Set();

export function alertsView(page) {
  const { show, severity, rule, more, alert } = place();
  const filter = { ...FILTERS[show]?.[1], severity, rule };
  const answer = page.read("alerts", { ...filter, limit: more ? LAST_LIMIT : FIRST_LIMIT });
  const pickers = [
    page.isLive &&
      picker(
        "show",
        "Which alerts",
        Object.entries(FILTERS).map(([value, [label]]) => [value, label]),
      ),
    picker("severity", "Severity", [["", "Any severity"], ...SEVERITIES.map((name) => [name, name])]),
    picker("rule", "Rule", [["", "Any rule"], ...Object.entries(rulesOf(page.holdsFlows))]),
  ];
  const list = ({ items, hasMore }) => [
    page.actions && items.length > 0 && bulkBar(page, items),
    html(
      "div.scroll",
      items.length === 0 && empty(Object.values(filter).some(Boolean) ? "No such alerts." : "No alerts."),
      alertList(page, items, {
        current: alert,
        linkOf: ({ id }) => linkWith({ alert: id }),
        before: page.actions && ((one) => checkbox(page, [one], "Select this alert")),
      }),
      hasMore &&
        empty(
          more || !page.isLive
            ? `Only ${count(items.length)} are listed.`
            : button("Show more", () => adjust({ more: 1 })),
        ),
    ),
  ];
  return html(
    "div.alerts-view",
    { class: alert && "chosen" },
    panel("alerts", "Alerts", html("div.filters", pickers), whenRead(answer, list)),
    html("div.stack", alert ? alertDetail(page, alert) : standing(page)),
  );
}

function checkbox(page, alerts, label) {
  const onchange = ({ target }) => {
    for (const { id } of alerts) target.checked ? selected.add(id) : selected.delete(id);
    page.redraw();
  };
  return html("input", {
    type: "checkbox",
    "aria-label": label,
    checked: alerts.every(({ id }) => selected.has(id)),
    onchange,
  });
}

/** A verdict goes only to selected alerts that are on show. */
function bulkBar(page, alerts) {
  const chosen = alerts.filter(({ id }) => selected.has(id)).slice(0, MOST_IN_BULK);
  const review = async (verdict) => {
    if (await page.actions.review(chosen, verdict)) selected.clear();
    page.redraw();
  };
  return html(
    "div.bulk",
    html(
      "label",
      checkbox(page, alerts, "Select all"),
      chosen.length ? `${count(chosen.length)} selected` : "Select all",
    ),
    chosen.length > 0 &&
      Object.entries(VERDICTS).map(([verdict, { verb }]) => button(verb, () => review(verdict))),
  );
}

function standing({ read, actions, isLive, topic, holdsFlows }) {
  if (!isLive) return html("section", empty("Choose an alert to see its evidence."));
  const rows =
    (draw, none) =>
    ({ items }) =>
      items.length ? draw(items, actions) : empty(none);
  return [
    panel(
      "silences",
      "Silences",
      actions && button("New silence", () => actions.silence({ topic }, holdsFlows)),
      whenRead(read("silences"), rows(silenceRows, "No silence is in force.")),
    ),
    panel(
      "reviews",
      "Accepted and confirmed",
      null,
      whenRead(read("reviews"), rows(reviewRows, "Nothing has been accepted or confirmed.")),
    ),
  ];
}
