// Variables. A value is not in the page until it is asked for.

import { h } from "../core/dom.js";
import { hold, need, read, redraw } from "../core/store.js";
import { variableColumns } from "../parts/columns.js";
import { ago, heading, mono } from "../parts/layout.js";
import { prose } from "../parts/links.js";
import { listCard, pageOf, table } from "../parts/table.js";

/** @typedef {import("../core/address.js").Place} Place */

/** @param {any[]} variables @returns {any[]} */
export const keyedVariables = (variables) => variables.map((each) => ({ ...each, ID: each.Path }));

/** @param {Place} place @returns {import("../main.js").Page} */
export function variablesPage({ namespace }) {
  const variables = pageOf(keyedVariables(need(read(["vars"], { namespace }))), (each) => each.Path);
  const ifNone = prose("There are no variables that you can see. `pannier var put` makes one.");
  return {
    title: "Variables",
    body: [heading("Variables"), listCard("variables", variables, variableColumns(), ifNone)],
  };
}

/** @param {Place} place @returns {import("../main.js").Page} */
export function variablePage({ id, namespace }) {
  const variable = need(read(["var", ...id.split("/")], { namespace }));
  const revealed = hold(`revealed ${id} ${namespace}`, () => new Set());
  const toggle = (key) => () => {
    if (!revealed.delete(key)) revealed.add(key);
    redraw();
  };
  const button = ({ key }) => {
    const label = revealed.has(key) ? "Hide" : "Show";
    return h("button", { onclick: toggle(key), "aria-label": `${label} ${key}` }, label);
  };
  const body = [
    heading(id, { within: "variables", about: [`In namespace ${namespace}, changed `, ago(variable.ModifyTime), "."] }),
    h(
      "section.card",
      table(
        [
          ["Key", ({ key }) => mono(key)],
          ["Value", ({ key, value }) => h("span.secret.mono", revealed.has(key) ? value : "••••••••"), "wide"],
          ["", button, "end beside"],
        ],
        Object.entries(variable.Items).map(([key, value]) => ({ key, value })),
      ),
    ),
  ];
  return { title: id, body };
}
