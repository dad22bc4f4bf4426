// What an allocation or a node uses. Nothing keeps a history, so a plot begins when its page is opened.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { bytes, megahertz } from "../core/format.js";
import { watch } from "../core/store.js";
import { card, columns, empty } from "./layout.js";

/** @typedef {import("../core/dom.js").Content} Content */
/** @typedef {{at: number, cpu: number, memory: number}} Sample */

const EVERY_MS = 1500;
const WINDOW_MS = 120_000;
const WINDOW_MIN_MS = 20_000;

/**
 * @param {Sample[]} samples
 * @param {"cpu" | "memory"} field
 * @param {number} limit
 * @param {(value: number) => string} show
 * @returns {Content}
 */
function plot(samples, field, limit, show) {
  const [last, values] = [samples.at(-1), samples.map((sample) => sample[field])];
  const top = Math.max(limit, ...values) * 1.1 || 1;
  const span = Math.max(WINDOW_MIN_MS, last.at - samples[0].at);
  const y = (value) => (100 - (100 * value) / top).toFixed(2);
  const points = samples.map((sample) => [(100 - (100 * (last.at - sample.at)) / span).toFixed(2), y(sample[field])]);
  const share = limit > 0 ? ` (${Math.round((100 * last[field]) / limit)}%)` : "";
  return h(
    "figure.plot",
    h("figcaption", h("strong.figure", show(last[field])), h("span.muted", ` of ${show(limit)}${share}`)),
    h(
      "svg",
      {
        viewBox: "0 0 100 100",
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": `At most ${show(Math.max(...values))}`,
      },
      h("polygon.area", { points: [[points[0][0], 100], ...points, [100, 100]].join(" ") }),
      h("line.limit", { x1: 0, x2: 100, y1: y(limit), y2: y(limit) }),
      h("polyline.line", { points: [points[0], ...points].join(" ") }),
    ),
    h("div.ticks", h("span", `${Math.round(span / 1000)} s ago`), h("span", "now")),
  );
}

/**
 * @param {string} url Of the statistics
 * @param {(stats: any) => {cpu: number, memory: number}} measure In MHz and bytes
 * @param {{cpu: number, memory: number}} limits
 * @returns {Content}
 */
export function usagePlots(url, measure, limits) {
  const load = async (signal, earlier = []) => {
    const sample = { ...measure(await get(url, signal)), at: performance.now() };
    return [...earlier.filter(({ at }) => sample.at - at <= WINDOW_MS), sample];
  };
  const { data, error } = watch(url, load, { restMs: EVERY_MS, everyMs: EVERY_MS });
  const waiting = h("figure.plot", empty(error ? `It cannot be measured: ${error.message}` : "Measuring…"));
  const one = (title, field, show) => card(title, data && !error ? plot(data, field, limits[field], show) : waiting);
  return columns(one("CPU", "cpu", megahertz), one("Memory", "memory", bytes));
}
