// The table of clusters, in plain units.

import { byId, fill, html, table } from "./dom.js";
import { bytes, count, momentText, number, percent, seconds } from "./format.js";
import { colorOf, nameTag } from "./identity.js";

const LISTED = 200;
const MOST_FEATURES = 8;

const FLOW_COLUMNS = [
  {
    title: "Service",
    cell: ({ typical }) => (typical?.ports.length ? commonest(typical.ports) : commonest(typical?.protocols)),
  },
  { title: "Sent", numeric: true, cell: ({ typical }) => bytes(typical?.bytes) },
  { title: "Returned", numeric: true, cell: ({ typical }) => bytes(typical?.rev_bytes) },
  { title: "Packets", numeric: true, cell: ({ typical }) => number(typical?.packets) },
  { title: "Duration", numeric: true, cell: ({ typical }) => seconds(typical?.duration) },
  { title: "From", cell: ({ typical }) => commonest(typical?.sources) },
  { title: "To", cell: ({ typical }) => commonest(typical?.destinations) },
];

/** The values that make up most of a cluster, if a few do. */
function commonest(shares = []) {
  const leaders = shares.filter(({ share }) => share >= 0.2).slice(0, 2);
  const covered = leaders.reduce((sum, { share }) => sum + share, 0);
  if (covered < 0.5) return html("span.muted", "many");
  return [leaders.map(({ value }) => value).join(", "), covered < 0.9 && html("span.muted", ", …")];
}

/** The features that name clusters, then those in which their centres lie furthest apart for their spreads. */
function vectorColumns(features, clusters) {
  const contrast = (feature) => {
    const average = (read) => clusters.reduce((sum, cluster) => sum + cluster.share * read(cluster), 0);
    const middle = average(({ center }) => center[feature]) / average(() => 1);
    const between = average(({ center }) => (center[feature] - middle) ** 2);
    return between / (between + average(({ spread }) => spread[feature] ** 2)) || 0;
  };
  const isNamed = (feature) => clusters.some(({ label }) => label.includes(`${feature} ≈`));
  const merits = new Map(features.map((feature) => [feature, isNamed(feature) + contrast(feature)]));
  const telling = features.toSorted((a, b) => merits.get(b) - merits.get(a)).slice(0, MOST_FEATURES);
  return features
    .filter((feature) => telling.includes(feature))
    .map((feature) => {
      // Digits far below the column's range are rounding error.
      const centers = clusters.map(({ center }) => center[feature]);
      const range = Math.max(...centers) - Math.min(...centers);
      const text = (value) => number(Math.abs(value) < 1e-4 * range ? 0 : value);
      const cell = ({ center, spread }) => [
        text(center[feature]),
        html("span.muted", ` ± ${text(+spread[feature].toPrecision(2))}`),
      ];
      return { title: feature, numeric: true, cell };
    });
}

export function drawClusters(answer, fresh, focus, focusOn) {
  const clusters = answer?.clusters ?? [];
  if (!clusters.length) {
    fill(byId("clusters-note"));
    return fill(byId("clusters"), html("p.empty", "No clusters yet."));
  }
  const holdsFlows = clusters.some(({ typical }) => typical);
  const columns = [
    {
      title: "Cluster",
      cell: (cluster) => [nameTag(cluster.id), fresh.includes(cluster) && html("span.chip.info", "new")],
    },
    {
      title: "Share",
      numeric: true,
      cell: ({ id, share }) => [
        percent(share),
        html("i.meter", { style: { ...colorOf(id), "--share": `${(100 * share).toFixed(1)}%` } }),
      ],
    },
    ...(holdsFlows ? FLOW_COLUMNS : vectorColumns(answer.features, clusters)),
    clusters[0].preferred_features && {
      title: "Tight in",
      cell: (cluster) => tightFeatures(cluster.preferred_features, answer.features),
    },
    {
      title: "Id",
      numeric: true,
      cell: ({ id, provisional }) => html("span.muted", provisional ? "provisional" : id),
    },
  ];
  const rowAttributes = ({ id, label }) => ({
    title: label,
    tabindex: 0,
    "data-key": id,
    "aria-current": id === focus && "true",
    onclick: () => focusOn(id),
    onkeydown: ({ key }) => key === "Enter" && focusOn(id),
  });
  fill(byId("clusters"), table(columns.filter(Boolean), clusters.slice(0, LISTED), rowAttributes));
  const notes = [
    clusters.length > LISTED && `The largest ${LISTED} of ${count(clusters.length)}`,
    holdsFlows ? "Medians per flow" : "Mean ± standard deviation",
    `${percent(answer.noise_share)} in no cluster`,
    answer.model,
    momentText(answer.at),
  ];
  fill(byId("clusters-note"), notes.filter(Boolean).join(" · "));
}

function tightFeatures(preferred, features) {
  if (preferred.length === features.length) return "all features";
  const text =
    preferred.length > 4 ? `${preferred.length} of ${features.length} features` : preferred.join(", ");
  return html("span", { title: preferred.join(", ") }, text || "–");
}
