// One alert: what happened, the evidence for it, and what can be done.

import { hostLink, serviceTag, withLinks } from "./addresses.js";
import { addressesOf, alertChips, alertSpan } from "./alert-list.js";
import { html } from "./dom.js";
import { downloadButton, recordTable } from "./flows.js";
import { bytes, count, counted, exact, momentText, number, periodText, seconds, words } from "./format.js";
import { gaugePanel } from "./gauge.js";
import { button, empty, facts, joined, muted, notice, panel, table, whenRead } from "./parts.js";
import { linkWith } from "./place.js";
import { ruleName, VERDICTS } from "./terms.js";

const YES_OR_NO = ["udp", "other_protocol", "unanswered", "new_service"];

export function alertDetail(page, id) {
  const answer = page.read("alert", { id });
  const back = html("a.back", { href: linkWith({ alert: null, view: "alerts" }) }, "‹ All alerts");
  if (answer.error?.status === 404) {
    const cause = page.isLive
      ? "The link may be wrong, or the alert past retention."
      : "The link may be to another report.";
    return [back, notice("warning", `There is no alert ${id}.`, cause)];
  }
  return [
    back,
    whenRead(answer, (alert) => [
      heading(page, alert),
      alert.gauge && gaugePanel(alert),
      alert.explanation.length > (alert.gauge ? 1 : 0) && explanation(alert, page.holdsFlows),
      records(page, alert),
    ]),
  ];
}

function heading(page, alert) {
  const { review, names = {} } = alert;
  const host = (address) => hostLink(address, names[address]);
  const tops = (entries, draw) =>
    entries.length > 0 && entries.map((entry) => html("div", draw(entry), muted(` ×${count(entry.flows)}`)));
  return html(
    "section.heading",
    { id: "alert", key: alert.id },
    html(
      "p.line",
      alertChips(alert, page.isLive),
      joined(alert.rules.map((rule) => ruleName(rule, page.holdsFlows))),
    ),
    html("h2", withLinks(alert.summary, addressesOf(alert))),
    page.actions && buttons(page, alert),
    facts([
      ["Host", alert.hosts.length > 0 && alert.hosts.map((address) => html("div", host(address)))],
      ["Zone", alert.zone],
      ["Seen", periodText(...alertSpan(alert))],
      ["Raised", alert.raised && momentText(alert.raised)],
      [
        "Review",
        review
          ? joined([`${VERDICTS[review.verdict].done}, ${momentText(review.created_at)}`, review.comment])
          : page.isLive && "unreviewed",
      ],
      ["Id", html("code", alert.id)],
    ]),
    facts([
      ["Sources", tops(alert.top_sources, ({ addr }) => host(addr))],
      ["Destinations", tops(alert.top_destinations, ({ addr }) => host(addr))],
      ["Services", tops(alert.top_ports, serviceTag)],
    ]),
  );
}

function buttons({ actions, holdsFlows }, alert) {
  const others = Object.entries(VERDICTS).filter(([verdict]) => verdict !== alert.review?.verdict);
  return html(
    "div.buttons",
    others.map(([verdict, { action }]) => button(action, () => actions.review([alert], verdict))),
    alert.state !== "silenced" && button("Silence", () => actions.silence(matchersOf(alert), holdsFlows)),
    alert.review && button("Undo verdict", () => actions.unreview(alert)),
  );
}

/** A silence that hides this alert and little else. */
function matchersOf({ topic, rule, host, src_addr, dst_addr, flows, top_ports: [service] }) {
  if (host) return { topic, rule, host };
  return {
    topic,
    rule,
    src_cidr: src_addr,
    dst_cidr: dst_addr,
    port: service?.flows > 0.9 * flows ? service.port : null,
  };
}

function explanation(alert, holdsFlows) {
  const ofRecords = (feature, value) => (holdsFlows ? quantity(feature, value) : exact(value));
  const amount = alert.gauge ? measured : ofRecords;
  const columns = [
    { title: "Feature", cell: ({ feature }) => (holdsFlows ? words(feature) : feature) },
    {
      title: "Actual",
      numeric: true,
      cell: ({ feature, actual }) => html("strong", amount(feature, actual)),
    },
    { title: "Usual", numeric: true, cell: ({ feature, usual }) => amount(feature, usual) },
  ];
  return panel("explanation", "What stands out", null, table(columns, alert.explanation));
}

/** A rule's counts fade, so they have fractions. Its usual is 0 also where it has no history. */
function measured(feature, value) {
  return value ? quantity(feature, value >= 10 ? Math.round(value) : value) : "none known";
}

function quantity(feature, value) {
  if (YES_OR_NO.includes(feature) && (value === 0 || value === 1)) return value ? "yes" : "no";
  if (feature === "service_port") return value.toFixed(0);
  if (feature.includes("bytes")) return bytes(value);
  return feature === "duration" ? seconds(value) : number(value);
}

function records({ read, holdsFlows, noun }, alert) {
  const answer = read("flows", { id: alert.id });
  const items = answer.value?.items ?? [];
  const controls = items.length > 0 && [
    html("span.legend", `${count(items.length)} of ${counted(Math.max(alert.flows, items.length), noun)}`),
    downloadButton(items, `alert-${alert.id}.csv`),
  ];
  const content = () => (items.length ? recordTable(items) : empty(`This alert holds no ${noun}s.`));
  return panel("flows", holdsFlows ? "Flows" : "Records", controls, whenRead(answer, content));
}
