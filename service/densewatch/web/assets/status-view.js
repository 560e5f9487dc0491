// The state of the stream in full: the rules, the home networks, clocks, partitions and rejected records.

import { html } from "./dom.js";
import { count, momentText, percent, seconds, words } from "./format.js";
import { acrossShards, clockText, inactiveRules, shardsOf, total } from "./notices.js";
import { chip, empty, facts, joined, panel, table, whenRead } from "./parts.js";
import { linkTo } from "./place.js";
import { ruleName } from "./terms.js";

export function statusView(page) {
  return html(
    "div.stack",
    page.holdsFlows && hostStagePanel(page),
    panel("partitions", page.isLive ? "Partitions" : "Input", null, partitionTable(page)),
    total(page.partitions, "rejected") > 0 &&
      panel("rejected", "Latest rejected records", null, whenRead(page.read("rejected"), rejectedTable)),
  );
}

function hostStagePanel(page) {
  const shards = shardsOf(page);
  if (!shards.length)
    return panel(
      "host-stage",
      "Hosts and rules",
      null,
      empty("Nothing has been reported, so no rule is active."),
    );
  const networks = [...new Set(shards.flatMap(({ home_networks }) => home_networks))];
  const lines = (entries, text, none) =>
    entries.length ? entries.map((entry) => html("div", text(...entry))) : none;
  const waiting = (rule, wait) => `${ruleName(rule)}: needs ${seconds(wait)} more traffic`;
  const inactive = new Map(inactiveRules(page));
  const learning = acrossShards(page, "learning_rules").filter(([rule]) => !inactive.has(rule));
  const evictions = acrossShards(page, "evictions").filter(([, amount]) => amount > 0);
  return panel(
    "host-stage",
    "Hosts and rules",
    null,
    facts([
      [
        "Home networks",
        networks.map((q) => html("div", html("a", { href: linkTo({ view: "hosts", q }) }, q))),
      ],
      ["Home hosts", count(total(shards, "hosts"))],
      page.isLive && ["Messages still to take", count(total(shards, "lag"))],
      ["Rules not yet active", lines(inactiveRules(page), waiting, "None")],
      ["Active, and still learning", lines(learning, waiting, "None")],
      [
        "Wrong clocks",
        lines(
          acrossShards(page, "clock_errors"),
          (exporter, error) => `${exporter}: ${clockText(error)}`,
          "None found",
        ),
      ],
      [
        "Dropped from full tables",
        lines(evictions, (name, amount) => `${count(amount)} ${words(name)}`, "Nothing"),
      ],
    ]),
  );
}

function health({ problem, stale, warm_up, accepted }) {
  if (problem) return chip("critical", "failing", problem);
  if (stale) return chip("warning", "stale");
  if (!accepted) return chip("plain", "empty");
  return warm_up.done ? chip("good", "watching") : chip("info", "warming up");
}

const counter = (title, field) => ({ title, numeric: true, cell: (partition) => count(partition[field]) });

function partitionTable({ partitions, isLive }) {
  const reasons = ({ rejected_by_reason }) =>
    Object.entries(rejected_by_reason).map(([reason, amount]) => `${reason}: ${count(amount)}`);
  const columns = [
    isLive && { title: "Partition", cell: ({ partition }) => partition },
    isLive && { title: "Health", cell: health },
    {
      title: "Warm-up",
      cell: ({ warm_up }) =>
        warm_up.done ? "done" : [html("progress", { value: warm_up.progress }), percent(warm_up.progress)],
    },
    isLive && { title: "Feed", cell: ({ feed }) => feed ?? "–" },
    counter("Accepted", "accepted"),
    counter("Judged", "judged"),
    counter("Outliers", "outliers"),
    counter("Skipped", "skipped"),
    {
      title: "Rejected",
      numeric: true,
      cell: (partition) =>
        html("span", { title: joined(reasons(partition), ", ").join("") }, count(partition.rejected)),
    },
    isLive && counter("Lag", "lag"),
    partitions.some(({ stream_time }) => stream_time) && {
      title: "Stream time",
      numeric: true,
      cell: ({ stream_time }) => (stream_time ? momentText(stream_time) : "–"),
    },
    isLive && {
      title: "Reported",
      numeric: true,
      cell: ({ age }) => (age < 2 ? "now" : `${seconds(Math.round(age))} ago`),
    },
  ];
  return table(columns, partitions, ({ partition }) => ({ key: partition }));
}

const rejectedTable = ({ items }) =>
  table(
    [
      { title: "Offset", numeric: true, cell: ({ partition, offset }) => `${partition}@${offset}` },
      { title: "Reason", cell: ({ reason, detail }) => html("span.value", `${reason}: ${detail}`) },
      { title: "Record", cell: ({ excerpt }) => html("code.value", excerpt) },
    ],
    items,
  );
