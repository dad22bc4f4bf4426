// The list of nodes, and one of them.

import { nodeActions } from "../actions/node.js";
import { route } from "../core/api.js";
import { h } from "../core/dom.js";
import { age, clock, counted } from "../core/format.js";
import { AGES_PACE, need, read, settled } from "../core/store.js";
import { allocationColumns, nodeColumns, room } from "../parts/columns.js";
import { ago, card, columns, facts, folded, heading, mono, once, padded, properties, tags } from "../parts/layout.js";
import { link } from "../parts/links.js";
import { usagePlots } from "../parts/plot.js";
import { wholeId } from "../parts/prefix.js";
import { badge } from "../parts/status.js";
import { listCard, listQuery, namespaceColumn, pagedTable, table } from "../parts/table.js";
import { waitsCard } from "../parts/waits.js";

/** @typedef {import("../core/dom.js").Content} Content */
/** @typedef {import("../core/address.js").Place} Place */

/** @returns {import("../main.js").Page} */
export function nodesPage() {
  const nodes = need(read(["ui", "nodes"], listQuery()));
  return { title: "Nodes", body: [heading("Nodes"), listCard("nodes", nodes, nodeColumns())] };
}

/** @param {any} node @returns {Content} */
function leaseCard({ Lease, LeaseEnded, StatusUpdatedAt }) {
  return card(
    "Lease",
    LeaseEnded
      ? padded(
          h("p.lead", h("span", "Ended ", ago(LeaseEnded))),
          h(
            "p.muted",
            `The node stopped renewing its lease of ${age(Lease)}. Each of its disks moves once there is proof that the node no longer writes to it.`,
          ),
        )
      : padded(
          h("p.lead", `Held since ${clock(StatusUpdatedAt * 1e9)}`),
          h("p.muted", `If the node is silent for ${age(Lease)}, the lease ends and its work moves.`),
        ),
  );
}

/** @param {any} node @returns {Content} */
function disksCard({ Disks, DiskCount }) {
  const hidden = DiskCount - Disks.length;
  return card(
    "Attached disks",
    table(
      [
        ["Volume", (disk) => link("volumes", disk.VolumeID, disk.Namespace)],
        namespaceColumn(),
        ["State", (disk) => badge(disk.State), "beside"],
        ["Since", (disk) => ago(disk.Since)],
        ["Fencing", (disk) => disk.Fencing],
        ["Disk", (disk) => [mono(disk.ExternalID), " of ", link("plugins", disk.PluginID)]],
      ],
      Disks.map((disk) => ({ ...disk, key: disk.PluginID + disk.ExternalID })),
      hidden > 0 ? "None that you can see." : "None.",
    ),
    hidden > 0 && h("span.muted", `Your token may not see ${counted(hidden, "disk")}.`),
  );
}

/** @param {Place} place @returns {import("../main.js").Page} */
export function nodePage(place) {
  const id = wholeId("nodes", place.id);
  const [own, explained] = [read(["ui", "node", id]), read(["explain", "node", id], {}, AGES_PACE)];
  const allocations = read(["ui", "allocations"], {
    node: id,
    namespace: place.query.namespace ?? "*",
    ...listQuery(),
  });
  const [node, explanation] = [need(own), settled(explained), settled(allocations)];
  const limits = { cpu: node.Resources.CPU, memory: node.Resources.MemoryMB * 2 ** 20 };
  const measure = (stats) => ({ cpu: stats.CPUTicksConsumed, memory: stats.Memory.Used });
  const drivers = Object.entries(node.Drivers)
    .filter(([, driver]) => driver.Healthy)
    .map(([name]) => name);
  const status = [badge(node.Standing), node.IsPurged && badge("purged")];
  const body = [
    heading(node.Name, { within: "nodes", status, about: explanation?.Summary, actions: nodeActions(node) }),
    waitsCard(explanation),
    columns(
      leaseCard(node),
      card(
        "Reserved by allocations",
        facts([
          ["CPU", room(node, "CPU")],
          ["Memory", room(node, "MemoryMB")],
          ["Disk", room(node, "DiskMB")],
        ]),
      ),
    ),
    disksCard(node),
    card(
      "Allocations",
      once(allocations, (listing) => pagedTable("allocations", listing, allocationColumns("node"))),
    ),
    node.Standing !== "down" && usagePlots(route(["client", "stats"], { node_id: id }), measure, limits),
    card(
      "Details",
      facts([
        ["ID", h("span.uuid.mono", id)],
        ["Address", mono(node.HTTPAddr)],
        ["Datacenter", node.Datacenter],
        ["Node pool", node.NodePool],
        ["Class", node.NodeClass],
        ["Version", node.Version],
        ["Drivers", drivers.length > 0 && tags(drivers)],
      ]),
    ),
    folded(
      `Events (${node.Events.length})`,
      table(
        [
          ["Time", (event) => clock(event.Timestamp)],
          ["Part", (event) => event.Subsystem],
          ["Event", (event) => event.Message, "wide"],
        ],
        node.Events.toReversed(),
      ),
    ),
    properties("Attributes", node.Attributes),
    properties("Metadata", node.Meta),
  ];
  return { title: node.Name, body };
}
