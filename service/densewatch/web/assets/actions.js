// What an operator can do: give a token, accept an alert or undo that, and add or remove a silence.

import { KINDS } from "./alerts.js";
import { request, saveToken } from "./api.js";
import { byId, fill, html } from "./dom.js";
import { momentText, words } from "./format.js";

const DURATIONS = { 3600: "An hour", 86400: "A day", 604800: "A week", 2592000: "30 days" };
const MATCHERS = ["cidr", "src_cidr", "dst_cidr", "port", "kind"];

const dialog = byId("dialog");

/** Show a form until `submit(values)` succeeds or the user cancels. Resolves when it closes. */
function ask({ title, text, fields, confirm, submit }) {
  const failure = html("p", { role: "alert" });
  const onsubmit = async (event) => {
    event.preventDefault();
    const filled = [...new FormData(event.target)]
      .map(([name, value]) => [name, value.trim()])
      .filter(([, value]) => value);
    try {
      await submit(Object.fromEntries(filled));
      dialog.close();
    } catch (error) {
      fill(failure, error.message);
    }
  };
  const cancel = html("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const buttons = html("div.buttons", cancel, html("button.primary", confirm));
  dialog.replaceChildren(
    html("form", { onsubmit }, html("h2", title), html("p.muted", text), fields, failure, buttons),
  );
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
}

const input = (label, name, attributes) =>
  html("label", label, html("input", { name, autocomplete: "off", ...attributes }));

function choice(label, name, options, chosen) {
  const option = ([value, text]) => html("option", { value, selected: value === chosen }, text);
  return html("label", label, html("select", { name }, Object.entries(options).map(option)));
}

export const askForToken = (text) =>
  ask({
    title: "Token",
    text,
    fields: input("Token", "token", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*" }),
    confirm: "Use token",
    submit: async ({ token }) => {
      await request("GET", "status", { token }).catch((error) => {
        throw error.status === 401 ? new Error("The API does not know this token.") : error;
      });
      saveToken(token);
    },
  });

export const accept = (alert) =>
  ask({
    title: "Accept as normal?",
    text: "The workers stop alerting on this behaviour until you undo it. To hide it for a while, silence it instead.",
    fields: html("p", alert.summary),
    confirm: "Accept",
    submit: () => request("POST", `alerts/${encodeURIComponent(alert.id)}/accept`),
  });

const undo = (summary, path) =>
  ask({
    title: "Undo this acceptance?",
    text: "The workers forget it, and alert on this behaviour again.",
    fields: html("p", summary),
    confirm: "Undo",
    submit: () => request("DELETE", path),
  });

export const unacceptAlert = ({ id, summary }) => undo(summary, `alerts/${encodeURIComponent(id)}/accept`);
export const unaccept = ({ id, summary }) => undo(summary, `acceptances/${encodeURIComponent(id)}`);

export function silence(alert) {
  const [service] = alert.top_ports;
  const network = { placeholder: "any; or an address or network" };
  return ask({
    title: "Silence",
    text: "Hides this topic's alerts that match every filled field. The workers learn nothing from it.",
    fields: [
      service && [
        input("Source", "src_cidr", { value: alert.src_addr, ...network }),
        input("Destination", "dst_cidr", { value: alert.dst_addr, ...network }),
        input("Port", "port", {
          value: service.flows > 0.9 * alert.flows ? service.port : null,
          type: "number",
          placeholder: "any",
        }),
      ],
      choice("Kind", "kind", { "": "Any", ...KINDS }, alert.src_addr || alert.dst_addr ? "" : alert.kind),
      choice("For", "duration", DURATIONS, "86400"),
      input("Comment", "comment"),
    ],
    confirm: "Silence",
    submit: (values) => request("POST", "silences", { body: { topic: alert.topic, ...values } }),
  });
}

function matchText(silence) {
  const given = MATCHERS.filter((name) => silence[name] != null);
  return given.map((name) => `${words(name)} ${silence[name]}`).join(", ") || "all alerts";
}

export const unsilence = (silence) =>
  ask({
    title: "Remove this silence?",
    text: "The alerts that it hides come back.",
    fields: html("p", matchText(silence)),
    confirm: "Remove",
    submit: () => request("DELETE", `silences/${encodeURIComponent(silence.id)}`),
  });

export function drawSilences(silences, remove) {
  const row = (silence) =>
    html(
      "div.row",
      html(
        "p",
        matchText(silence),
        html("span.muted", ` until ${momentText(silence.expires_at)} ${silence.comment}`),
      ),
      html("button", { "data-key": silence.id, onclick: () => remove(silence) }, "Remove"),
    );
  fill(byId("silences"), silences.length > 0 && [html("h3", "Silences"), silences.map(row)]);
}

export function drawAcceptances(acceptances, remove) {
  const row = (acceptance) =>
    html(
      "div.row",
      html("p", acceptance.summary, html("span.muted", ` · ${momentText(acceptance.created_at)}`)),
      html("button", { "data-key": acceptance.id, onclick: () => remove(acceptance) }, "Undo"),
    );
  fill(byId("acceptances"), acceptances.length > 0 && [html("h3", "Accepted as normal"), acceptances.map(row)]);
}
