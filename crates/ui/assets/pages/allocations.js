// The list of allocations, and one of them.

import { allocationActions } from "../actions/allocation.js";
import { route } from "../core/api.js";
import { h } from "../core/dom.js";
import { clock, counted, short } from "../core/format.js";
import { need, read, settled } from "../core/store.js";
import { allocationColumns, allocationStatus } from "../parts/columns.js";
import { ago, card, facts, heading, mono, muted, tabs } from "../parts/layout.js";
import { allocationLink, link, nodeLink, prose } from "../parts/links.js";
import { wholeId } from "../parts/prefix.js";
import { usagePlots } from "../parts/plot.js";
import { badge } from "../parts/status.js";
import { listCard, listQuery, table } from "../parts/table.js";
import { crashCards, waitsCard } from "../parts/waits.js";
import { filesTab } from "./files.js";
import { logsTab } from "./logs.js";
import { terminalTab } from "./terminal.js";

/** @typedef {import("../core/dom.js").Content} Content */
/** @typedef {import("../core/address.js").Place} Place */

/** @param {Place} place @returns {import("../main.js").Page} */
export function allocationsPage({ namespace }) {
  const allocations = need(read(["ui", "allocations"], { namespace, ...listQuery() }));
  return {
    title: "Allocations",
    body: [heading("Allocations"), listCard("allocations", allocations, allocationColumns())],
  };
}

/** @param {any} stats @returns {{cpu: number, memory: number}} */
function measure({ ResourceUsage: { CpuStats, MemoryStats } }) {
  return { cpu: CpuStats.TotalTicks, memory: MemoryStats.RSS || MemoryStats.Usage };
}

/** @param {string} id @returns {Content} */
function checksCard(id) {
  const checks = Object.values(
    read(["client", "allocation", id, "checks"], {}, { restMs: 2000, everyMs: 5000 }).data ?? {},
  );
  return (
    checks.length > 0 &&
    card(
      "Checks",
      table(
        [
          ["Check", (check) => check.Check],
          ["Service", (check) => check.Service],
          ["Status", (check) => badge(check.Status), "beside"],
          ["Checked", (check) => check.Timestamp > 0 && ago(check.Timestamp * 1e9)],
          ["Output", (check) => mono(check.Output), "wide"],
        ],
        checks,
      ),
    )
  );
}

/** @param {[string, any]} task @returns {Content} */
function taskCard([name, { State, Failed, Restarts, Events }]) {
  const events = Events.map((event) => ({ ...event, key: event.Time + event.Type })).reverse();
  return card(
    `Task ${name}`,
    table(
      [
        ["Event", (event) => event.Type],
        ["Time", (event) => clock(event.Time), "beside"],
        ["Message", (event) => event.DisplayMessage, "wide"],
      ],
      events,
      "It has no events yet.",
    ),
    [Restarts > 0 && muted(counted(Restarts, "restart")), badge(Failed ? "failed" : State)],
  );
}

/** @param {any} alloc @returns {Content} */
function overviewTab(alloc) {
  const { ID, Namespace, Resources, AllocatedResources, PreviousAllocation, NextAllocation } = alloc;
  const isRunning = alloc.ClientStatus === "running";
  const slot = alloc.Name.slice(alloc.Name.lastIndexOf("["));
  const requests = Object.values(alloc.Job.TaskGroups.find((group) => group.Name === alloc.TaskGroup).Volumes ?? {});
  const volumes = requests
    .filter((each) => each.Type === "csi")
    .map((each) => each.Source + (each.PerAlloc ? slot : ""));
  const ports = AllocatedResources.Shared.Ports;
  const limits = { cpu: Resources.CPU, memory: Resources.MemoryMB * 2 ** 20 };
  return [
    isRunning && [usagePlots(route(["client", "allocation", ID, "stats"]), measure, limits), checksCard(ID)],
    Object.entries(alloc.TaskStates).map(taskCard),
    card(
      "Details",
      facts([
        ["ID", h("span.uuid.mono", ID)],
        ["Job", [link("jobs", alloc.JobID, Namespace), `, version ${alloc.JobVersion}`]],
        ["Namespace", Namespace],
        ["Node", nodeLink(alloc.NodeID, alloc.NodeName)],
        ["Volumes", volumes.length > 0 && volumes.map((id) => h("div", link("volumes", id, Namespace)))],
        [
          "Ports",
          ports.length > 0 && ports.map((port) => h("div", `${port.Label} `, mono(`${port.HostIP}:${port.Value}`))),
        ],
        ["Told to stop", alloc.DesiredDescription],
        ["Replaces", PreviousAllocation && allocationLink(PreviousAllocation)],
        ["Replaced by", NextAllocation && allocationLink(NextAllocation)],
        ["Created", ago(alloc.CreateTime)],
      ]),
    ),
  ];
}

const TABS = new Map([
  ["", overviewTab],
  ["logs", logsTab],
  ["files", filesTab],
  ["terminal", terminalTab],
]);

/** @param {Place} place @returns {import("../main.js").Page | undefined} */
export function allocationPage(place) {
  const id = wholeId("allocations", place.id);
  const [own, explained] = [read(["allocation", id]), read(["explain", "allocation", id])];
  const [alloc, explanation] = [need(own), settled(explained)];
  const content = TABS.get(place.tab)?.(alloc, place.query);
  const about = [
    "Allocation ",
    mono(short(id)),
    " of job ",
    link("jobs", alloc.JobID, alloc.Namespace),
    " on ",
    nodeLink(alloc.NodeID, alloc.NodeName),
    ". ",
  ];
  const body = [
    heading(alloc.Name, {
      within: "allocations",
      status: allocationStatus(alloc),
      about: [about, prose(explanation?.Facts.join(" ") ?? "")],
      actions: allocationActions(alloc),
    }),
    waitsCard(explanation),
    tabs(["overview", "logs", "files", "terminal"]),
    place.tab === "" && crashCards(explanation),
    content,
  ];
  return content && { title: alloc.Name, body };
}
