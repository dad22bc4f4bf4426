// Links to records, and to other sites.

import { to } from "../core/address.js";
import { h } from "../core/dom.js";
import { short } from "../core/format.js";
import { icon } from "./icons.js";

/** @typedef {import("../core/dom.js").Content} Content */

/** @param {string} section @param {string} id @param {string} [namespace] @param {Content} [text] @returns {Content} */
export function link(section, id, namespace, text = id) {
  return h("a", { href: to(section, { id, namespace }) }, text);
}

/** @param {string} id @param {string} [name] @returns {Content} */
export function nodeLink(id, name) {
  return link("nodes", id, undefined, name || h("span.mono", short(id)));
}

/** @param {string} id @returns {Content} */
export function allocationLink(id) {
  return h("a.mono", { href: to("allocations", { id }) }, short(id));
}

/**
 * Any other kind of address, such as a script, is only shown.
 * @param {string} url
 * @param {string} label
 * @returns {Content}
 */
export function outsideLink(url, label) {
  if (!/^(https?:\/\/|mailto:)/i.test(url)) return h("span.muted", `${label} (${url})`);
  return h(
    "a.outside",
    { href: url, target: "_blank", rel: "noopener noreferrer", title: url },
    icon("outside"),
    label || url,
  );
}

/**
 * A sentence of `explain` or `doctor`, with its commands set apart and its IDs as links.
 * @param {string} text
 * @returns {Content}
 */
export function prose(text) {
  return text
    .split(/(`[^`]+`|(?<=\b[Aa]llocation )[0-9a-f]{8}\b|(?<=\b[Nn]ode )[^\s"]+ \([0-9a-f]{8}\))/)
    .map((part, at) => {
      if (at % 2 === 0) return part;
      if (part.startsWith("`")) return h("code", part.slice(1, -1));
      return part.endsWith(")") ? nodeLink(part.slice(-9, -1), part.slice(0, -11)) : allocationLink(part);
    });
}
