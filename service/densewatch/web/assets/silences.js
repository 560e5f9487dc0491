// Silences and verdicts in force, which outlive the alerts that led to them.

import { html } from "./dom.js";
import { momentText } from "./format.js";
import { button, chip, joined, muted, notice } from "./parts.js";
import { linkTo } from "./place.js";
import { ruleName, VERDICTS } from "./terms.js";

const MATCHERS = {
  host: "host",
  cidr: "from or to",
  src_cidr: "from",
  dst_cidr: "to",
  port: "port",
  zone: "zone",
  rule: "rule",
  kind: "kind",
};

export function matchText(silence) {
  const given = Object.keys(MATCHERS).filter((name) => silence[name] != null);
  const value = (name) => (name === "rule" ? ruleName(silence.rule) : silence[name]);
  return given.map((name) => `${MATCHERS[name]} ${value(name)}`).join(", ") || "all alerts";
}

export const silenceRows = (silences, actions) =>
  silences.map((silence) =>
    html(
      "div.row",
      { key: silence.id },
      html(
        "p",
        matchText(silence),
        " ",
        muted(joined([`until ${momentText(silence.expires_at)}`, silence.comment])),
      ),
      actions && button("Remove", () => actions.unsilence(silence)),
    ),
  );

export const reviewRows = (reviews, actions) =>
  reviews.map((review) =>
    html(
      "div.row",
      { key: review.id },
      chip(VERDICTS[review.verdict].tone, VERDICTS[review.verdict].done),
      html(
        "p",
        html("a.plain", { href: linkTo({ alert: review.alert_id }) }, review.summary),
        " ",
        muted(joined([momentText(review.created_at), review.comment])),
      ),
      actions && button("Undo", () => actions.removeReview(review)),
    ),
  );

/** The API's warning, as part of a sentence about any silence. */
export const hiddenText = (warning) => warning.replace(/^This (.*)\.$/, "A $1");

export const silenceNotices = (silences) =>
  silences
    .filter(({ warning }) => warning)
    .map(({ warning, expires_at }) =>
      notice("warning", "Alerts are hidden.", [
        `${hiddenText(warning)}, until ${momentText(expires_at)}. `,
        html("a", { href: linkTo({ view: "alerts", show: "silenced" }) }, "See what it hides"),
      ]),
    );
