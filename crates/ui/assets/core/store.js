// What a page has asked for. A page is a function that reads what it needs each time that it is drawn; whatever it
// reads is kept fresh, and whatever it stops reading is dropped.

import { get, route } from "./api.js";
import { sleep, visible } from "./waiting.js";

/** A read rests this many times as long as it took, so that open pages cannot keep a large cluster's leader busy. */
const REST_FACTOR = 4;
const REST_MS = 250;
const RETRY_MS = 2000;

/** For sentences with an age in them, which change while the cluster does not. */
export const AGES_PACE = { everyMs: 3000 };

/** Thrown by a page that cannot be drawn yet. */
export const PENDING = Symbol("pending");

/** @typedef {{data?: any, error?: import("./api.js").ApiError, isNeeded?: boolean}} Reading */

/** @type {Map<string, {value: any, life: AbortController, isUsed: boolean}>} */
const held = new Map();
let news = new AbortController();
let draw = () => {};
let isDrawDue = false;

/** @param {() => void} drawPage */
export function drawWith(drawPage) {
  draw = drawPage;
}

export function redraw() {
  if (isDrawDue) return;
  isDrawDue = true;
  setTimeout(() => {
    isDrawDue = false;
    draw();
  });
}

/** Something has changed in the cluster, so all is read again. */
export function refresh() {
  news.abort();
  news = new AbortController();
}

/**
 * A value that lasts for as long as each drawing asks for it.
 * @template T @param {string} key @param {(signal: AbortSignal) => T} make @returns {T}
 */
export function hold(key, make) {
  if (!held.has(key)) {
    const life = new AbortController();
    held.set(key, { value: make(life.signal), life });
  }
  return Object.assign(held.get(key), { isUsed: true }).value;
}

/** Drops what has not been asked for since the last sweep. @param {boolean} [everything] */
export function sweep(everything) {
  for (const [key, entry] of held) {
    if (everything || !entry.isUsed) {
      entry.life.abort();
      held.delete(key);
    }
    entry.isUsed = false;
  }
}

/**
 * Loads again after each change in the cluster, but at most once in `restMs`, and in any case after `everyMs`.
 * @param {string} key
 * @param {(signal: AbortSignal, earlier: any) => Promise<any>} load
 * @param {{restMs?: number, everyMs?: number}} [pace]
 * @returns {Reading}
 */
export function watch(key, load, { restMs = REST_MS, everyMs = 30_000 } = {}) {
  return hold(key, (signal) => {
    const reading = {};
    (async () => {
      while (!signal.aborted) {
        const [began, changed] = [performance.now(), news.signal];
        try {
          Object.assign(reading, { data: await load(signal, reading.data), error: undefined });
        } catch (error) {
          // What was last known is worth more in an outage than an empty page.
          Object.assign(reading, { data: error.isOutage ? reading.data : undefined, error });
        }
        redraw();
        const rest = Math.min(everyMs, Math.max(restMs, (performance.now() - began) * REST_FACTOR));
        await sleep(rest, signal);
        await sleep(reading.error?.isOutage ? RETRY_MS : everyMs - rest, AbortSignal.any([signal, changed]));
        await visible();
      }
    })();
    return reading;
  });
}

/**
 * @param {string[]} path
 * @param {import("./api.js").Query} [query]
 * @param {{restMs?: number, everyMs?: number}} [pace]
 * @returns {Reading}
 */
export function read(path, query, pace) {
  const url = route(path, query);
  return watch(url, (signal) => get(url, signal), pace);
}

/** The data, without which there is no page. @param {Reading} reading @returns {any} */
export function need(reading) {
  reading.isNeeded = true;
  if (reading.data === undefined) throw reading.error ?? PENDING;
  return reading.data;
}

/** Why the page shows older data than it should, if it does. @returns {Error | undefined} */
export function staleness() {
  const readings = [...held.values()].filter((entry) => entry.isUsed).map((entry) => entry.value);
  return readings.find(({ isNeeded, data, error }) => isNeeded && data !== undefined && error)?.error;
}

/** Holds the page back for a part that it can do without, so that it appears in one piece. @param {Reading} reading */
export function settled(reading) {
  if (reading.data === undefined && !reading.error) throw PENDING;
  return reading.data;
}
