// The page's address, which holds all that decides what is shown.

import { queryText } from "./api.js";
import { redraw } from "./store.js";

/** @typedef {{section: string, id?: string, namespace: string, tab: string, query: Record<string, string>}} Place */

/** Nomad's names for the same pages, so that its links and its `ui` command work. */
const ALIASES = [
  [/^clients\b/, "nodes"],
  [/^(csi|storage)\/(volumes|plugins)\b/, "$2"],
  [/^variables\/var\//, "variables/"],
];

/** @param {string} text @returns {string} */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** A record is `SECTION/ID@NAMESPACE/TAB`. For a list, the namespace is the switch's. @returns {Place} */
export function here() {
  const path = ALIASES.reduce((text, alias) => text.replace(...alias), location.pathname.slice("/ui/".length));
  const query = Object.fromEntries(new URLSearchParams(location.search));
  const [section, ...rest] = path.split("/");
  const [record, tab = ""] = section === "variables" ? [rest.join("/")] : rest;
  if (!record) return { section, namespace: query.namespace || "*", tab, query };
  const [id, namespace = (query.namespace !== "*" && query.namespace) || "default"] = record.split("@").map(decoded);
  return { section, id, namespace, tab, query };
}

/**
 * The address of a page. It keeps the switch's namespace.
 * @param {string} section
 * @param {{id?: string, namespace?: string, tab?: string, query?: import("./api.js").Query}} [where]
 * @returns {string}
 */
export function to(section, { id, namespace, tab, query } = {}) {
  const record = id && [id, namespace].filter(Boolean).map(encodeURIComponent).join("@");
  const path = [section, record, tab].filter(Boolean).join("/");
  return `/ui/${path}${queryText({ namespace: new URLSearchParams(location.search).get("namespace"), ...query })}`;
}

/** This page with other parameters. @param {import("./api.js").Query} changes @returns {string} */
export function varied(changes) {
  return location.pathname + queryText({ ...here().query, ...changes });
}

/** @param {string} address @param {{replace?: boolean}} [how] */
export function go(address, { replace } = {}) {
  if (replace || address === location.pathname + location.search) history.replaceState(history.state, "", address);
  else history.pushState(null, "", address);
  redraw();
}

/** Follows the UI's own links without loading the page again. */
export function catchLinks() {
  addEventListener("popstate", redraw);
  addEventListener("click", (event) => {
    const address = event.target.closest("a")?.getAttribute("href");
    if (!address?.startsWith("/ui/") || event.button || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(address);
  });
}
