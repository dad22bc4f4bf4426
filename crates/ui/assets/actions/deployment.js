// What can be done to a deployment that is under way.

import { route, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { ask } from "../parts/dialog.js";
import { action } from "../parts/layout.js";

/** @param {any} deployment @returns {import("../core/dom.js").Content} */
export function deploymentActions({ ID, Namespace, JobVersion, Status, TaskGroups }) {
  const groups = Object.values(TaskGroups);
  const steer = (label, { verb, request, effect, done, look }) =>
    action(
      label,
      () =>
        ask({
          title: `${label} the deployment of version ${JobVersion}?`,
          confirm: `${label} deployment`,
          isDestructive: look === "wary",
          body: () => h("p", effect),
          run: () => send("PUT", route(["deployment", verb, ID]), request).then(() => `The deployment is ${done}.`),
        }),
      { needs: ["submit-job"], namespace: Namespace, look },
    );
  const afterFailure = groups.some((group) => group.AutoRevert)
    ? "The job will go back to its last stable version, if it has one."
    : "Those that it has replaced stay as they are.";
  return [
    groups.some((group) => group.DesiredCanaries > 0 && !group.Promoted) &&
      steer("Promote", {
        verb: "promote",
        request: { All: true },
        done: "promoted",
        look: "primary",
        effect: "Its canaries will count as the job's own, and the allocations of earlier versions will be replaced.",
      }),
    Status === "paused" &&
      steer("Resume", {
        verb: "pause",
        request: { Pause: false },
        done: "resumed",
        effect: "It will go on replacing allocations.",
      }),
    steer("Fail", {
      verb: "fail",
      done: "failed",
      look: "wary",
      effect: `It will replace no more allocations. ${afterFailure}`,
    }),
  ];
}
