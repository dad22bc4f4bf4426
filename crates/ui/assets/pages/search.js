// Whatever has a text in its name, or at the start of its ID.

import { to } from "../core/address.js";
import { h } from "../core/dom.js";
import { capitalised, number } from "../core/format.js";
import { read, settled } from "../core/store.js";
import * as columns from "../parts/columns.js";
import { card, empty, heading } from "../parts/layout.js";
import { table } from "../parts/table.js";
import { allServices } from "./services.js";
import { keyedVariables } from "./variables.js";

const SHOWN = 5;

/** @param {import("../core/address.js").Place} place @returns {import("../main.js").Page} */
export function searchPage({ namespace, query }) {
  const text = (query.q ?? "").trim();
  const hint = (words) => h("section.card", empty(words));
  if (!text)
    return { title: "Search", body: [heading("Search"), hint("Type a part of a name, or the start of an ID.")] };

  const atServer = (section, look) => [
    section,
    look,
    read(["ui", section], { namespace, text, per_page: SHOWN }),
    (found) => found,
  ];
  const amongAll = (section, look, path, rowsOf) => [
    section,
    look,
    read([path], { namespace }),
    (all) => {
      const found = rowsOf(all).filter((row) => row.ID.toLowerCase().includes(text.toLowerCase()));
      return { Total: found.length, Entries: found.slice(0, SHOWN) };
    },
  ];
  const kinds = [
    atServer("jobs", columns.jobColumns),
    atServer("volumes", columns.volumeColumns),
    atServer("nodes", columns.nodeColumns),
    atServer("allocations", columns.allocationColumns),
    amongAll("plugins", columns.pluginColumns, "plugins", (all) => all),
    amongAll("services", columns.serviceColumns, "services", allServices),
    amongAll("variables", columns.variableColumns, "vars", keyedVariables),
  ];
  const cards = kinds.flatMap(([section, look, reading, select]) => {
    const { Total, Entries } = settled(reading) ? select(reading.data) : { Total: 0 };
    const all = Total > SHOWN && h("a", { href: to(section, { query: { text } }) }, `All ${number(Total)}`);
    return Total > 0 ? [card(capitalised(section), table(look(), Entries), all)] : [];
  });
  return {
    title: "Search",
    body: [heading("Search"), cards.length > 0 ? cards : hint(`Nothing that you can see matches "${text}".`)],
  };
}
