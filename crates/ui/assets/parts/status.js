// Statuses, as a word with a colour, and counts and shares as bars.

import { h } from "../core/dom.js";
import { number, sum } from "../core/format.js";

/** @typedef {import("../core/dom.js").Content} Content */

const TONES = {
  good: ["running", "ready", "in use", "healthy", "successful", "success", "alive", "attached", "stable"],
  busy: [
    "pending",
    "starting",
    "progressing",
    "waiting",
    "attaching",
    "detaching",
    "unmounting",
    "draining",
    "stopping",
    "canary",
    "leader",
  ],
  warn: ["queued", "blocked", "paused", "ineligible", "unknown", "deleting", "degraded", "warning"],
  bad: ["failed", "failing", "stuck", "failure", "lost", "down", "unhealthy", "critical"],
};

/** @param {string} status @returns {string} */
export function toneOf(status) {
  return Object.keys(TONES).find((tone) => TONES[tone].includes(status)) ?? "idle";
}

/** @param {string} status @param {string} [tone] @returns {Content} */
export function badge(status, tone = toneOf(status)) {
  return h("span.badge", { class: tone }, status);
}

/** Those that are not zero, the good first. @param {Record<string, number>} counts @returns {[string, number][]} */
export function ordered(counts) {
  const rank = ([status]) => [...Object.keys(TONES), "idle"].indexOf(toneOf(status));
  return Object.entries(counts)
    .filter(([, count]) => count > 0)
    .sort((one, other) => rank(one) - rank(other));
}

/** @param {Record<string, number>} counts By status @returns {Content} */
export function tally(counts) {
  const parts = ordered(counts);
  const segment = ([status, count]) => h("span", { key: status, class: toneOf(status), style: { "flex-grow": count } });
  return h(
    "div.tally",
    h("div.bar", { "aria-hidden": "true" }, parts.map(segment)),
    h("span.legend", parts.map(([status, count]) => `${number(count)}\u00a0${status}`).join(", ") || "None"),
  );
}

/** Of job summaries' groups together. @param {Record<string, number>[]} groups @returns {Record<string, number>} */
export function added(groups) {
  const total = (status) => [status.toLowerCase(), sum(groups.map((counts) => counts[status]))];
  return Object.fromEntries(Object.keys(groups[0] ?? {}).map(total));
}

/** @param {number} used @param {number} total @param {Content} legend @param {string} [tone] @returns {Content} */
export function meter(used, total, legend, tone = "plain") {
  const share = total > 0 ? Math.min(1, used / total) : 0;
  return h(
    "div.tally",
    h(
      "div.bar",
      { "aria-hidden": "true" },
      share > 0 && h("span", { class: tone, style: { width: `${share * 100}%` } }),
    ),
    h("span.legend", legend),
  );
}
