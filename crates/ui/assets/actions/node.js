// What can be done to a node.

import { route, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { counted } from "../core/format.js";
import { ask, checkbox, field } from "../parts/dialog.js";
import { action } from "../parts/layout.js";

/** @typedef {import("../core/dom.js").Content} Content */

const MINUTE = 60e9;
const MINUTES_MAX = 100_000;

/** @param {any} node */
function drain({ ID, Name, AllocationCount, DiskCount }) {
  ask({
    title: `Drain node ${Name}?`,
    confirm: "Drain node",
    isDestructive: true,
    body: ({ minutes }) => [
      h(
        "p",
        `It will take no new work. Its ${counted(AllocationCount, "allocation")} will stop, `,
        "and those that can will start elsewhere",
        DiskCount > 0 ? `, with its ${counted(DiskCount, "disk")}. Plugins stop last.` : ".",
      ),
      field("Deadline, in minutes", { name: "minutes", type: "number", min: 1, max: MINUTES_MAX, value: 60 }),
      h(
        "p.muted",
        minutes ? "Whatever is left then is stopped at once." : "With no deadline, it waits for as long as that takes.",
      ),
      checkbox("Leave system jobs running", { name: "keepsSystem" }),
    ],
    async run({ minutes, keepsSystem }) {
      await send("PUT", route(["node", ID, "drain"]), {
        DrainSpec: { Deadline: minutes * MINUTE, IgnoreSystemJobs: Boolean(keepsSystem) },
      });
      return `Node ${Name} is draining.`;
    },
  });
}

/** @param {any} node */
function reopen({ ID, Name, Drain }) {
  ask({
    title: Drain ? `Cancel the drain of node ${Name}?` : `Let node ${Name} take work?`,
    confirm: "Take work again",
    body: () => h("p", "New allocations may be placed on it again. Those that have left it stay where they are."),
    async run() {
      const [part, request] = Drain ? ["drain", { MarkEligible: true }] : ["eligibility", { Eligibility: "eligible" }];
      await send("PUT", route(["node", ID, part]), request);
      return `Node ${Name} takes work again.`;
    },
  });
}

/** @param {{ID: string, Name: string}} node @param {string} label @returns {Content} */
export function fenceAction({ ID, Name }, label) {
  const fence = () =>
    ask({
      title: `Fence node ${Name}?`,
      confirm: "Fence node",
      isDestructive: true,
      body: () => [
        h(
          "p",
          "All its disks will move to other nodes, whatever their fencing modes. ",
          "The allocations that held them will never resume.",
        ),
        h(
          "p.warning-text",
          "Pannier takes your word for it. If the machine is still running, ",
          "a disk may get two writers and be corrupted.",
        ),
        checkbox(`I have made sure that ${Name} is powered off, or cut off from its storage`, { required: true }),
      ],
      run: () => send("PUT", route(["node", ID, "fence"])).then(() => `Node ${Name} is fenced.`),
    });
  return action(label, fence, { needs: ["node:write", "operator:write"], look: "wary" });
}

/** @param {any} node @returns {Content} */
export function nodeActions(node) {
  const needs = ["node:write"];
  if (node.Standing === "down") return node.LeaseEnded && fenceAction(node, "Fence");
  return [
    node.Standing !== "ready" && action(node.Drain ? "Cancel drain" : "Take work", () => reopen(node), { needs }),
    !node.Drain && action("Drain", () => drain(node), { needs, look: "wary" }),
  ];
}
