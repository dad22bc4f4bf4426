// How each kind of record looks as a row, wherever it is listed.

import { h } from "../core/dom.js";
import { bytes, counted, mebibytes, megahertz, number, short } from "../core/format.js";
import { ago, mono, muted, tags } from "./layout.js";
import { link, nodeLink, prose } from "./links.js";
import { added, badge, meter, tally } from "./status.js";
import { namespaceColumn } from "./table.js";

/** @typedef {import("../core/dom.js").Content} Content */
/** @typedef {import("./table.js").Column} Column */

/** @param {any} job @returns {Content} */
export function jobStatus({ Stop, Status, Health }) {
  const status = badge(Stop ? "stopped" : Status);
  return Health && Health !== "healthy" ? h("span.tags", status, badge(Health)) : status;
}

/** @param {any} job @returns {string} */
export const jobType = (job) => (job.Periodic ? "periodic" : job.ParameterizedJob ? "parameterized" : job.Type);

/** @param {any} alloc @returns {Content} */
export function allocationStatus({ ClientStatus, DesiredStatus, DeploymentStatus }) {
  const isActive = ["pending", "running"].includes(ClientStatus);
  return h(
    "span.tags",
    badge(isActive && DesiredStatus !== "run" ? "stopping" : ClientStatus),
    isActive && DeploymentStatus?.Canary && badge("canary"),
    isActive && DeploymentStatus?.Healthy === false && badge("unhealthy"),
  );
}

/** @param {any} plugin @returns {Content} */
export function pluginStatus({
  NodesHealthy,
  NodesExpected,
  ControllersHealthy,
  ControllersExpected,
  ControllerRequired,
}) {
  if (NodesHealthy === 0 || (ControllerRequired && ControllersHealthy === 0)) return badge("unhealthy");
  return badge(NodesHealthy < NodesExpected || ControllersHealthy < ControllersExpected ? "degraded" : "healthy");
}

/** @param {any} node @param {"CPU" | "MemoryMB" | "DiskMB"} field @returns {Content} */
export function room({ Allocated, Usable }, field) {
  const [used, usable] = [Allocated[field], Usable[field]];
  return meter(
    used,
    usable,
    field === "CPU" ? `${number(used)} of ${megahertz(usable)}` : `${mebibytes(used)} of ${mebibytes(usable)}`,
  );
}

/** @returns {Column[]} */
export const jobColumns = () => [
  ["Job", (job) => [link("jobs", job.ID, job.Namespace), job.Name !== job.ID && h("div.note", job.Name)]],
  namespaceColumn(),
  ["Status", jobStatus, "beside"],
  ["Type", jobType],
  [
    "Allocations",
    ({ JobSummary, Periodic, ParameterizedJob }) =>
      tally(added(Periodic || ParameterizedJob ? [JobSummary.Children] : Object.values(JobSummary.Summary))),
    "wide",
  ],
  ["Submitted", (job) => ago(job.SubmitTime)],
];

/** @param {"job" | "node"} [within] The page that lists them @returns {Column[]} */
export const allocationColumns = (within) => [
  [
    "Allocation",
    (alloc) => [
      link("allocations", alloc.ID, undefined, alloc.Name),
      alloc.ClientStatus === "pending" && h("div.note", prose(alloc.ClientDescription)),
    ],
  ],
  ["ID", (alloc) => mono(short(alloc.ID))],
  within !== "job" && namespaceColumn(),
  ["Status", allocationStatus, "beside"],
  within !== "node" && ["Node", (alloc) => nodeLink(alloc.NodeID, alloc.NodeName)],
  ["Version", (alloc) => alloc.JobVersion],
  ["Created", (alloc) => ago(alloc.CreateTime)],
];

/** @param {any[]} holders @returns {Content} */
function holding([first, ...rest]) {
  if (!first) return muted("None");
  const more = rest.length > 0 && `, and ${counted(rest.length, "other")}`;
  return [link("allocations", first.ID, undefined, first.Name), " on ", nodeLink(first.NodeID, first.NodeName), more];
}

/** @returns {Column[]} */
export const volumeColumns = () => [
  [
    "Volume",
    ({ ID, Namespace, Wait }) => [
      link("volumes", ID, Namespace),
      Wait && h("div.note", "Waiting for ", prose(Wait.What)),
    ],
  ],
  namespaceColumn(),
  ["Status", (volume) => badge(volume.Standing), "beside"],
  ["Holder", ({ Holders }) => Holders && holding(Holders), "long"],
  ["Fencing", (volume) => volume.EffectiveFencing],
  ["Size", ({ Capacity }) => Capacity > 0 && bytes(Capacity)],
  ["Plugin", (volume) => link("plugins", volume.PluginID)],
];

/** @returns {Column[]} */
export const nodeColumns = () => [
  ["Node", (node) => [nodeLink(node.ID, node.Name), h("div.note", node.Address)]],
  [
    "Status",
    ({ Standing, LeaseEnded }) => [badge(Standing), LeaseEnded && h("div.note", "Lost ", ago(LeaseEnded))],
    "beside",
  ],
  ["Place", (node) => [node.Datacenter, h("div.note", `${node.NodePool} pool`)]],
  ["CPU", (node) => room(node, "CPU")],
  ["Memory", (node) => room(node, "MemoryMB")],
  ["Allocations", (node) => number(node.AllocationCount)],
  ["Disks", (node) => number(node.DiskCount)],
];

/** @returns {Column[]} */
export const pluginColumns = () => [
  ["Plugin", (plugin) => link("plugins", plugin.ID)],
  ["Status", pluginStatus, "beside"],
  ["Provider", (plugin) => plugin.Provider],
  ["Controllers", (plugin) => `${plugin.ControllersHealthy} of ${plugin.ControllersExpected} healthy`],
  ["Nodes", (plugin) => `${plugin.NodesHealthy} of ${plugin.NodesExpected} healthy`],
];

/** @returns {Column[]} */
export const serviceColumns = () => [
  ["Service", (service) => link("services", service.ID, service.Namespace)],
  namespaceColumn(),
  ["Tags", (service) => tags(service.Tags), "wide"],
];

/** @returns {Column[]} */
export const variableColumns = () => [
  ["Path", (variable) => link("variables", variable.Path, variable.Namespace)],
  namespaceColumn(),
  ["Changed", (variable) => ago(variable.ModifyTime)],
];
