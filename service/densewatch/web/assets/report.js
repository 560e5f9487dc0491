// A report: the same views, over answers saved in the page itself.

import { byId, fill } from "./dom.js";
import { streamNotices } from "./notices.js";
import { connectPage, drawPage } from "./page.js";
import { GRANULARITIES, read, saved } from "./saved.js";

const source = {
  read,
  redraw,
  status: saved.status,
  title: saved.title,
  partitions: saved.partitions.items,
  granularities: GRANULARITIES,
  holdsFlows: saved["micro-clusters"].axes.length > 0,
  isLive: false,
};

function redraw() {
  drawPage(source);
}

fill(byId("subject"), saved.title);
fill(byId("notices"), streamNotices(source));
connectPage(redraw);
redraw();
