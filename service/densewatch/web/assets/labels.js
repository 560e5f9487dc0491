// Cluster names on the map, each tied to its cluster by a line.

import { svg } from "./dom.js";
import { colorOf } from "./identity.js";

const MOST_LABELS = 12;
const LETTER_WIDTH = 7.4;
const LINE_HEIGHT = 18;
const GAPS = [16, 26, 38, 54, 76];
const DIRECTIONS = [
  [1, 0],
  [-0.7, -0.7],
  [0.7, 0.7],
  [-1, 0],
  [0, -1],
  [0, 1],
  [0.7, -0.7],
  [-0.7, 0.7],
];

const overlap = (a, b) =>
  Math.abs(a.x - b.x) < (a.width + b.width) / 2 && Math.abs(a.y - b.y) < (a.height + b.height) / 2;
const cheapest = (candidates, cost) =>
  candidates.map((one) => [cost(one), one]).sort((a, b) => a[0] - b[0])[0]?.[1];

/** Largest first, each takes the nearby spot that hides fewest points and no other name. */
export function labels(clusters, points, members, box) {
  const discs = points.map(({ x, y, radius, item }) => ({
    x,
    y,
    width: 2 * radius + 4,
    height: 2 * radius + 4,
    item,
  }));
  const taken = [];
  const isFree = (spot) =>
    spot.x - spot.width / 2 > box.left &&
    spot.x + spot.width / 2 < box.right &&
    spot.y - LINE_HEIGHT / 2 > box.top &&
    spot.y + LINE_HEIGHT / 2 < box.bottom &&
    !taken.some((other) => overlap(spot, other));

  return clusters.slice(0, MOST_LABELS).map(({ id, title }) => {
    const anchor = middleOf(members.get(id));
    const spots = spotsAround(anchor, LETTER_WIDTH * title.length).filter(isFree);
    const hidden = (spot) =>
      discs.reduce((sum, disc) => sum + (overlap(spot, disc) ? (disc.item.cluster === id ? 1 : 4) : 0), 0);
    const best = cheapest(spots, (spot) => spot.gap / 12 + hidden(spot));
    if (!best) return null;
    taken.push(best);
    return svg(
      "g",
      { style: colorOf(id) },
      svg("line.leader", { x1: anchor.x, y1: anchor.y, x2: best.tip.x, y2: best.tip.y }),
      svg("text.label", { x: best.x, y: best.y + 4, "text-anchor": "middle" }, title),
    );
  });
}

/** The member nearest to the centre of weight, which itself may lie outside a curved cluster. */
function middleOf(members) {
  const sum = (read) => members.reduce((total, member) => total + member.item.weight * read(member), 0);
  const [x, y] = [sum(({ x }) => x) / sum(() => 1), sum(({ y }) => y) / sum(() => 1)];
  return cheapest(members, (member) => Math.hypot(member.x - x, member.y - y));
}

function spotsAround(anchor, width) {
  return GAPS.flatMap((gap) =>
    DIRECTIONS.map(([dx, dy]) => {
      const tip = { x: anchor.x + dx * gap, y: anchor.y + dy * gap };
      const [x, y] = [tip.x + Math.sign(dx) * (width / 2 + 2), tip.y + (dx ? 4 : 9) * dy];
      return { x, y, width, height: LINE_HEIGHT, tip, gap };
    }),
  );
}
