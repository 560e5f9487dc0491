// A form that asks before something is changed.

import { byId, fill, html } from "./dom.js";
import { button } from "./parts.js";

const dialog = byId("dialog");

/** Show a form until `submit(values)` succeeds or the user cancels. Resolves to whether it succeeded. */
export function ask({ title, text, fields, confirm, submit, oninput }) {
  if (dialog.open) return Promise.resolve(false);
  const failure = html("p", { role: "alert" });
  const submitter = submit && html("button.primary", confirm);
  const onsubmit = async (event) => {
    event.preventDefault();
    submitter.disabled = true; // or a double click would send it twice
    try {
      await submit(valuesOf(form));
      if (form.isConnected) dialog.close("done");
    } catch (error) {
      explain(error, form, failure);
      submitter.disabled = false;
    }
  };
  const form = html(
    "form",
    { onsubmit, oninput: () => oninput?.(valuesOf(form)) },
    html("h2", { id: "dialog-title" }, title),
    html("p.muted", text),
    fields,
    failure,
    html(
      "div.buttons",
      button(submit ? "Cancel" : "Close", () => dialog.close()),
      submitter,
    ),
  );
  dialog.replaceChildren(form);
  oninput?.(valuesOf(form));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "done"), { once: true }),
  );
}

const valuesOf = (form) =>
  Object.fromEntries(
    [...new FormData(form)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value),
  );

/** A fault in a field is told under that field's label, not under the API's name for it. */
function explain(error, form, failure) {
  const faulty = [...form.elements].filter(({ name }) => Object.hasOwn(error.fields ?? {}, name));
  for (const control of form.elements) control.ariaInvalid = faulty.includes(control) ? "true" : null;
  const faults = faulty.map(
    ({ name, labels }) => `${labels[0].firstChild.textContent}: ${error.fields[name]}`,
  );
  fill(failure, faults.join("; ") || error.message);
  faulty[0]?.focus();
}

export const field = (label, ...controls) => html("label", label, html("span.controls", controls));

export const input = (name, attributes) => html("input", { name, autocomplete: "off", ...attributes });

export const select = (name, choices, value = "", attributes = {}) =>
  html(
    "select",
    { name, value, ...attributes },
    Object.entries(choices).map(([value, text]) => html("option", { value }, text)),
  );
