// The first view: what needs attention, the map of clusters, and how they came about.

import { alertList } from "./alert-list.js";
import { changesOf, changesPanel, newcomers } from "./changes.js";
import { clustersPanel } from "./clusters.js";
import { html } from "./dom.js";
import { count, momentText, position } from "./format.js";
import { headline } from "./headline.js";
import { assignColors } from "./identity.js";
import { mapPanel } from "./map.js";
import { inactiveNote } from "./notices.js";
import { empty, notice, panel, whenRead } from "./parts.js";
import { adjust, linkTo, linkWith, place } from "./place.js";
import { timelinePanel } from "./timeline.js";

const LISTED_ALERTS = 100;

export function overview(page) {
  const asked = place();
  const at = /^\d+$/.test(asked.at) ? Number(asked.at) : Date.parse(asked.at) ? asked.at : null;
  const granularity = page.granularities.find((offered) => String(offered) === asked.granularity) ?? 1;
  const picture = page.read("picture", { at, granularity });
  const alerts = page.read("alerts", { limit: page.isLive ? LISTED_ALERTS : null });
  const [timeline, events] = [page.read("timeline").value, page.read("events", { limit: 200 }).value];

  const answer = picture.last?.clusters;
  const ids = answer?.clusters.map(({ id }) => id) ?? [];
  assignColors(timeline?.series.map(({ cluster }) => cluster) ?? [], ids);
  const changes = timeline && events ? changesOf(events.items, timeline) : [];
  const fresh = answer ? newcomers(answer, changes, timeline) : [];
  const focus = ids.find((id) => String(id) === asked.cluster);
  const focusOn = (id) => adjust({ cluster: id === focus ? null : id });

  const history = timeline?.history ?? [];
  // A report holds other moments and other granularities, but not both at once.
  const move = (changes) => adjust({ ...(!page.isLive && { at: null, granularity: null }), ...changes });
  const goTo = (until) =>
    move({ at: until > position(history.at(-1)) ? null : history[stepOf(history, until)] });
  const context = {
    changes,
    alerts: alerts.value?.items ?? [],
    at,
    focus,
    goTo,
    inputs: [events, alerts.value, timeline],
  };
  return html(
    "div.overview",
    headline(page, answer, fresh, at),
    mapPanel(
      page,
      picture,
      { focus, focusOn, colors: timeline },
      sliders(page, { history, at, granularity, move }),
    ),
    alertsPanel(page, alerts),
    timelinePanel(page, timeline, context),
    changesPanel(changes),
    clustersPanel(page, answer, { fresh, focus, focusOn }),
    picture.error &&
      picture.last &&
      !picture.value &&
      notice("warning", "The map is not of what you chose.", picture.error.message),
  );
}

/** The slider's step for the last kept moment that is not after this position. */
const stepOf = (history, until) =>
  Math.max(
    0,
    history.findLastIndex((kept) => position(kept) <= until),
  );

function sliders({ granularities, isLive }, { history, at, granularity, move }) {
  const slider = (id, label, max, value, choose) =>
    html("input", {
      id,
      type: "range",
      "aria-label": label,
      min: 0,
      max,
      value: String(value),
      oninput: ({ target }) => move(choose(target.value)),
    });
  const step = at == null ? history.length : stepOf(history, position(at));
  return html(
    "div.bar.foot",
    history.length > 1 &&
      html(
        "label",
        { id: "time-control" },
        "Time",
        slider("time", "Time", history.length, step, (step) => ({ at: history[step] })),
        html("span", { id: "time-text" }, at == null ? "Latest" : momentText(at)),
      ),
    granularities.length > 1 &&
      html(
        "label",
        "Coarse",
        slider(
          "granularity",
          "Granularity",
          granularities.length - 1,
          granularities.indexOf(granularity),
          (step) => ({ granularity: granularities[step] }),
        ),
        "Fine",
      ),
    html("span.legend", html("i.dot"), "micro-cluster", html("i.cross", "✕"), "outlier"),
    at != null &&
      html(
        "p.past",
        `The map and the clusters are as they were at ${momentText(at)}. `,
        html("a", { href: linkWith({ at: null }) }, isLive ? "Back to now" : "Back to the end"),
      ),
  );
}

function alertsPanel(page, answer) {
  const all = (text) => html("a", { href: linkTo({ view: "alerts" }) }, text);
  const list = ({ items, hasMore }) => [
    items.length === 0 && empty("No alerts to list."),
    alertList(page, items),
    hasMore && empty(`Only ${count(items.length)} are listed here.`),
  ];
  return panel(
    "alerts",
    "Alerts",
    all(page.isLive ? "Review" : "Filter"),
    html("div.scroll", whenRead(answer, list)),
    inactiveNote(page),
  );
}
