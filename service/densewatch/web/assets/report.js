// A report: the view over answers saved in the page itself.

import { byId, fill } from "./dom.js";
import { partitionNotices } from "./partitions.js";
import { connect, query, show } from "./view.js";

const { title, past = [], granularities = [], ...latest } = JSON.parse(byId("saved").textContent);
const timeline = { ...latest.timeline, history: past.map(({ clusters }) => clusters.at) };

function requery(changed) {
  // A report holds other moments and other granularities, but not both at once.
  Object.assign(query, changed === "at" ? { granularity: 1 } : { at: null });
  const isAsked = ({ clusters }) =>
    changed === "at" ? clusters.at === query.at : clusters.granularity === query.granularity;
  show({ ...latest, timeline, ...(changed === "at" ? past : granularities).find(isAsked) });
}

document.title = `${title} · densewatch`;
fill(byId("subject"), title);
fill(byId("notices"), partitionNotices(latest.partitions.items, false));
byId("alert-state").hidden = true;
connect({
  requery,
  granularities: [...new Set([1, ...granularities.map(({ clusters }) => clusters.granularity)])].sort(
    (a, b) => a - b,
  ),
});
requery();
