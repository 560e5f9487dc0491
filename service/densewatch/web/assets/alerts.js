// Alerts, most urgent first, each opening to its explanation.

import { byId, fill, html, table } from "./dom.js";
import { bytes, count, momentText, number, position, recordText, seconds, words } from "./format.js";

export const SEVERITIES = ["critical", "warning", "info"];
export const KINDS = { outliers: "Outliers", new_cluster: "New cluster", surge: "Surge" };
const YES_OR_NO = ["udp", "other_protocol", "unanswered", "new_service"];
const LISTED = 200;

const expanded = new Set();
let featured = null;

/** List this alert first, and open. */
export function featureAlert(id) {
  if (id !== featured) expanded.add(id);
  featured = id;
}

export const alertSpan = (alert) => [
  alert.first_seen ?? alert.first_record,
  alert.last_seen ?? alert.last_record,
];

/** Open ones by severity, then the rest; the latest first within each. A report ranks all by severity. */
function byUrgency(alerts, isLive) {
  const rank = ({ id, state, severity }) => {
    if (id === featured) return -1;
    return state === "open" || !isLive ? SEVERITIES.indexOf(severity) : SEVERITIES.length;
  };
  return alerts.toSorted(
    (a, b) => rank(a) - rank(b) || position(alertSpan(b)[0]) - position(alertSpan(a)[0]),
  );
}

/** `actions` has `accept`, `unaccept` and `silence` on the live page, and is absent from a report. */
export function drawAlerts(alerts, whenEmpty, actions) {
  const cards = byUrgency(alerts, Boolean(actions))
    .slice(0, LISTED)
    .map((alert) => card(alert, actions));
  const more = alerts.length > LISTED && html("p.empty", `Only the first ${LISTED} are listed.`);
  fill(byId("alerts"), cards.length ? [cards, more] : html("p.empty", whenEmpty));
}

function card(alert, actions) {
  const [first] = alertSpan(alert);
  const settled = actions && alert.state !== "open";
  return html(
    "details.alert",
    {
      class: !settled && alert.severity,
      open: expanded.has(alert.id),
      ontoggle: ({ target }) => (target.open ? expanded.add(alert.id) : expanded.delete(alert.id)),
    },
    html(
      "summary",
      { "data-key": alert.id },
      html(
        "span.facts",
        html("span.chip", settled ? alert.state : alert.severity),
        `${KINDS[alert.kind]} · ${momentText(first)}`,
      ),
      html("span", alert.summary),
    ),
    detail(alert, actions),
  );
}

function detail(alert, actions) {
  const tops = (title, entries, name) =>
    entries.length > 0 &&
    html(
      "div",
      html("h3", title),
      entries.map((entry, index) => [
        index ? ", " : "",
        name(entry),
        html("span.muted", ` ×${count(entry.flows)}`),
      ]),
    );
  const button = (label, action) =>
    html("button", { "data-key": alert.id + label, onclick: () => action(alert) }, label);
  const isFlow = alert.top_ports.length > 0;
  const amount = (feature, value) => (isFlow ? quantity(feature, value) : number(value));
  const reasons = [
    { title: "What stands out", cell: ({ feature }) => (isFlow ? words(feature) : feature) },
    {
      title: "Actual",
      numeric: true,
      cell: ({ feature, actual }) => html("strong", amount(feature, actual)),
    },
    { title: "Usual", numeric: true, cell: ({ feature, usual }) => amount(feature, usual) },
  ];
  const samples = alert.samples.map(({ partition, offset, record }) =>
    html("div", html("code", html("span.muted", `${partition}@${offset} `), recordText(record))),
  );
  return html(
    "div.detail",
    actions &&
      html(
        "div.buttons",
        alert.state === "accepted"
          ? button("Undo acceptance", actions.unaccept)
          : button("Accept as normal", actions.accept),
        alert.state !== "silenced" && button("Silence", actions.silence),
      ),
    alert.explanation.length > 0 && table(reasons, alert.explanation),
    tops("Sources", alert.top_sources, ({ addr }) => addr),
    tops("Destinations", alert.top_destinations, ({ addr }) => addr),
    tops("Services", alert.top_ports, ({ proto, port }) => (port == null ? proto : `${proto}/${port}`)),
    samples.length > 0 && html("div.samples", html("h3", "Samples, by partition and offset"), samples),
    html("p.muted", `${alertSpan(alert).map(momentText).join(" to ")} · id ${alert.id}`),
  );
}

function quantity(feature, value) {
  if (YES_OR_NO.includes(feature) && (value === 0 || value === 1)) return value ? "yes" : "no";
  if (feature === "service_port") return value.toFixed(0);
  if (feature.includes("bytes")) return bytes(value);
  return feature === "duration" ? seconds(value) : number(value);
}
