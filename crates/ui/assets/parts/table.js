// Tables, and the filters and pages of long ones.

import { go, here, varied } from "../core/address.js";
import { h } from "../core/dom.js";
import { number, sum } from "../core/format.js";
import { session } from "../core/session.js";
import { empty } from "./layout.js";
import { ordered, toneOf } from "./status.js";

/** @typedef {import("../core/dom.js").Content} Content */
/** @typedef {[title: string, cell: (row: any) => Content, look?: string] | false} Column */
/** @typedef {{Total: number, Page: number, PerPage: number, Counts: Record<string, number>, Entries: any[]}} Listing */

const PER_PAGE = 25;

/**
 * A row has an `ID` or a `key`.
 * @param {Column[]} columns
 * @param {any[]} rows
 * @param {Content} [ifNone]
 * @returns {Content}
 */
export function table(columns, rows, ifNone) {
  if (rows.length === 0) return empty(ifNone);
  const shown = columns.filter(Boolean);
  const line = (row, at) =>
    h(
      "tr",
      { key: `${row.key ?? row.ID ?? at} ${row.Namespace}` },
      shown.map(([title, cell, look]) => h("td", { class: look, "data-title": title }, cell(row))),
    );
  return h(
    "div.table",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          shown.map(([title, , look]) => h("th", { scope: "col", class: look }, title)),
        ),
      ),
      h("tbody", rows.map(line)),
    ),
  );
}

/** It is left out where every row would say the same. @returns {Column} */
export function namespaceColumn() {
  const isMixed = !here().query.namespace && Object.keys(session.known?.Namespaces ?? {}).length > 1;
  return isMixed && ["Namespace", (row) => row.Namespace];
}

/** What the address asks of a list. @returns {import("../core/api.js").Query} */
export function listQuery() {
  const { text, status, page } = here().query;
  return { text, status, page };
}

/**
 * For a list that is short enough to be read whole.
 * @param {any[]} all
 * @param {(row: any) => string} nameOf
 * @returns {Listing}
 */
export function pageOf(all, nameOf) {
  const { text = "", page } = here().query;
  const found = all.filter((row) => nameOf(row).toLowerCase().includes(text.toLowerCase()));
  const Page = Math.max(1, Math.min(Number.parseInt(page) || 1, Math.ceil(found.length / PER_PAGE)));
  const Entries = found.slice((Page - 1) * PER_PAGE, Page * PER_PAGE);
  return { Total: found.length, Page, PerPage: PER_PAGE, Counts: {}, Entries };
}

/** @param {Listing} listing @param {string} noun @returns {Content} */
function filters({ Counts }, noun) {
  const { text, status: chosen = "" } = here().query;
  const chip = (status, count) =>
    h(
      "a.chip",
      { key: status, href: varied({ status, page: null }), "aria-current": status === chosen && "true" },
      status && h("span.dot", { class: toneOf(status) }),
      status || "all",
      h("span.count", number(count)),
    );
  const statuses = ordered(Counts).concat(chosen && !Counts[chosen] ? [[chosen, 0]] : []);
  const oninput = ({ target }) => go(varied({ text: target.value, page: null }), { replace: true });
  return h(
    "div.filters",
    h("input", { type: "search", placeholder: `Filter ${noun}`, "aria-label": `Filter ${noun}`, value: text, oninput }),
    statuses.length > 0 &&
      h(
        "nav.chips",
        { "aria-label": "Status" },
        chip("", sum(Object.values(Counts))),
        statuses.map((each) => chip(...each)),
      ),
  );
}

/** @param {Listing} listing @returns {Content} */
function pager({ Total, Page, PerPage }) {
  const step = (label, page, exists) =>
    h(
      "a.button",
      { key: label, href: varied({ page: exists ? page : Page }), "aria-disabled": String(!exists) },
      label,
    );
  const [first, last] = [(Page - 1) * PerPage + 1, Math.min(Total, Page * PerPage)];
  return (
    Total > PerPage &&
    h(
      "nav.pager",
      { "aria-label": "Pages" },
      h("span", `${number(first)}–${number(last)} of ${number(Total)}`),
      step("Previous", Page - 1, Page > 1),
      step("Next", Page + 1, last < Total),
    )
  );
}

/**
 * @param {string} noun In the plural @param {Listing} listing @param {Column[]} columns @param {Content} [ifNone]
 * @param {number} [few] So many rows need no filter
 * @returns {Content}
 */
export function pagedTable(noun, listing, columns, ifNone = `There are no ${noun}.`, few = 8) {
  const { text, status } = here().query;
  const isFiltered = Boolean(text || status);
  return [
    (isFiltered || listing.Total > few) && filters(listing, noun),
    table(columns, listing.Entries, isFiltered ? `No ${noun} match.` : ifNone),
    pager(listing),
  ];
}

/** The same, as a page's only content. @type {typeof pagedTable} */
export const listCard = (noun, listing, columns, ifNone) =>
  h("section.card", pagedTable(noun, listing, columns, ifNone, 0));
