// The four figures at the top: what needs attention, what exists, what is new, and how much was read.

import { SEVERITIES } from "./alerts.js";
import { byId, fill, html } from "./dom.js";
import { compact, count, percent } from "./format.js";
import { nameOf } from "./identity.js";
import { total } from "./partitions.js";

function figure(amount, noun, note, tone) {
  const text = amount < 1e7 ? count(amount) : compact(amount);
  return html(
    "div.figure",
    { class: tone },
    html("strong", text),
    noun + (amount === 1 ? "" : "s"),
    html("p", { title: note }, note),
  );
}

export function drawHeadline({ alerts, clusters, fresh, partitions, isLive }) {
  const pressing = isLive ? alerts.filter(({ state }) => state === "open") : alerts;
  const bySeverity = Map.groupBy(pressing, ({ severity }) => severity);
  const severities = SEVERITIES.filter((severity) => bySeverity.has(severity));
  const watching = partitions.some(
    ({ warm_up, stale, problem }) => warm_up.done && !(isLive && (stale || problem)),
  );
  const [accepted, rejected] = [total(partitions, "accepted"), total(partitions, "rejected")];
  const names = (some) => [...new Set(some.map(({ id }) => nameOf(id)))].slice(0, 6).join(" · ");
  fill(
    byId("headline"),
    figure(
      pressing.length,
      isLive ? "open alert" : "alert",
      severities.map((severity) => `${bySeverity.get(severity).length} ${severity}`).join(" · ") ||
        (watching ? "Nothing unusual in the records judged" : "Records are not being judged"),
      severities[0] ?? (watching && "good"),
    ),
    figure(clusters.length, "cluster", names(clusters) || "None yet"),
    figure(
      fresh.length,
      "new cluster",
      names(fresh) || "None has appeared lately",
      fresh.length > 0 && "info",
    ),
    figure(
      accepted,
      "record",
      `${percent(total(partitions, "outliers") / (accepted || 1))} outliers · ${count(rejected)} rejected`,
    ),
  );
}
