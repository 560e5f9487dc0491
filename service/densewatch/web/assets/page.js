// What the live page and a report share: the choice of a view by the URL, and the frame around it.

import { alertsView } from "./alerts-view.js";
import { drawCharts, hideTooltip } from "./chart.js";
import { byId, fill, html } from "./dom.js";
import { count, timeZone } from "./format.js";
import { tallyOf } from "./headline.js";
import { hostView } from "./host-view.js";
import { hostsView } from "./hosts-view.js";
import { outliersView } from "./outliers-view.js";
import { overview } from "./overview.js";
import { notice } from "./parts.js";
import { go, linkTo, place } from "./place.js";
import { rolesView } from "./roles-view.js";
import { statusView } from "./status-view.js";
import { connectTheme } from "./theme.js";

const VIEWS = {
  overview: { title: "Overview", draw: overview },
  alerts: { title: "Alerts", draw: alertsView },
  hosts: {
    title: "Hosts",
    draw: (page) => (place().host ? hostView(page) : hostsView(page)),
    needsFlows: true,
  },
  roles: { title: "Roles", draw: rolesView, needsFlows: true },
  outliers: { title: "Outliers", draw: outliersView },
  status: { title: "Status", draw: statusView },
};
const SUBJECTS = { alert: "alerts", host: "hosts" }; // a link to one of these needs no `view`

const search = byId("search");
let shown;

export const viewName = () =>
  SUBJECTS[Object.keys(SUBJECTS).find((name) => place()[name])] ?? place().view ?? "overview";

export function connectPage(redraw) {
  for (const event of ["hashchange", "resize"]) addEventListener(event, redraw);
  search.addEventListener("submit", (event) => {
    event.preventDefault();
    const q = search.elements.q.value.trim();
    go(linkTo(/^\d+(\.\d+){3}$/.test(q) ? { host: q } : { view: "hosts", q }));
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.closest("input, dialog")) return;
    event.preventDefault();
    search.elements.q.focus();
  });
  connectTheme();
}

/**
 * `source` is where answers come from, or null while there is none: `read(name, parameters)` gives `{value, error}`.
 * It also has `title`, `status`, `partitions`, `holdsFlows`, `granularities`, `isLive` and `redraw`; and on the live page
 * `topic` and, where changes can be made, `actions`.
 */
export function drawPage(source) {
  search.hidden = true;
  if (!source) {
    document.title = "densewatch";
    return ["views", "view", "footer"].forEach((id) => fill(byId(id)));
  }
  const { holdsFlows } = source;
  const page = { ...source, noun: holdsFlows ? "flow" : "record" };
  const views = Object.entries(VIEWS).filter(([, { needsFlows }]) => holdsFlows || !needsFlows);
  const [current, view] = views.find(([name]) => name === viewName()) ?? [];
  const { waiting } = tallyOf(page);

  search.hidden = !holdsFlows;
  fill(
    byId("views"),
    views.map(([name, { title }]) =>
      html(
        "a",
        { href: linkTo({ view: name }), "aria-current": name === current && "page" },
        title,
        name === "alerts" &&
          waiting > 0 &&
          html("span.badge", { title: page.isLive && "Unreviewed" }, count(waiting)),
      ),
    ),
  );
  fill(
    byId("view"),
    view ? view.draw(page) : notice("warning", "There is no such view here.", "Choose one above."),
  );
  fill(
    byId("footer"),
    page.partitions.some(({ stream_time }) => stream_time) && `Times are in ${timeZone()}.`,
  );
  const name = [place().host ?? (current !== "overview" && view?.title), page.title, "densewatch"]
    .filter(Boolean)
    .join(" · ");
  document.title = page.isLive && waiting ? `(${waiting}) ${name}` : name;
  drawCharts();
  noteArrival();
}

function noteArrival() {
  const { topic, alert, host, role, q } = place();
  const subject = JSON.stringify([viewName(), topic, alert, host, role, q]);
  if (subject === shown) return;
  shown = subject;
  search.elements.q.value = q ?? "";
  hideTooltip();
  scrollTo(0, 0);
}
