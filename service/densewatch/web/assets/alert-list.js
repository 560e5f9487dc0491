// Alerts as a list, most urgent first.

import { html, svg } from "./dom.js";
import { momentText, position } from "./format.js";
import { chip, joined } from "./parts.js";
import { linkTo } from "./place.js";
import { ruleName, SEVERITIES, VERDICTS } from "./terms.js";

export const alertSpan = (alert) => [
  alert.first_seen ?? alert.first_record,
  alert.last_seen ?? alert.last_record,
];

export const addressesOf = ({ src_addr, dst_addr, hosts, top_sources, top_destinations }) =>
  [src_addr, dst_addr, ...hosts, ...[...top_sources, ...top_destinations].map(({ addr }) => addr)].filter(
    Boolean,
  );

const isHidden = ({ state }) => state === "silenced" || state === "accepted";
const needsAttention = (alert) => !isHidden(alert) && (alert.state === "open" || !alert.review);

/** Open ones, then those that ended unreviewed, each by severity; then the rest. A file has no "now" to be open at. */
function byUrgency(alerts, isLive) {
  const rank = (alert) => {
    if (!needsAttention(alert)) return 2 * SEVERITIES.length;
    return SEVERITIES.indexOf(alert.severity) + (isLive && alert.state !== "open" ? SEVERITIES.length : 0);
  };
  const began = (alert) => position(alertSpan(alert)[0]);
  return alerts.toSorted((a, b) => rank(a) - rank(b) || began(b) - began(a));
}

export function alertChips({ severity, state, review }, isLive) {
  const verdict = VERDICTS[review?.verdict];
  return [
    chip(severity, severity),
    (isLive || isHidden({ state })) &&
      state !== review?.verdict &&
      chip(state === "open" ? "open" : "plain", state),
    verdict && chip(verdict.tone ?? "plain", verdict.done, review.comment),
  ];
}

const linkToAlert = ({ id }) => linkTo({ alert: id });

/** `linkOf(alert)` is where a click leads, and `before(alert)` what stands at the start of its row. */
export const alertList = ({ isLive, holdsFlows }, alerts, { linkOf = linkToAlert, current, before } = {}) =>
  html(
    "ul.alerts",
    byUrgency(alerts, isLive).map((alert) =>
      html(
        "li.alert",
        {
          key: alert.id,
          class: needsAttention(alert) && alert.severity,
          "aria-current": alert.id === current && "true",
        },
        before?.(alert),
        html(
          "a",
          { href: linkOf(alert) },
          html(
            "span.line",
            alertChips(alert, isLive),
            html("span", joined([ruleName(alert.rule, holdsFlows), alert.name])),
            html("time", momentText(alertSpan(alert)[0])),
          ),
          html("span", alert.summary),
        ),
      ),
    ),
  );

export const alertKey = () =>
  html(
    "span.legend.severities",
    SEVERITIES.map((severity) => html(`i.key.${severity}`)),
    "alerts",
  );

/** For a chart over time: a mark as long as each alert that reaches past `start`, in a lane for each severity. */
export const alertMarks = (alerts, start, across, top) =>
  alerts
    .filter((alert) => position(alertSpan(alert)[1]) >= start)
    .map((alert) => {
      const [from, to] = alertSpan(alert).map(position).map(across);
      const shape = {
        x: from - 2,
        y: top + 4 * SEVERITIES.indexOf(alert.severity),
        width: to - from + 4,
        height: 3,
        rx: 1.5,
      };
      return svg(
        "a",
        { key: alert.id, href: linkToAlert(alert), tabindex: -1 },
        svg(`rect.incident.${alert.severity}`, shape),
        svg("title", alert.summary),
      );
    });
