// What can be done to a job.

import { go, to } from "../core/address.js";
import { get, route, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { counted } from "../core/format.js";
import { sleep } from "../core/waiting.js";
import { ask, checkbox, field } from "../parts/dialog.js";
import { action } from "../parts/layout.js";
import { restartAllocation } from "./allocation.js";

/** @typedef {import("../core/dom.js").Content} Content */

/** @param {any} job @param {...string} part @returns {string} */
const routeOf = (job, ...part) => route(["job", job.ID, ...part], { namespace: job.Namespace });

/** @param {any} job */
function stop(job) {
  ask({
    title: `${job.Stop ? "Purge" : "Stop"} job ${job.ID}?`,
    confirm: job.Stop ? "Purge job" : "Stop job",
    isDestructive: true,
    body: ({ purge }) => [
      !job.Stop &&
        h(
          "p",
          "All its allocations will stop, and it will start no more. ",
          "Its volumes will be detached, and keep their data.",
        ),
      !job.Stop && checkbox("Purge it too", { name: "purge" }),
      (job.Stop || purge) &&
        h("p", "Its versions will be forgotten, so it cannot be reverted to or run again from here."),
    ],
    async run(values) {
      const purge = job.Stop || Boolean(values.purge);
      await send("DELETE", route(["job", job.ID], { namespace: job.Namespace, purge }));
      if (purge) go(to("jobs"));
      return `Job ${job.ID} is ${purge ? "purged" : "stopping"}.`;
    },
  });
}

/** @param {any} before An allocation as it was before its restart @param {AbortSignal} signal */
async function runsAgain(before, signal) {
  const names = Object.keys(before.TaskStates).filter((name) => before.TaskStates[name].State === "running");
  while (!signal.aborted) {
    const { TaskStates, ClientStatus } = await get(route(["allocation", before.ID]));
    if (names.every((name) => TaskStates[name].State === "running")) return;
    if (!["pending", "running"].includes(ClientStatus)) {
      throw new Error(`${before.Name} is ${ClientStatus} after its restart, so the rest were left alone.`);
    }
    await sleep(500, signal);
  }
}

/** @param {any} job */
function restart(job) {
  ask({
    title: `Restart job ${job.ID}?`,
    confirm: "Restart job",
    isDestructive: true,
    body: () => [
      h(
        "p",
        "Its running allocations will restart where they are, ",
        "one at a time. Each has to run again before the next one stops.",
      ),
      h("p", "This page takes the steps. If you close this box, the rest are left alone."),
    ],
    async run(_, { signal, report }) {
      const all = (await get(routeOf(job, "allocations"))).filter(
        (each) => each.ClientStatus === "running" && each.DesiredStatus === "run",
      );
      let done = 0;
      for (; done < all.length && !signal.aborted; done++) {
        report(`Restarting ${all[done].Name}, ${done + 1} of ${all.length}…`);
        await restartAllocation(all[done]);
        await runsAgain(all[done], signal);
      }
      return `Restarted ${done} of ${counted(all.length, "allocation")}.`;
    },
  });
}

/** @param {any} job @returns {Content} */
export function jobActions(job) {
  const [namespace, needs] = [job.Namespace, ["submit-job"]];
  const hasTasks = job.Status === "running" && !job.Periodic && !job.ParameterizedJob;
  return [
    !job.ParentID &&
      action(job.Stop ? "Run again" : "Edit", () => go(to("run", { id: job.ID, namespace })), { needs, namespace }),
    hasTasks && action("Restart", () => restart(job), { needs: ["alloc-lifecycle"], namespace }),
    action(job.Stop ? "Purge" : "Stop", () => stop(job), { needs, namespace, look: "wary" }),
  ];
}

/** @param {any} job @param {any} group @returns {Content} */
export function scaleAction(job, group) {
  const effect = (change) => {
    if (!change) return `It has a count of ${group.Count} now.`;
    return `${counted(Math.abs(change), "allocation")} will ${change > 0 ? "start" : "stop"}.`;
  };
  const bounds = { min: group.Scaling?.Min ?? 0, max: group.Scaling?.Max };
  const scale = () =>
    ask({
      title: `Scale group ${group.Name}`,
      confirm: "Scale group",
      body: ({ count }) => [
        field("Count", { name: "count", type: "number", required: true, value: group.Count, ...bounds }),
        h("p", { role: "status" }, effect(count && count - group.Count)),
      ],
      async run({ count }) {
        await send("PUT", routeOf(job, "scale"), {
          Count: Number(count),
          Target: { Group: group.Name },
          Message: "scaled in the web UI",
        });
        return `Group ${group.Name} is scaled to ${count}.`;
      },
    });
  return action("Scale", scale, { needs: ["scale-job or submit-job"], namespace: job.Namespace });
}

/** @param {any} job As it is @param {any} earlier @returns {Content} */
export function revertAction(job, { Version }) {
  const revert = () =>
    ask({
      title: `Revert job ${job.ID} to version ${Version}?`,
      confirm: "Revert job",
      isDestructive: true,
      body: () =>
        h(
          "p",
          `Version ${Version} will be submitted again, as version ${job.Version + 1}. `,
          "Allocations that differ from it will be replaced. What they have written to volumes is not undone.",
        ),
      async run() {
        await send("PUT", routeOf(job, "revert"), { JobVersion: Version, EnforcePriorVersion: job.Version });
        return `Job ${job.ID} is reverted to version ${Version}.`;
      },
    });
  return action("Revert", revert, { needs: ["submit-job"], namespace: job.Namespace });
}
