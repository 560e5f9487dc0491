// The view that the live page and a report share: its controls, and the drawing of the API's answers.

import { drawAlerts } from "./alerts.js";
import { drawChanges, newcomers } from "./changes.js";
import { drawClusters } from "./clusters.js";
import { byId, fill } from "./dom.js";
import { momentText, position } from "./format.js";
import { drawHeadline } from "./headline.js";
import { meetClusters } from "./identity.js";
import { connectMap, drawMap } from "./map.js";
import { drawPartitions } from "./partitions.js";
import { connectTheme } from "./theme.js";
import { connectTimeline, drawTimeline } from "./timeline.js";

/** What the sliders ask for. `at` is null for the latest moment. */
export const query = { at: null, granularity: 1 };

const [timeSlider, granularitySlider] = [byId("time"), byId("granularity")];
let source, answers;
let focus = null;

/** `from` has the `granularities` on offer, `requery(changed)` and, on the live page, alert `actions`. */
export function connect(from) {
  source = from;
  const ask = (field, value) => {
    query[field] = value;
    source.requery(field);
    drawSliders();
  };
  timeSlider.addEventListener("input", () => ask("at", history()[timeSlider.value] ?? null));
  granularitySlider.addEventListener("input", () =>
    ask("granularity", source.granularities[granularitySlider.value]),
  );
  connectMap(draw, focusOn);
  connectTimeline(draw, (moment) =>
    ask("at", moment === answers.timeline.times.at(-1) ? null : (history()[stepOf(moment)] ?? null)),
  );
  addEventListener("resize", draw);
  connectTheme();
}

/** Draw these answers, or with null hide the panels. Those about clusters may be absent for now. */
export function show(latest) {
  answers = latest;
  document.querySelector("main").hidden = !answers;
  draw();
}

function focusOn(cluster) {
  focus = cluster === focus ? null : cluster;
  draw();
}

function draw() {
  if (!answers) return;
  const {
    timeline,
    partitions: { items: partitions },
    alerts: { items: alerts },
  } = answers;
  const [clusters, isLive] = [answers.clusters?.clusters ?? [], Boolean(source.actions)];
  if (!clusters.some(({ id }) => id === focus)) focus = null;
  // The clusters that the first look found are no change.
  const events = (answers.events?.items ?? []).filter(
    ({ at }) => position(at) > position(timeline?.times[0]),
  );
  const fresh = newcomers(clusters, timeline);
  meetClusters(clusters, timeline?.series ?? [], events);

  drawSliders();
  drawHeadline({ alerts, clusters, fresh, partitions, isLive });
  drawMap(answers["micro-clusters"], clusters, focus);
  drawTimeline(timeline, events, alerts, query.at, focus);
  drawAlerts(
    answers.chosenAlerts ?? alerts,
    answers.chosenAlerts ? "No such alerts." : "No alerts.",
    source.actions,
  );
  drawChanges(events);
  drawClusters(answers.clusters, fresh, focus, focusOn);
  drawPartitions(partitions, isLive);
}

const history = () => answers?.timeline?.history ?? [];

/** The slider's step for the last kept moment that is not after this one. */
const stepOf = (moment) =>
  Math.max(
    0,
    history().findLastIndex((kept) => position(kept) <= position(moment)),
  );

function drawSliders() {
  byId("time-control").hidden = history().length < 2;
  timeSlider.max = history().length;
  timeSlider.value = query.at == null ? history().length : stepOf(query.at);
  fill(byId("time-text"), query.at == null ? "Latest" : momentText(query.at));
  byId("granularity-control").hidden = source.granularities.length < 2;
  granularitySlider.max = source.granularities.length - 1;
  granularitySlider.value = source.granularities.indexOf(query.granularity);
}
