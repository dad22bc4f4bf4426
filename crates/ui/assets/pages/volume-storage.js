// What only a volume's plugin knows: how full it is, and its snapshots.

import { get, route } from "../core/api.js";
import { h } from "../core/dom.js";
import { bytes, capitalised, counted, number } from "../core/format.js";
import { watch } from "../core/store.js";
import { ago, card, empty, mono, muted, once, padded } from "../parts/layout.js";
import { badge, meter } from "../parts/status.js";
import { pageOf, pagedTable } from "../parts/table.js";

/** @typedef {import("../core/dom.js").Content} Content */

const NEARLY_FULL = 0.85;
const SNAPSHOT_PAGES_MAX = 20;

/** @param {any} volume @returns {Content} */
export function usageCard({ ID, Namespace, Capacity, Holders }) {
  const fill = (name, found, show) => {
    const room = found ? found.Used + found.Available : 0;
    if (room <= 0) return null;
    const legend = `${name}: ${show(found.Used)} of ${show(room)} (${Math.floor((100 * found.Used) / room)}%)`;
    return meter(found.Used, room, legend, found.Used >= room * NEARLY_FULL ? "bad" : "plain");
  };
  const measured = ({ Bytes, Inodes, Condition }) => [
    fill("Space", Bytes, bytes) ||
      muted(Holders.length > 0 ? "Its plugin reports no usage." : "It is measured only while it is mounted."),
    fill("Inodes", Inodes, number),
    Condition?.IsAbnormal && h("p.error-text", Condition.Message),
  ];
  const url = route(["volumes", "usage"], { id: ID, namespace: Namespace });
  // A new holder is measured at once.
  const key = url + Holders.map((alloc) => alloc.ID + alloc.ClientStatus);
  const { data, error } = watch(key, (signal) => get(url, signal), { restMs: 5000, everyMs: 10_000 });
  const shown = data && !error ? measured(data) : muted(error ? capitalised(error.message) : "Measuring…");
  return card("Usage", padded(shown), Capacity > 0 && muted(`A disk of ${bytes(Capacity)}`));
}

/**
 * The provider lists those of all its disks.
 * @param {any} volume
 * @param {AbortSignal} signal
 * @returns {Promise<any[]>}
 */
async function listSnapshots({ PluginID, Namespace, ExternalID, SecretsVariable }, signal) {
  const [found, query] = [[], { plugin_id: PluginID, namespace: Namespace, secrets_variable: SecretsVariable }];
  for (let page = 0, token; page < SNAPSHOT_PAGES_MAX && token !== ""; page++) {
    const listed = await get(route(["volumes", "snapshot"], { ...query, next_token: token }), signal);
    found.push(...listed.Snapshots.filter((each) => each.ExternalSourceVolumeID === ExternalID));
    token = listed.NextToken;
  }
  return found;
}

/** @param {any} volume @param {any[]} taken On this page, which the provider may not list yet @returns {Content} */
export function snapshotsCard(volume, taken) {
  const { TakesSnapshots, ListsSnapshots, ScheduledSnapshots, SnapshotSchedule: schedule } = volume;
  if (!TakesSnapshots) return card("Snapshots", empty("Its plugin takes no snapshots."));
  const key = `snapshots ${volume.PluginID} ${volume.ExternalID}`;
  const listed = ListsSnapshots
    ? watch(key, (signal) => listSnapshots(volume, signal), { restMs: 30_000 })
    : { data: [] };
  const known = new Map([...taken, ...ScheduledSnapshots, ...(listed.data ?? [])].map((each) => [each.ID, each]));
  const rows = [...known.values()].sort((one, other) => other.CreateTime - one.CreateTime);
  const show = () =>
    pagedTable(
      "snapshots",
      pageOf(rows, (each) => each.ID),
      [
        ["Snapshot", (each) => mono(each.ID)],
        ["Status", (each) => badge(each.IsReady ? "ready" : "pending"), "beside"],
        ["Size", (each) => each.SizeBytes > 0 && bytes(each.SizeBytes)],
        ["Taken", (each) => ago(each.CreateTime * 1e9)],
      ],
      ListsSnapshots ? "None has been taken." : "Its plugin cannot list snapshots, so only scheduled ones are shown.",
    );
  const aside = schedule && muted("On ", h("code", schedule.Cron), `, keeping ${counted(schedule.Keep, "snapshot")}`);
  return card("Snapshots", rows.length > 0 ? show() : once(listed, show), aside);
}
