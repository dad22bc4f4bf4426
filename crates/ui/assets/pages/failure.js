// In place of a page that cannot be shown.

import { to } from "../core/address.js";
import { h } from "../core/dom.js";
import { capitalised } from "../core/format.js";

const TITLES = { 400: "That cannot be asked", 403: "Your token may not see this", 404: "Not found" };

/** @param {Error & {status?: number}} error @returns {import("../main.js").Page} */
export function failure({ status, message }) {
  const title = TITLES[status] ?? "This page cannot be shown";
  const way = status === 403 ? [to("account"), "Use another token"] : [to(""), "Go to the overview"];
  const body = h(
    "section.notice.card",
    h("h1", title),
    h("p.muted", `${capitalised(message).replace(/\.$/, "")}.`),
    h("a.button", { href: way[0] }, way[1]),
  );
  return { title, body };
}
