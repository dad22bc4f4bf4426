// Numbers and times in words. Times and spans are nanoseconds, as in the API.

const SECOND = 1e9;

/** @param {number} count @returns {string} */
export const number = (count) => count.toLocaleString("en");

/** @param {number} count @param {string} noun @param {string} [plural] @returns {string} */
export const counted = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;

/** @param {string} text @returns {string} */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {string} id @returns {string} */
export const short = (id) => id.slice(0, 8);

/** @param {number[]} numbers @returns {number} */
export const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

/** To the second, in the two largest units. @param {number} span @returns {string} */
export function age(span) {
  const seconds = Math.max(0, Math.floor(span / SECOND));
  const parts = [
    [Math.floor(seconds / 86400), "d"],
    [Math.floor(seconds / 3600) % 24, "h"],
    [Math.floor(seconds / 60) % 60, "min"],
    [seconds % 60, "s"],
  ];
  const first = parts.findIndex(([count]) => count > 0);
  const shown = first < 0 ? parts.slice(-1) : parts.slice(first, first + 2).filter(([count]) => count > 0);
  return shown.map(([count, unit]) => `${count}\u00a0${unit}`).join(" ");
}

/** As {@link age}, but finer below a minute. @param {number} span @returns {string} */
export function duration(span) {
  const ms = Math.round(span / 1e6);
  if (ms < 1) return "<\u00a01\u00a0ms";
  if (ms < 1000) return `${ms}\u00a0ms`;
  return ms < 60_000 ? `${(ms / 1000).toFixed(1)}\u00a0s` : age(span);
}

/** @param {number | string} moment Also RFC 3339 @returns {Date} */
export const date = (moment) => new Date(typeof moment === "string" ? moment : moment / 1e6);

/** In the browser's zone. @param {number | string} moment @param {boolean} [withMs] @returns {string} */
export function clock(moment, withMs) {
  const time = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
  const day = date(moment).toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  return date(moment).toLocaleString("en", { ...day, ...time, fractionalSecondDigits: withMs ? 3 : undefined });
}

/** @param {number} count @returns {string} */
export function bytes(count) {
  const power = Math.min(5, Math.floor(Math.log2(Math.max(1, count)) / 10));
  const value = count / 1024 ** power;
  return `${Number(value.toFixed(value < 100 ? 1 : 0))}\u00a0${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

/** @param {number} count @returns {string} */
export const mebibytes = (count) => bytes(count * 2 ** 20);

/** @param {number} count @returns {string} */
export const megahertz = (count) => `${number(Math.round(count))}\u00a0MHz`;
