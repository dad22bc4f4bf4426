// The list of CSI plugins, and one of them.

import { need, read, settled } from "../core/store.js";
import { pluginColumns, pluginStatus, volumeColumns } from "../parts/columns.js";
import { card, heading, mono, muted, once, padded, tags } from "../parts/layout.js";
import { allocationLink, nodeLink } from "../parts/links.js";
import { badge } from "../parts/status.js";
import { listCard, listQuery, pageOf, pagedTable, table } from "../parts/table.js";

/** @typedef {import("../core/dom.js").Content} Content */

const INSTANCES_MAX = 25;

const ABILITIES = {
  SupportsCreateDelete: "create",
  SupportsAttachDetach: "attach",
  SupportsListVolumes: "list",
  SupportsCreateDeleteSnapshot: "snapshot",
  SupportsClone: "clone",
  SupportsExpand: "expand",
};

/** @returns {import("../main.js").Page} */
export function pluginsPage() {
  const plugins = pageOf(need(read(["plugins"], { type: "csi" })), (plugin) => plugin.ID);
  const ifNone = "There are no plugins. One appears when a job with a csi_plugin block runs.";
  return { title: "Plugins", body: [heading("Plugins"), listCard("plugins", plugins, pluginColumns(), ifNone)] };
}

/**
 * The unhealthy come first, so that the cut never hides one behind those that are well.
 * @param {any} plugin
 * @param {"Controllers" | "Nodes"} role
 * @param {import("../parts/table.js").Column} last
 * @returns {Content}
 */
function instancesCard(plugin, role, last) {
  const names = new Map(plugin.Allocations.map((alloc) => [alloc.NodeID, alloc.NodeName]));
  const rows = Object.entries(plugin[role]).map(([ID, each]) => ({ ID, name: names.get(ID) ?? "", ...each }));
  rows.sort((one, other) => one.Healthy - other.Healthy || one.name.localeCompare(other.name));
  return card(
    role,
    [
      table(
        [
          ["Node", (row) => nodeLink(row.ID, row.name)],
          ["Status", (row) => badge(row.HealthDescription, row.Healthy ? "good" : "bad"), "beside"],
          ["Allocation", (row) => allocationLink(row.AllocID)],
          last,
        ],
        rows.slice(0, INSTANCES_MAX),
        "None runs.",
      ),
      rows.length > INSTANCES_MAX && padded(muted(`And ${rows.length - INSTANCES_MAX} more.`)),
    ],
    muted(`${plugin[`${role}Healthy`]} of ${plugin[`${role}Expected`]} healthy`),
  );
}

/** @param {import("../core/address.js").Place} place @returns {import("../main.js").Page} */
export function pluginPage({ id, query }) {
  const own = read(["plugin", "csi", id]);
  const volumes = read(["ui", "volumes"], { plugin: id, namespace: query.namespace ?? "*", ...listQuery() });
  const [plugin] = [need(own), settled(volumes)];
  const abilities = ({ ControllerInfo }) =>
    tags(
      Object.keys(ABILITIES)
        .filter((key) => ControllerInfo[key])
        .map((key) => ABILITIES[key]),
    );
  const body = [
    heading(id, {
      within: "plugins",
      status: pluginStatus(plugin),
      about: `${plugin.Provider} ${plugin.Version}`.trim(),
    }),
    instancesCard(plugin, "Controllers", ["Can", abilities, "wide"]),
    instancesCard(plugin, "Nodes", ["The provider calls it", (row) => mono(row.NodeInfo.ID), "wide"]),
    card(
      "Volumes",
      once(volumes, (listing) => pagedTable("volumes", listing, volumeColumns().slice(0, -1))),
    ),
  ];
  return { title: id, body };
}
