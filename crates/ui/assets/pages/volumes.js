// The list of volumes, and one of them: who has it, how it is fenced, and how it has moved.

import { fenceAction } from "../actions/node.js";
import { backupAction, snapshotAction } from "../actions/volume.js";
import { varied } from "../core/address.js";
import { h } from "../core/dom.js";
import { capitalised, clock, number } from "../core/format.js";
import { AGES_PACE, hold, need, read } from "../core/store.js";
import { allocationStatus, volumeColumns } from "../parts/columns.js";
import { ago, card, columns, empty, facts, folded, heading, mono, muted, padded, properties } from "../parts/layout.js";
import { link, nodeLink, prose } from "../parts/links.js";
import { badge } from "../parts/status.js";
import { listCard, listQuery, table } from "../parts/table.js";
import { summarised, timeline } from "../parts/timeline.js";
import { waitsCard } from "../parts/waits.js";
import { backupsCard, transfersCard } from "./volume-backups.js";
import { copiesCard } from "./volume-copies.js";
import { snapshotsCard, usageCard } from "./volume-storage.js";

/** @typedef {import("../core/dom.js").Content} Content */
/** @typedef {import("../core/address.js").Place} Place */

const HOLDERS_MAX = 10;

/** @param {Place} place @returns {import("../main.js").Page} */
export function volumesPage({ namespace }) {
  const volumes = need(read(["ui", "volumes"], { namespace, ...listQuery() }));
  const ifNone = prose("There are no volumes. `pannier volume create` makes one.");
  return { title: "Volumes", body: [heading("Volumes"), listCard("volumes", volumes, volumeColumns(), ifNone)] };
}

/** @param {any} volume @param {string} [chosen] When the handover to draw began @returns {Content} */
function timelineCard({ Handovers, Holders, DownNodes }, chosen) {
  const idOf = (handover) => String(Math.floor(handover.Began / 1e6));
  const shown = Handovers.find((each) => idOf(each) === chosen) ?? Handovers.at(-1);
  if (!shown) return card("Timeline", empty("No node has had this disk yet."));
  const isLatest = shown === Handovers.at(-1);
  const noteOn = (node) => {
    if (!isLatest) return null;
    if (DownNodes.some((each) => each.ID === node)) return badge("down");
    return Holders.some((each) => each.NodeID === node) && badge("holder", "good");
  };
  const chip = (handover, at) =>
    h(
      "a.chip",
      {
        key: idOf(handover),
        href: varied({ at: at === 0 ? null : idOf(handover) }),
        "aria-current": handover === shown && "true",
      },
      summarised(handover).kind,
      h("span.count", clock(handover.Began)),
    );
  const { kind, route: nodes, outcome, tone } = summarised(shown);
  return h(
    "section.card",
    { key: "timeline", "aria-label": "Timeline" },
    h(
      "header",
      h("h2", kind),
      h("span.route", nodes),
      muted(ago(shown.Began)),
      h("strong.outcome.aside", { class: tone }, outcome),
    ),
    timeline(shown, noteOn),
    Handovers.length > 1 && h("nav.history.chips", { "aria-label": "Handovers" }, Handovers.toReversed().map(chip)),
  );
}

/** @param {any} volume @returns {Content} */
function holderCard({ Holders, Attachments, Explanation }) {
  const holder = (alloc) =>
    h(
      "div.holder",
      { key: alloc.ID },
      h("p.lead", link("allocations", alloc.ID, undefined, alloc.Name), allocationStatus(alloc)),
      h(
        "p.muted",
        "Of job ",
        link("jobs", alloc.JobID, alloc.Namespace),
        ", on ",
        nodeLink(alloc.NodeID, alloc.NodeName),
      ),
    );
  // The first is about the fence. The others tell of attachments, strangers and twins.
  const told = Explanation.Facts.slice(1).filter((fact) => !/^(Allocation |Its \w+ (copy,|backup) |The disk that it had)/.test(fact));
  return card(
    Holders.length > 1 ? "Holders" : "Holder",
    padded(
      Holders.length === 0 && h("p.lead", "None"),
      Holders.slice(0, HOLDERS_MAX).map(holder),
      Holders.length > HOLDERS_MAX && muted(`And ${number(Holders.length - HOLDERS_MAX)} more`),
      Attachments.length === 0 && muted("No node has the disk."),
      told.map((fact) => h("p.muted", prose(fact))),
    ),
  );
}

/** @param {any} volume @returns {Content} */
function fenceCard({ Fencing, EffectiveFencing, Failover, FenceLimit }) {
  const point = (title, text) => h("div", h("p.note", title), h("p", prose(text)));
  return card(
    "Fence",
    padded(
      h(
        "p.lead",
        capitalised(EffectiveFencing),
        !Fencing && badge("default"),
        FenceLimit?.Severity === "warning" && badge("warning"),
      ),
      h("p", prose(FenceLimit?.Problem ?? `Failover is ${Failover.Rule}.`)),
      FenceLimit && point(Failover.Remedy ? "To make it automatic" : "What to do", FenceLimit.Remedy),
    ),
  );
}

/** @param {Place} place @returns {import("../main.js").Page} */
export function volumePage({ id, namespace, query }) {
  const volume = need(read(["ui", "volume", id], { namespace }, AGES_PACE));
  const { Explanation, DownNodes } = volume;
  const taken = hold(`taken ${id} ${namespace}`, () => []);
  const events = Explanation.Timeline.map((event) => ({ ...event, key: `${event.Time} ${event.Event}` })).reverse();
  const body = [
    heading(id, {
      within: "volumes",
      status: badge(volume.Standing),
      about: prose(Explanation.Summary),
      actions: [
        DownNodes.map((node) => fenceAction(node, `Fence ${node.Name}`)),
        volume.HasBackupStore && backupAction(volume),
        volume.TakesSnapshots && snapshotAction(volume, taken),
      ],
    }),
    waitsCard(Explanation),
    timelineCard(volume, query.at),
    columns(h("div.stack", holderCard(volume), usageCard(volume)), h("div.stack", copiesCard(volume), fenceCard(volume))),
    transfersCard(volume),
    backupsCard(volume),
    snapshotsCard(volume, taken),
    card(
      "Details",
      facts([
        ["Name", volume.Name !== id && volume.Name],
        ["Namespace", namespace],
        ["Plugin", [link("plugins", volume.PluginID), volume.Provider && ` (${volume.Provider})`]],
        ["Disk", mono(volume.ExternalID)],
        ["Access", volume.RequestedCapabilities.map((each) => h("div", `${each.AccessMode}, ${each.AttachmentMode}`))],
        [
          "Topology",
          volume.Topologies.map(({ Segments }) =>
            Object.entries(Segments)
              .map((pair) => pair.join("="))
              .join(", "),
          ).join("; "),
        ],
      ]),
    ),
    events.length > 0 &&
      folded(
        `Events (${events.length})`,
        table(
          [
            ["Time", (event) => clock(event.Time, true)],
            ["Node", (event) => event.Node],
            ["Event", (event) => (event.Error ? h("span.failed", event.Text) : prose(event.Text)), "wide"],
          ],
          events,
        ),
      ),
    properties("Parameters", volume.Parameters),
  ];
  return { title: id, body };
}
