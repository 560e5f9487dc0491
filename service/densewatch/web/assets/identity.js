// Each cluster's colour, which follows from the ids alone and so is the same after a reload and for a colleague.

import { html } from "./dom.js";

export const NOISE = -1;
const COLORS = 14;

let colors = new Map();

/**
 * Oldest first, each takes the next colour that fewest others have, so a newcomer changes nobody's. The `tracked`
 * ids come before the `others`, which depend on the sliders.
 */
export function assignColors(tracked, others) {
  const ascending = (ids) => ids.toSorted((a, b) => a - b);
  const uses = Array(COLORS).fill(0);
  colors = new Map();
  for (const id of new Set([...ascending(tracked), ...ascending(others)])) {
    const own = Math.floor(id / 1000) % COLORS; // an id is a serial number, then a partition
    const next = uses.indexOf(Math.min(...uses), own);
    colors.set(id, next >= 0 ? next : uses.indexOf(Math.min(...uses)));
    uses[colors.get(id)]++;
  }
}

export const colorOf = (id) => ({
  "--color": colors.has(id) ? `var(--cluster-${colors.get(id)})` : "var(--noise)",
});

export const nameTag = (id, title) =>
  html(
    "span.name",
    html("i.dot", { style: colorOf(id) }),
    title ?? (id === NOISE ? "No cluster" : `Cluster ${id}`),
  );
