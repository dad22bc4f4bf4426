// Why a group's allocations have no node.

import { h } from "../core/dom.js";
import { counted, number } from "../core/format.js";
import { card } from "./layout.js";
import { table } from "./table.js";

/** @param {Record<string, any> | null} [failures] By group @returns {import("../core/dom.js").Content} */
export function placementFailures(failures) {
  const reasons = (why) => [
    why.NodesEvaluated === 0 && "No node is ready and eligible in its pool and datacenters.",
    ...Object.entries(why.ConstraintFiltered ?? {}).map(([rule, count]) =>
      count ? `${counted(count, "node")} ruled out by: ${rule}` : rule,
    ),
    ...Object.entries(why.DimensionExhausted ?? {}).map(([what, count]) => `${counted(count, "node")} out of ${what}`),
  ];
  const rows = Object.entries(failures ?? {}).map(([key, why]) => ({ key, ...why }));
  return (
    rows.length > 0 &&
    card(
      "Placement failures",
      table(
        [
          ["Group", (row) => row.key],
          ["Unplaced", (row) => number(row.CoalescedFailures + 1)],
          ["Nodes tried", (row) => number(row.NodesEvaluated)],
          [
            "Why",
            (row) =>
              reasons(row)
                .filter(Boolean)
                .map((reason) => h("div", reason)),
            "wide",
          ],
        ],
        rows,
      ),
    )
  );
}
