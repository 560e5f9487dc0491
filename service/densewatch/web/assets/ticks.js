// Round values to mark on an axis, each as `{at, text}`.

import { compact } from "./format.js";

const TIME_STEPS = [1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 43200, 86400, 172800, 604800];

/** By default each text has the digits that tell it from its neighbours. */
export function linearTicks(low, high, most = 7, text = null) {
  const rough = (high - low) / most;
  if (!(rough > 0)) return [];
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / step);
  text ??= digitsFor(step, Math.max(Math.abs(low), Math.abs(high)));
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => {
    const at = (first + index) * step || 0;
    return { at, text: text(at) };
  });
}

/** Writes values up to `largest` exactly enough that a difference of `step` shows. */
export function digitsFor(step, largest) {
  const magnitude = (value) => Math.floor(Math.log10(value) + 1e-9);
  const digits = Math.min(17, Math.max(1, magnitude(largest) - magnitude(step) + 1 || 1));
  const notation = largest >= 1e12 || largest < 1e-4 ? "scientific" : "standard";
  return new Intl.NumberFormat("en", { notation, maximumSignificantDigits: digits }).format;
}

/** Epoch seconds at round local times; or record counts, if the stream is not `timed`. */
export function timeTicks(start, end, pixels, timed = true) {
  const most = Math.max(2, pixels / 80);
  if (!timed) return linearTicks(start, end, most, compact);
  const step = TIME_STEPS.find((step) => (end - start) / step <= most) ?? (end - start) / most;
  const zone = -60 * new Date(1000 * start).getTimezoneOffset();
  const ticks = [];
  for (let at = Math.ceil((start + zone) / step) * step - zone; at <= end; at += step) {
    const isMidnight = step >= 86400 || (at + zone) % 86400 === 0;
    const style = isMidnight
      ? { day: "numeric", month: "short" }
      : { timeStyle: step < 60 ? "medium" : "short" };
    ticks.push({ at, text: new Date(1000 * at).toLocaleString("en-GB", style) });
  }
  return ticks;
}
