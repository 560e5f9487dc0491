// The live page: asks the sidecar again and again, and draws what it answers.

import {
  accept,
  askForToken,
  drawAcceptances,
  drawSilences,
  silence,
  unaccept,
  unacceptAlert,
  unsilence,
} from "./actions.js";
import { featureAlert } from "./alerts.js";
import { get, Refusal, savedToken } from "./api.js";
import { byId, offer } from "./dom.js";
import { momentText } from "./format.js";
import { forgetClusters } from "./identity.js";
import { notice } from "./partitions.js";
import { showHealth, showStatus } from "./status.js";
import { connect, query, show } from "./view.js";

const PAUSE_MS = 2000;
const GRANULARITIES = [0.125, 0.25, 0.5, 1, 2, 4, 8];

let wantedTopic = new URLSearchParams(location.search).get("topic");
let answers = {};
let problems = [];
let canWrite = false;
let answeredAt = null;
let hasAskedForToken = false;

/** Runs `work` for ever, one call at a time. The function returned asks for the next call now. */
function repeat(work) {
  let isDue = false;
  let wake = () => {};
  (async () => {
    for (;;) {
      const began = performance.now();
      isDue = false;
      if (!document.hidden) await work().catch(showFailure);
      // Slow answers are asked for less often, so that an open page cannot keep the sidecar busy.
      const pause = Math.max(PAUSE_MS, 3 * (performance.now() - began));
      if (!isDue) await new Promise((resolve) => setTimeout((wake = resolve), pause));
    }
  })();
  return () => {
    isDue = true;
    wake();
  };
}

async function readHealthAndAlerts() {
  const [status, { items: topics }] = await Promise.all([get("status"), get("topics")]);
  [canWrite, answeredAt] = [status.can_write, new Date().toISOString()];
  byId("change-token").hidden = !savedToken();
  byId("topic").hidden = !topics.length;
  if (!topics.length) {
    answers = {};
    show(null);
    const advice =
      "No worker has reported a topic. Check that one runs with this state directory, and that its topic exists.";
    return showStatus(null, "Waiting", notice("info", "Nothing to show yet.", advice));
  }
  const linked = await linkedAlerts();
  const health =
    topics.find(({ topic }) => topic === wantedTopic) ?? topics.find(({ accepted }) => accepted) ?? topics[0];
  const [{ topic }, state] = [health, byId("alert-state").value];
  const [partitions, open, latest, silences, acceptances] = await Promise.all([
    get("partitions", { topic }),
    get("alerts", { topic, state: "open", limit: 1000 }),
    get("alerts", { topic, state: state || null }),
    get("silences"),
    get("acceptances", { topic }),
  ]);
  if (topic !== answers.topic) {
    [answers, problems, query.at] = [{ topic }, [], null];
    forgetClusters();
    refreshClusters();
  }
  const alerts = new Map(
    [...linked, ...open.items, ...(state ? [] : latest.items)].map((alert) => [alert.id, alert]),
  );
  Object.assign(answers, {
    partitions,
    alerts: { items: [...alerts.values()] },
    chosenAlerts: state ? latest.items : null,
  });
  offer(
    byId("topic"),
    topics.map(({ topic }) => [topic, topic]),
    topic,
  );
  document.title = `${open.items.length ? `(${open.items.length}) ` : ""}${topic} · densewatch`;
  showHealth(health, partitions.items, problems, status);
  drawSilences(
    silences.items.filter((silence) => (silence.topic ?? topic) === topic),
    writing(unsilence),
  );
  drawAcceptances(acceptances.items, writing(unaccept));
  show(answers);
}

/** The alert that a notification's link names, as a list of one or none. */
async function linkedAlerts() {
  const id = new URLSearchParams(location.hash.slice(1)).get("alert");
  if (!id) return [];
  const alert = await get(`alerts/${encodeURIComponent(id)}`).catch(() => null);
  if (!alert?.id) return [];
  wantedTopic = alert.topic;
  featureAlert(alert.id);
  return [alert];
}

async function readClusters() {
  const { topic, clusters: previous } = answers;
  if (!topic) return;
  const [path, asked] = [`topics/${encodeURIComponent(topic)}`, { ...query }];
  try {
    const clusters = await get(`${path}/clusters`, asked);
    problems = [];
    if (asked.at == null && JSON.stringify(clusters) === JSON.stringify(previous)) return;
    const [map, events, timeline] = await Promise.all([
      get(`${path}/micro-clusters`, asked),
      get(`${path}/events`, { limit: 200 }),
      get(`${path}/timeline`),
    ]);
    if (topic === answers.topic)
      show(Object.assign(answers, { clusters, "micro-clusters": map, events, timeline }));
  } catch (error) {
    problems = [error.message];
  }
}

function showFailure(error) {
  if (error.status === 401) {
    answers = {};
    show(null);
    byId("change-token").hidden = false;
    showStatus("warning", "Locked", notice("warning", "This API needs a token.", "Press Token to enter it."));
    if (!hasAskedForToken) changeToken();
    return;
  }
  const title = error instanceof Refusal ? "The API refuses:" : "The API does not answer:";
  const since = answeredAt ? ` What you see is from ${momentText(answeredAt)}.` : "";
  showStatus("critical", "Offline", notice("critical", title, `${error.message}.${since} Trying again.`));
}

async function changeToken() {
  hasAskedForToken = true;
  await askForToken(
    "The read token shows the page. The write token also accepts and silences alerts. It is kept in this tab only.",
  );
  refresh();
}

const writing = (action) => async (subject) => {
  if (!canWrite) {
    await askForToken("This needs the write token.");
    canWrite = (await get("status")).can_write;
  }
  if (canWrite) await action(subject);
  refresh();
};

const refreshClusters = repeat(readClusters);
const refresh = repeat(readHealthAndAlerts);

connect({
  granularities: GRANULARITIES,
  requery: refreshClusters,
  actions: { accept: writing(accept), unaccept: writing(unacceptAlert), silence: writing(silence) },
});
byId("change-token").addEventListener("click", changeToken);
byId("alert-state").addEventListener("change", refresh);
document.addEventListener("visibilitychange", refresh);
byId("topic").addEventListener("change", ({ target }) => {
  wantedTopic = target.value;
  history.replaceState(null, "", `?${new URLSearchParams({ topic: wantedTopic })}`);
  refresh();
});
