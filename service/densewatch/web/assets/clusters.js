// The table of clusters, in plain units.

import { addressLink } from "./addresses.js";
import { html } from "./dom.js";
import { bytes, count, momentText, percent, periodText, seconds } from "./format.js";
import { colorOf, nameTag } from "./identity.js";
import { button, chip, empty, joined, meter, muted, panel, table } from "./parts.js";
import { digitsFor } from "./ticks.js";

const LISTED = 200;
const MOST_FEATURES = 8;

const FLOW_COLUMNS = [
  {
    title: "Service",
    cell: ({ typical }) => commonest(typical?.ports[0]?.share >= 0.2 ? typical.ports : typical?.protocols),
  },
  { title: "Sent", numeric: true, cell: ({ typical }) => bytes(typical?.bytes) },
  { title: "Returned", numeric: true, cell: ({ typical }) => bytes(typical?.rev_bytes) },
  { title: "Packets", numeric: true, cell: ({ typical }) => count(typical?.packets) },
  { title: "Duration", numeric: true, cell: ({ typical }) => seconds(typical?.duration) },
  {
    title: "Clients",
    cell: ({ typical, counts }) => commonest(typical?.sources, addressLink, counts?.clients),
  },
  {
    title: "Servers",
    cell: ({ typical, counts }) => commonest(typical?.destinations, addressLink, counts?.servers),
  },
];

/** The values that make up most of a cluster, if a few do; or else how many there are. */
function commonest(shares = [], draw = String, distinct = null) {
  const leaders = shares.filter(({ share }) => share >= 0.2).slice(0, 2);
  const covered = leaders.reduce((sum, { share }) => sum + share, 0);
  if (covered < 0.5) return muted(distinct ? `about ${count(distinct)}` : shares.length ? "many" : "–");
  return [
    joined(
      leaders.map(({ value }) => draw(value)),
      ", ",
    ),
    covered < 0.9 && muted(",\u00a0…"),
  ];
}

/** The features that name clusters, then those in which their centres lie furthest apart for their spreads. */
function vectorColumns(features, clusters) {
  const contrast = (feature) => {
    const average = (read) => clusters.reduce((sum, cluster) => sum + cluster.share * read(cluster), 0);
    const middle = average(({ center }) => center[feature]) / average(() => 1);
    const between = average(({ center }) => (center[feature] - middle) ** 2);
    return between / (between + average(({ spread }) => spread[feature] ** 2)) || 0;
  };
  const isNamed = (feature) => clusters.some(({ named_by }) => named_by.includes(feature));
  const merits = new Map(features.map((feature) => [feature, isNamed(feature) + contrast(feature)]));
  const telling = features.toSorted((a, b) => merits.get(b) - merits.get(a)).slice(0, MOST_FEATURES);
  return features
    .filter((feature) => telling.includes(feature))
    .map((feature) => vectorColumn(feature, clusters));
}

function vectorColumn(feature, clusters) {
  const centers = clusters.map(({ center }) => center[feature]).filter(Number.isFinite);
  const range = Math.max(...centers) - Math.min(...centers);
  const cell = ({ center: { [feature]: mean }, spread: { [feature]: deviation } }) => {
    if (mean == null) return "–";
    // A mean is as exact as its spread, and digits far below the column's range are rounding error.
    const step = Math.max(deviation / 10, 1e-6 * range, 1e-12 * Math.abs(mean));
    const text = (value) => (Math.abs(value) < step ? "0" : digitsFor(step, Math.abs(value))(value));
    return [step ? text(mean) : "0", muted(` ± ${step ? text(deviation) : 0}`)];
  };
  return { title: feature, numeric: true, cell };
}

/** What was counted, where it was. A weight still holds much of a flood that ended hours ago. */
function sizeColumn(clusters, isCounted) {
  const most = isCounted && Math.max(1, ...clusters.map(({ counts }) => counts.flows));
  const counted = ({ id, counts }) =>
    html(
      "span",
      { title: periodText(counts.since, counts.last_seen) },
      counts.partial ? `at least ${count(counts.flows)}` : count(counts.flows),
      meter(counts.flows / most, colorOf(id)),
    );
  const weighed = ({ id, share }) => [percent(share), meter(share, colorOf(id))];
  return {
    title: isCounted ? "Flows so far" : "Faded weight",
    numeric: true,
    cell: isCounted ? counted : weighed,
  };
}

export function clustersPanel({ holdsFlows, actions, topic }, answer, { fresh, focus, focusOn }) {
  const isCounted = answer?.clusters.every(({ counts }) => counts);
  const clusters = isCounted
    ? answer.clusters.toSorted((a, b) => b.counts.flows - a.counts.flows)
    : (answer?.clusters ?? []);
  if (!clusters.length) return panel("clusters", "Clusters", null, empty("No clusters yet."));
  const columns = [
    {
      title: "Cluster",
      cell: (cluster) => [
        nameTag(cluster.id, cluster.title),
        fresh.includes(cluster) && chip("info", "new"),
        cluster.state !== "active" && chip("plain", cluster.state),
      ],
    },
    sizeColumn(clusters, isCounted),
    ...(holdsFlows ? FLOW_COLUMNS : vectorColumns(answer.features, clusters)),
    clusters[0].preferred_features && {
      title: "Tight in",
      cell: (cluster) => tightFeatures(cluster.preferred_features ?? [], answer.features),
    },
    { title: "Id", numeric: true, cell: ({ id, provisional }) => muted(provisional ? "provisional" : id) },
    actions && {
      title: "",
      numeric: true,
      cell: (cluster) =>
        !cluster.provisional && button("Name", () => actions.rename(topic, "cluster", cluster)),
    },
  ];
  const isOnRow = ({ target }) => !target.closest("a, button");
  const rowAttributes = ({ id, label }) => ({
    key: id,
    title: label,
    tabindex: 0,
    "aria-current": id === focus && "true",
    onclick: (event) => isOnRow(event) && focusOn(id),
    onkeydown: (event) => event.key === "Enter" && isOnRow(event) && focusOn(id),
  });
  const notes = [
    clusters.length > LISTED && `The largest ${LISTED} of ${count(clusters.length)}`,
    holdsFlows ? "Medians per flow" : "Mean ± standard deviation",
    `${percent(answer.noise_share)} of the weight in no cluster`,
    answer.model,
    momentText(answer.at),
  ];
  return panel(
    "clusters",
    "Clusters",
    html("span.legend", joined(notes).join("")),
    table(columns, clusters.slice(0, LISTED), rowAttributes),
  );
}

function tightFeatures(preferred, features) {
  if (preferred.length === features.length) return "all features";
  const text =
    preferred.length > 4 ? `${preferred.length} of ${features.length} features` : preferred.join(", ");
  return html("span", { title: preferred.join(", ") }, text || "–");
}
