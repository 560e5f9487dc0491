// What an operator can change: verdicts, silences and names. Each asks first, and resolves to whether it was done.

import { path, request } from "./api.js";
import { ask, field, input, select } from "./dialog.js";
import { html } from "./dom.js";
import { counted } from "./format.js";
import { notice } from "./parts.js";
import { matchText } from "./silences.js";
import { rulesOf, VERDICTS } from "./terms.js";

const UNITS = { 60: "minutes", 3600: "hours", 86400: "days", 604800: "weeks" };
const NETWORK = { placeholder: "any; or an address or network" };

const comment = () => field("Comment", input("comment", { maxlength: 1000, autofocus: true }));

export const review = (alerts, verdict) =>
  ask({
    title: `${VERDICTS[verdict].action}?`,
    text: VERDICTS[verdict].effect,
    fields: [html("p", alerts.length === 1 ? alerts[0].summary : counted(alerts.length, "alert")), comment()],
    confirm: VERDICTS[verdict].verb,
    submit: (values) =>
      request("POST", "reviews", { body: { alerts: alerts.map(({ id }) => id), verdict, ...values } }),
  });

const undo = (summary, target) =>
  ask({
    title: "Undo this verdict?",
    text: "The alert is unreviewed again, and the workers forget what the verdict taught them.",
    fields: html("p", summary),
    confirm: "Undo",
    submit: () => request("DELETE", target),
  });

export const unreview = ({ id, summary }) => undo(summary, path`alerts/${id}/review`);
export const removeReview = ({ id, summary }) => undo(summary, path`reviews/${id}`);

/** `suggested` has the topic, and the matchers to start from. */
export function silence({ topic, ...suggested }, holdsFlows) {
  const text = (name, attributes) => input(name, { value: suggested[name], ...attributes });
  const consent = input("all", { type: "checkbox", required: true });
  const [ofTopic, ofNetworks] = ["of the topic", "within these networks"].map((scope) =>
    notice("warning", `This hides every alert ${scope},`, "critical ones too, until it ends."),
  );
  const extent = html("div", ofTopic);
  const warning = html(
    "div",
    extent,
    html("label.consent", consent, "Hide them all"),
  );
  return ask({
    title: "Silence",
    text: "Hides this topic's alerts that match every filled field. The workers learn nothing from it.",
    fields: [
      holdsFlows && [
        field("Host", text("host", NETWORK)),
        field("Source", text("src_cidr", NETWORK)),
        field("Destination", text("dst_cidr", NETWORK)),
        field("Port", text("port", { type: "number", min: 0, max: 65535, placeholder: "any" })),
        field("Zone", text("zone", { placeholder: "any" })),
      ],
      field("Rule", select("rule", { "": "Any", ...rulesOf(holdsFlows) }, suggested.rule)),
      field(
        "For",
        input("duration", { type: "number", min: 0, step: "any", value: 1, required: true }),
        select("unit", UNITS, "86400", { "aria-label": "Unit" }),
      ),
      comment(),
      warning,
    ],
    oninput: ({ duration, unit, comment, all, ...matchers }) => {
      const given = Object.values(matchers);
      warning.hidden = consent.disabled = given.some((value) => !value.endsWith("/0"));
      extent.replaceChildren(given.length ? ofNetworks : ofTopic);
    },
    confirm: "Silence",
    submit: ({ duration, unit, all, ...values }) =>
      request("POST", "silences", { body: { topic, duration: duration * unit, ...values } }),
  });
}

export const unsilence = (silence) =>
  ask({
    title: "Remove this silence?",
    text: "The alerts that it hides come back.",
    fields: html("p", matchText(silence)),
    confirm: "Remove",
    submit: () => request("DELETE", path`silences/${silence.id}`),
  });

/** `subject` is "cluster" or "role". */
export const rename = (topic, subject, { id, name, label }) =>
  ask({
    title: `Name this ${subject}`,
    text: "Everyone sees the name, here and in Grafana. Leave it empty to go back to the description.",
    fields: [html("p", label), field("Name", input("name", { value: name, maxlength: 100 }))],
    confirm: "Save",
    submit: (body) => {
      const target = path`topics/${topic}/${subject}s/${id}/name`;
      return body.name ? request("PUT", target, { body }) : request("DELETE", target);
    },
  });
