// What can be done to an allocation.

import { route, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { ask } from "../parts/dialog.js";
import { action } from "../parts/layout.js";

/** Resolves once its tasks have stopped. @param {any} alloc @returns {Promise<unknown>} */
export const restartAllocation = (alloc) => send("PUT", route(["client", "allocation", alloc.ID, "restart"]));

/** @param {any} alloc @returns {import("../core/dom.js").Content} */
export function allocationActions(alloc) {
  const { ID, Name, NodeName, Namespace, ClientStatus, DesiredStatus } = alloc;
  const rights = { needs: ["alloc-lifecycle"], namespace: Namespace };
  const restart = () =>
    ask({
      title: `Restart ${Name}?`,
      confirm: "Restart allocation",
      isDestructive: true,
      body: () =>
        h("p", `Its running tasks will stop, and start again on ${NodeName}. It keeps its volumes and its directory.`),
      run: () => restartAllocation(alloc).then(() => `${Name} is restarting.`),
    });
  const stop = () =>
    ask({
      title: `Stop ${Name}?`,
      confirm: "Stop allocation",
      isDestructive: true,
      body: () =>
        h(
          "p",
          "Its tasks will stop. If its job still wants it, ",
          "a new allocation will take its place and its volumes, perhaps on another node.",
        ),
      run: () => send("PUT", route(["allocation", ID, "stop"])).then(() => `${Name} is stopping.`),
    });
  return (
    DesiredStatus === "run" && [
      ClientStatus === "running" && action("Restart", restart, rights),
      ClientStatus !== "complete" && action("Stop", stop, { ...rights, look: "wary" }),
    ]
  );
}
