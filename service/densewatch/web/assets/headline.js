// The four figures at the top: what needs attention, what was judged, what exists, and what is new.

import { html } from "./dom.js";
import { compact, count, counted, momentText, percent, periodText, plural, timeZone } from "./format.js";
import { inactiveRules, moments, shardsOf, total } from "./notices.js";
import { joined } from "./parts.js";
import { linkTo } from "./place.js";
import { hiddenText } from "./silences.js";
import { SEVERITIES } from "./terms.js";

const NAMED = 3;

const sum = (rows) => total(rows, "count");

/** The topic's alerts, as rows of `{state, severity, review, count}`. They are `known` once the API has answered. */
export function tallyOf({ read, isLive }) {
  const { value } = read("counts");
  const rows = value?.items ?? [];
  const unreviewed = rows.filter(
    ({ review, state }) => review === "unreviewed" && ["open", "resolved"].includes(state),
  );
  return {
    known: value != null,
    open: isLive ? rows.filter(({ state }) => state === "open") : unreviewed,
    ended: isLive ? unreviewed.filter(({ state }) => state === "resolved") : [],
    silenced: rows.filter(({ state }) => state === "silenced"),
    accepted: rows.filter(({ state }) => state === "accepted"),
    waiting: sum(unreviewed),
    all: sum(rows),
  };
}

const figure = (id, amount, noun, note, tone) =>
  html(
    "div.figure",
    { id, class: tone },
    html("strong", amount == null ? "–" : amount < 1e7 ? count(amount) : compact(amount)),
    ` ${noun}`,
    html("p", note),
  );

const gravest = (rows) => SEVERITIES.find((name) => rows.some(({ severity }) => severity === name));

function alertFigure(page) {
  const { known, open, ended, silenced, accepted, all } = tallyOf(page);
  const link = (rows, text, filter) =>
    rows.length > 0 &&
    html("a", { href: linkTo({ view: "alerts", ...filter }) }, `${count(sum(rows))} ${text}`);
  const ofSeverity = (rows, name) => rows.filter(({ severity }) => severity === name);
  const critical = ofSeverity(ended, "critical");
  const notes = [
    ...SEVERITIES.map((severity) =>
      link(ofSeverity(open, severity), severity, { severity, show: page.isLive ? "open" : null }),
    ),
    link(ended, `ended unreviewed${critical.length ? ` (${count(sum(critical))} critical)` : ""}`, {
      show: "unreviewed",
    }),
    link(silenced, "silenced", { show: "silenced" }),
    !page.isLive && link(accepted, "covered by an exception"),
  ].filter(Boolean);
  const doubt = known ? doubtOf(page) : "Loading…";
  const calm = all > 0 ? "Every alert has been reviewed" : `No alert on the ${page.noun}s judged`;
  const note = notes.length ? joined(notes) : (doubt ?? calm);
  const tone = gravest([...open, ...ended]) ?? (!notes.length && !doubt && "good");
  return figure(
    "alert-figure",
    known ? sum(open) : null,
    plural(sum(open), page.isLive ? "open alert" : "alert"),
    note,
    tone,
  );
}

/** Why having no alert would not mean that all is well, if so. */
function doubtOf(page) {
  const { partitions, isLive, read } = page;
  const shards = shardsOf(page);
  const busy = partitions.filter(({ accepted }) => accepted);
  if (!total(partitions, "judged")) return `No ${page.noun} has been judged`;
  if (isLive && [...partitions, ...shards].some(({ stale, problem }) => stale || problem))
    return `Not all ${page.noun}s are being judged`;
  if (busy.some(({ warm_up }) => !warm_up.done)) return "Warm-up is not over";
  const wide = isLive && read("silences").value?.items.find(({ warning }) => warning);
  if (wide) return hiddenText(wide.warning);
  if (page.holdsFlows && !total(shards, "hosts")) return "No home host has been seen, so no rule applies";
  const inactive = inactiveRules(page).length;
  return inactive ? `None so far, with ${counted(inactive, "rule")} not yet active` : null;
}

function judgedFigure({ partitions, noun }) {
  const [accepted, judged, rejected] = ["accepted", "judged", "rejected"].map((field) =>
    total(partitions, field),
  );
  const [from, to] = [moments(partitions, "judged_since")[0], moments(partitions, "stream_time").at(-1)];
  const notes = [
    from && `${periodText(from, to)} (${timeZone()})`,
    `${count(accepted)} read, ${percent(total(partitions, "outliers") / (accepted || 1))} outliers`,
    rejected > 0 && `${count(rejected)} rejected`,
  ];
  return figure("judged-figure", judged, `${plural(judged, noun)} judged`, joined(notes));
}

export function headline(page, answer, fresh, at) {
  const clusters = answer?.clusters.filter(({ state }) => state !== "ended");
  const names = (some) =>
    joined([...some.slice(0, NAMED).map(({ title }) => title), some.length > NAMED && "…"]).join("");
  const when = at == null ? "" : `At ${momentText(at)}: `;
  return html(
    "div",
    { id: "headline" },
    alertFigure(page),
    judgedFigure(page),
    figure(
      "cluster-figure",
      clusters?.length,
      plural(clusters?.length, "cluster"),
      when + (names(clusters ?? []) || (answer?.clusters.length ? "All have ended" : "None yet")),
    ),
    figure(
      "new-figure",
      clusters && fresh.length,
      plural(fresh.length, "new cluster"),
      when + (names(fresh) || "None has appeared lately"),
      fresh.length > 0 && "info",
    ),
  );
}
