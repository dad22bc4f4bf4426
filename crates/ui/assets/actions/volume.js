// What can be done to a volume.

import { route, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { ask, field } from "../parts/dialog.js";
import { action } from "../parts/layout.js";

/** @param {any} volume @param {any[]} taken Gets the snapshot @returns {import("../core/dom.js").Content} */
export function snapshotAction({ ID, Namespace, PluginID }, taken) {
  const take = () => {
    const suggestion = `${ID.slice(0, 100)}-${new Date().toISOString().slice(0, 19).replace(/\W/g, "")}`;
    ask({
      title: `Take a snapshot of volume ${ID}`,
      confirm: "Take snapshot",
      body: () => [
        h(
          "p",
          `Plugin ${PluginID} will copy the disk. Its holder is not stopped, so the copy may be as after a power cut.`,
        ),
        field("Name", { name: "name", required: true, maxlength: 128, value: suggestion }),
      ],
      async run({ name }) {
        const request = { Snapshots: [{ SourceVolumeID: ID, Name: name }] };
        taken.push(...(await send("PUT", route(["volumes", "snapshot"], { namespace: Namespace }), request)).Snapshots);
        return `Snapshot ${name} is taken.`;
      },
    });
  };
  return action("Snapshot", take, { needs: ["csi-write-volume", "plugin:read"], namespace: Namespace });
}
