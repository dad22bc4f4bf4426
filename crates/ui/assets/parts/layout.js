// The pieces that pages are made of.

import { here, to } from "../core/address.js";
import { h } from "../core/dom.js";
import { age, capitalised, date } from "../core/format.js";
import { may, now } from "../core/session.js";

/** @typedef {import("../core/dom.js").Content} Content */

/**
 * @param {Content} title
 * @param {{within?: string, status?: Content, about?: Content, actions?: Content}} [more] `within` is a section
 * @returns {Content}
 */
export function heading(title, { within, status, about, actions } = {}) {
  return h(
    "header.heading",
    h(
      "div.titles",
      within && h("a.crumb", { href: to(within) }, capitalised(within)),
      h("div.title", h("h1", title), status),
      about && h("p.about", about),
    ),
    actions && h("div.buttons", actions),
  );
}

/** The first is the record's own address. @param {string[]} names @param {string} [namespace] @returns {Content} */
export function tabs(names, namespace) {
  const { section, id, tab: open } = here();
  return h(
    "nav.tabs",
    { "aria-label": "Parts" },
    names.map((name, at) => {
      const tab = at === 0 ? "" : name;
      return h(
        "a",
        { href: to(section, { id, namespace, tab }), "aria-current": tab === open && "page" },
        capitalised(name),
      );
    }),
  );
}

/** @param {string} title @param {Content} body @param {Content} [aside] Beside the title @returns {Content} */
export function card(title, body, aside) {
  return h("section.card", { key: title }, h("header", h("h2", title), aside && h("div.aside", aside)), body);
}

/** @param {...Content} cards @returns {Content} */
export const columns = (...cards) => h("div.columns", cards);

/** @param {...Content} content @returns {Content} */
export const padded = (...content) => h("div.padded", content);

/** @param {...Content} text @returns {Content} */
export const empty = (...text) => h("p.empty", text);

/** @param {...Content} text @returns {Content} */
export const muted = (...text) => h("span.muted", text);

/** @param {Content} text @returns {Content} */
export const mono = (text) => text && h("span.mono", text);

/** @param {string[]} words @returns {Content} */
export const tags = (words) =>
  h(
    "span.tags",
    words.map((word) => h("span.tag", word)),
  );

/** Pairs without a value are left out. @param {[string, Content][]} pairs @returns {Content} */
export function facts(pairs) {
  const present = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    present.map(([name, value]) => h("div", { key: name }, h("dt", name), h("dd", value))),
  );
}

/** @param {string} title @param {Record<string, string> | null} values @returns {Content} */
export function properties(title, values) {
  const pairs = Object.entries(values ?? {});
  return (
    pairs.length > 0 &&
    folded(`${title} (${pairs.length})`, facts(pairs.map(([name, value]) => [name, mono(value || '""')])))
  );
}

/** @param {string} title @param {Content} body @returns {Content} */
export function folded(title, body) {
  return h("details.card", { key: title.split(" (")[0] }, h("summary", h("h2", title)), body);
}

/** @param {number | string} moment @returns {Content} */
export function ago(moment) {
  const when = date(moment);
  const span = now() - when * 1e6;
  const text = span < -1e9 ? `in ${age(-span)}` : `${age(span >= 6e10 ? span - (span % 6e10) : span)} ago`;
  return h("time", { datetime: when.toISOString(), title: when.toString() }, text);
}

/**
 * A part that loads by itself.
 * @param {import("../core/store.js").Reading} reading @param {(data: any) => Content} show @returns {Content}
 */
export function once({ data, error }, show) {
  if (data !== undefined) return show(data);
  return empty(error ? capitalised(error.message) : "Loading…");
}

/**
 * A button that the token may lack the rights for. It then stays in reach, and says which.
 * @param {string} label
 * @param {() => void} act
 * @param {{needs: string[], namespace?: string, look?: string}} options Each need may be `one or another`
 * @returns {Content}
 */
export function action(label, act, { needs, namespace, look }) {
  const lacking = needs.filter((need) => !need.split(" or ").some((right) => may(right, namespace)));
  const denial = lacking.length > 0 && `Your token needs ${lacking.join(" and ")}`;
  const props = { key: label, type: "button", class: look, title: denial, "aria-disabled": String(Boolean(denial)) };
  return h("button", { ...props, onclick: () => denial || act() }, label);
}
