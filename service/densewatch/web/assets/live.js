// The live page: asks the sidecar again and again, and draws what it answers.

import * as changes from "./actions.js";
import { savedToken } from "./api.js";
import { byId, fill, html } from "./dom.js";
import { momentText } from "./format.js";
import { healthOf } from "./health.js";
import { LOADERS } from "./loaders.js";
import { connectPage, drawPage, viewName } from "./page.js";
import { button, chip, notice } from "./parts.js";
import { adjust, go, linkTo, place } from "./place.js";
import { polling } from "./polling.js";
import { silenceNotices } from "./silences.js";
import { askForToken, askForWriteToken } from "./tokens.js";

const GRANULARITIES = [0.125, 0.25, 0.5, 1, 2, 4, 8];

const answers = polling(LOADERS, redraw);
let isDrawDue = false;
let hasAskedForToken = false;

/** Answers that come together are drawn once. */
function redraw() {
  if (isDrawDue) return;
  isDrawDue = true;
  requestAnimationFrame(() => {
    isDrawDue = false;
    answers.during(draw);
  });
}

function draw() {
  const { value: health, error, at } = answers.read("health");
  if (error?.status === 401) return drawLocked();
  const state = health ? drawTopic(health, at) : { text: "Loading" };
  if (!error) return drawState(state, health?.status.read_only);
  const since = at ? ` What you see is from ${momentText(at)}.` : "";
  drawState({
    tone: "critical",
    text: "Offline",
    notices: notice("critical", "Offline.", `${error.message}${since} Trying again.`),
  });
}

function drawLocked() {
  drawPage(null);
  fill(byId("subject"));
  const notices = notice("warning", "This API needs a token.", "Press Token to enter it.");
  drawState({ tone: "warning", text: "Locked", notices, needsToken: true });
  if (!hasAskedForToken) changeToken();
}

function drawState({ tone, text, notices, needsToken }, isReadOnly) {
  fill(
    byId("status"),
    isReadOnly && chip("plain", "Read-only", "Start the API with --write-token-file to allow changes."),
    html("span.chip", { class: tone, role: "status" }, text),
    (needsToken || savedToken() != null) && button("Token", changeToken),
  );
  fill(byId("notices"), notices);
  byId("view").classList.toggle("outdated", tone === "critical");
}

/** Draws the view, and returns the `{tone, text, notices}` of the topic's state. */
function drawTopic({ status, topics }, answeredAt) {
  const name = chooseTopic(topics);
  const topic = topics.find(({ topic }) => topic === name);
  fill(byId("subject"), topics.length > 0 && topicPicker(topics, name));
  const partitions = topic && answers.read("partitions", { topic: name });
  if (!partitions?.value) {
    drawPage(null);
    if (!topics.length) {
      const advice =
        "No worker has reported a topic. Check that one runs with this state directory, and that its topic exists.";
      return { text: "Waiting", notices: notice("info", "Nothing to show yet.", advice) };
    }
    if (name && !topic)
      return {
        text: "Waiting",
        notices: notice("warning", `No worker has reported ${name}.`, "Choose a topic above."),
      };
    return {
      text: "Loading",
      notices: partitions?.error && notice("warning", "No answer.", partitions.error.message),
    };
  }

  const outdated = new Set(); // why answers that are still on show could not be renewed
  const read = (what, parameters) => {
    const answer = answers.read(what, { topic: name, ...parameters });
    if (answer.error && answer.value && answer.error.status !== 404) outdated.add(answer.error.message);
    return answer;
  };
  const source = {
    read,
    redraw,
    status,
    topic: name,
    title: name,
    partitions: read("partitions").value.items,
    holdsFlows: !partitions.value.items.some(({ feed }) => feed === "vector"),
    granularities: GRANULARITIES,
    isLive: true,
    actions: status.read_only ? null : actionsOf(status),
  };
  drawPage(source);
  const state = healthOf(source, topic, answeredAt);
  const notices = [
    state.notices,
    silenceNotices(read("silences").value?.items ?? []),
    [...outdated].map((message) => notice("warning", "Part of this page is not current.", message)),
  ];
  const isPast = viewName() === "overview" && place().at && state.tone !== "critical";
  return { ...state, notices, ...(isPast && { tone: "warning", text: "Past" }) };
}

/** The URL's topic. One that it lacks is put there, so that the link stays good when topics are added. */
function chooseTopic(topics) {
  const { topic, alert } = place();
  if (topic || !topics.length) return topic;
  const linked = alert ? answers.read("alert", { id: alert }) : null;
  if (linked && !linked.value && !linked.error) return null;
  const chosen =
    linked?.value?.topic ??
    new URLSearchParams(location.search).get("topic") ??
    (topics.find(({ accepted }) => accepted) ?? topics[0]).topic;
  adjust({ topic: chosen });
  return chosen;
}

const topicPicker = (topics, value) =>
  html(
    "select",
    {
      id: "topic",
      "aria-label": "Topic",
      value,
      onchange: ({ target }) => go(linkTo({ topic: target.value, view: viewName() })),
    },
    topics.map(({ topic }) => html("option", { value: topic }, topic)),
  );

async function changeToken() {
  hasAskedForToken = true;
  await askForToken();
  answers.refresh();
}

/** The changes, each of which first asks for the write token if it must. */
function actionsOf({ can_write }) {
  const guarded =
    (change) =>
    async (...subject) => {
      const isDone = (can_write || (await askForWriteToken())) && (await change(...subject));
      answers.refresh();
      return isDone;
    };
  return Object.fromEntries(Object.entries(changes).map(([name, change]) => [name, guarded(change)]));
}

connectPage(redraw);
redraw();
