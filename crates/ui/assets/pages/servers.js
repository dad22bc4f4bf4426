// The servers, and how many of them the cluster can lose.

import { h } from "../core/dom.js";
import { counted } from "../core/format.js";
import { need, read } from "../core/store.js";
import { heading, mono } from "../parts/layout.js";
import { badge } from "../parts/status.js";
import { table } from "../parts/table.js";

/** A server that dies commits nothing, so there is no news to wait for. */
const PACE = { restMs: 1000, everyMs: 3000 };

/** @returns {import("../main.js").Page} */
export function serversPage() {
  const members = read(["agent", "members"], {}, PACE);
  const { Members, ServerRegion } = need(members);
  const alive = Members.filter((each) => each.Status === "alive").length;
  const spare = alive - (Math.floor(Members.length / 2) + 1);
  const margin =
    spare < 0
      ? "That is no quorum."
      : spare === 0
        ? "The cluster has none to spare."
        : `The cluster can lose ${counted(spare, "server")}.`;
  const about = `Region ${ServerRegion} has ${counted(Members.length, "server")}, with ${alive} alive. ${margin}`;
  const body = [
    heading("Servers", { about }),
    h(
      "section.card",
      table(
        [
          ["Server", (each) => h("strong", each.Name)],
          ["Status", (each) => h("span.tags", badge(each.Status), each.Leader && badge("leader")), "beside"],
          ["Address", (each) => mono(`${each.Addr}:${each.Tags.port}`), "long"],
          ["Datacenter", (each) => each.Tags.dc],
        ],
        Members.map((each) => ({ ...each, ID: each.Tags.id })),
      ),
    ),
  ];
  return { title: "Servers", body };
}
