// A volume's backups in the store, and its backups, restores and moves that run or have lately ended.

import { restoreAction } from "../actions/volume.js";
import { get, route } from "../core/api.js";
import { h } from "../core/dom.js";
import { bytes, capitalised, short } from "../core/format.js";
import { watch } from "../core/store.js";
import { ago, card, empty, mono, muted, once, padded } from "../parts/layout.js";
import { link, prose } from "../parts/links.js";
import { badge, meter } from "../parts/status.js";
import { pageOf, pagedTable, table } from "../parts/table.js";

/** @typedef {import("../core/dom.js").Content} Content */

/** Each reading of the store runs restic on the leader. */
const STORE_PACE = { restMs: 300_000, everyMs: 300_000 };
const TRANSFERS_MAX = 5;

/** @param {any} volume @returns {Content} */
export function backupsCard(volume) {
  const { ID, Namespace, HasBackupStore, Backup: policy, Backups: standing } = volume;
  if (!HasBackupStore) return card("Backups", empty(prose("The cluster has no store. `pannier backup init` sets one.")));
  const url = route(["volumes", "backup"], { id: ID, namespace: Namespace });
  const listed = watch(url + standing.LastSuccess, (signal) => get(url, signal), STORE_PACE);
  const show = (backups) =>
    pagedTable(
      "backups",
      pageOf(backups.toReversed(), (each) => each.ID),
      [
        ["Backup", (each) => mono(each.ID)],
        ["Kind", (each) => [badge(each.IsScheduled ? "scheduled" : "manual"), each.IsLive && badge("live", "warn")], "beside"],
        ["Size", (each) => bytes(each.SizeBytes)],
        ["Taken", (each) => ago(each.TakenAt)],
        ["Action", (each) => restoreAction(volume, each)],
      ],
      "None has been made.",
    );
  const next = standing.IsOverdue ? badge("overdue", "bad") : ["next ", ago(standing.NextDue)];
  const pruning = standing.PruningError && padded(h("p.error-text", `Old ones were not removed: ${standing.PruningError}`));
  return card("Backups", [pruning, once(listed, show)], policy?.Cron && muted("On ", h("code", policy.Cron), ", ", next));
}

/** @param {any} transfer @returns {Content} */
function progressOf({ Status, Stage, StagesDone, StagesTotal, BytesDone, BytesTotal, Error, BackupID, KeptVolumeID, Namespace }) {
  if (Error) return h("span.failed", Error);
  if (Status !== "running") {
    const kept = KeptVolumeID && ["The earlier disk is kept as ", link("volumes", KeptVolumeID, Namespace), "."];
    return h("span", BackupID && ["Backup ", mono(BackupID), ". "], kept);
  }
  if (BytesTotal > 0) return meter(BytesDone, BytesTotal, `${capitalised(Stage)}: ${bytes(BytesDone)} of ${bytes(BytesTotal)}`);
  return meter(StagesDone, StagesTotal, capitalised(Stage));
}

/** @param {any} volume @returns {Content} */
export function transfersCard({ Transfers }) {
  const columns = [
    ["Kind", (each) => [`${capitalised(each.Kind)} `, mono(short(each.ID))]],
    ["Status", (each) => badge(each.Status, { running: "busy", complete: "good" }[each.Status]), "beside"],
    ["Began", (each) => ago(each.BeganAt)],
    ["Progress", progressOf, "wide"],
  ];
  return Transfers.length > 0 && card("Backups, restores and moves", table(columns, Transfers.slice(0, TRANSFERS_MAX)));
}
