// What can be done to a volume.

import { route, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { ask, field } from "../parts/dialog.js";
import { action, ago } from "../parts/layout.js";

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

/** @param {any} volume @returns {import("../core/dom.js").Content} */
export function backupAction({ ID, Namespace }) {
  const begin = () =>
    ask({
      title: `Back up volume ${ID}`,
      confirm: "Back up now",
      body: () => h("p", "Its holder is not stopped. The backup stays in the store until someone deletes it."),
      async run() {
        await send("PUT", route(["volumes", "backup"], { id: ID, namespace: Namespace }));
        return "The backup has begun.";
      },
    });
  return action("Back up", begin, { needs: ["csi-write-volume", "plugin:read"], namespace: Namespace });
}

/** @param {any} volume @param {any} backup @returns {import("../core/dom.js").Content} */
export function restoreAction({ ID, Namespace }, backup) {
  const begin = () =>
    ask({
      title: `Restore volume ${ID}`,
      confirm: "Restore volume",
      isDestructive: true,
      body: () => [
        h("p", `A new disk gets the data of backup ${backup.ID}, taken `, ago(backup.TakenAt), "."),
        h("p", "Then whatever uses the volume is restarted on that. The present disk is kept until you delete it."),
      ],
      async run() {
        await send("PUT", route(["volumes", "restore"], { id: ID, namespace: Namespace }), { BackupID: backup.ID });
        return "The restore has begun.";
      },
    });
  const needs = ["csi-write-volume", "plugin:read", "alloc-lifecycle"];
  return action("Restore", begin, { needs, namespace: Namespace });
}
