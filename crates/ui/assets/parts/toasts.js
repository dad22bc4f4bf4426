// A line that says how an action ended.

import { h } from "../core/dom.js";
import { redraw } from "../core/store.js";
import { icon } from "./icons.js";

const SHOWN_MS = 6000;

/** @type {import("../core/dom.js").Described[]} */
const shown = [];
let made = 0;

/** @param {string} text @param {"check" | "alert"} [sign] */
export function toast(text, sign = "check") {
  shown.push(h("p.toast", { key: made++ }, icon(sign), text));
  redraw();
  setTimeout(() => {
    shown.shift();
    redraw();
  }, SHOWN_MS);
}

/** @returns {import("../core/dom.js").Content} */
export function toasts() {
  return h("div.toasts", { role: "status" }, shown);
}
