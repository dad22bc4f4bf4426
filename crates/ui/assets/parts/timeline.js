// A disk's way from one holder to the next, drawn with a lane for each node.

import { h } from "../core/dom.js";
import { clock, counted, duration, sum } from "../core/format.js";
import { now } from "../core/session.js";
import { icon } from "./icons.js";
import { nodeLink } from "./links.js";

/** @typedef {import("../core/dom.js").Content} Content */

/** What each is called once it is reached, and on the way there. */
const MILESTONES = {
  "lease-ended": { done: "Lease ended", tone: "bad" },
  broke: { done: "Mount broke", tone: "bad" },
  stopped: { done: "Stopped", tone: "idle" },
  fenced: { done: "Fenced", now: "Awaiting fence", ahead: "Fence", tone: "warn" },
  unmounted: { done: "Unmounted", now: "Unmounting", ahead: "Unmount", tone: "busy" },
  detached: { done: "Detached", now: "Detaching", ahead: "Detach", tone: "busy" },
  attached: { done: "Attached", now: "Attaching", ahead: "Attach", tone: "busy" },
  mounted: { done: "Mounted", now: "Mounting", ahead: "Mount", tone: "busy" },
  running: { done: "Running", now: "Starting", ahead: "Start", tone: "good" },
};

/** What it means if nothing has followed the first step. */
const SEQUELS = { "lease-ended": "The disk stayed", broke: "Not mounted again", stopped: "Its holder stopped" };

/** @param {any} stride @returns {string} */
const nameOf = ({ Milestone, Progress }) => MILESTONES[Milestone][Progress];

/** @param {any} handover @param {any} stride @returns {number | null} */
const spanOf = (handover, stride) => (stride.Progress === "now" ? Math.max(0, now() - handover.Reached) : stride.Took);

/** @param {any} handover @returns {{ID: string, Name: string}[]} In the order in which the disk meets them */
function lanesOf({ Strides }) {
  return [...new Map(Strides.map((each) => [each.NodeID, { ID: each.NodeID, Name: each.NodeName }])).values()];
}

/** @param {any} handover @returns {{kind: string, route: Content, outcome: string, tone: string}} */
export function summarised(handover) {
  const { Strides, Began, Reached } = handover;
  const [first, last, lanes] = [Strides[0].Milestone, Strides.at(-1), lanesOf(handover)];
  const [current, arrives] = [
    Strides.find((each) => each.Progress === "now"),
    ["mounted", "running"].includes(last.Milestone),
  ];
  const kinds = {
    "lease-ended": Strides.length > 1 ? "Failover" : "Lease ended",
    broke: "Repair",
    stopped: lanes.length > 1 ? "Move" : arrives ? "Replacement" : "Release",
  };
  const route = lanes.map(({ Name }, at) => [at > 0 && [icon("arrow"), h("span.unseen", " to ")], Name]);
  const summary = { kind: kinds[first] ?? "Start", route };
  if (current) return { ...summary, outcome: `${nameOf(current)}, ${duration(now() - Began)} so far`, tone: "busy" };
  if (Strides.length === 1 && first in kinds) return { ...summary, outcome: SEQUELS[first], tone: "idle" };
  const origin =
    first === "lease-ended"
      ? `${duration(Reached - Began)} after the lease ended`
      : `after ${duration(Reached - Began)}`;
  return {
    ...summary,
    outcome: `${nameOf(last)}${last.Took == null ? "" : ` ${origin}`}`,
    tone: arrives ? "good" : "idle",
  };
}

/** @param {any} handover @param {number} at @returns {Content} */
function step(handover, at) {
  const stride = handover.Strides[at];
  const { Milestone, Progress, NodeID, NodeName, Failures } = stride;
  const [span, lane] = [spanOf(handover, stride), lanesOf(handover).findIndex(({ ID }) => ID === NodeID)];
  const isCrossing = at > 0 && handover.Strides[at - 1].NodeID !== NodeID;
  const preposition = Progress === "now" ? "for" : Milestone === "lease-ended" ? "after" : "in";
  const look = [MILESTONES[Milestone].tone, Progress, Milestone, isCrossing && "crossing"].filter(Boolean).join(" ");
  return h(
    "li.step",
    { key: Milestone, class: look, style: { "--step": at + 2, "--lane": lane + 1 } },
    h("span.step-name", nameOf(stride)),
    h("span.unseen", ` on ${NodeName} `),
    h("span.step-time", span == null ? "\u00a0" : [h("small", `${preposition} `), duration(span)]),
    Failures > 0 && h("span.step-failures", counted(Failures, "failure")),
  );
}

/**
 * A step of milliseconds needs as much room for its name as one of minutes, so each has a least width, and shares the
 * rest by its duration. The strip below them is to scale.
 * @param {any} handover @param {(node: string) => Content} noteOn @returns {Content}
 */
export function timeline(handover, noteOn) {
  const { Strides, Began, Reached } = handover;
  const [lanes, spans] = [lanesOf(handover), Strides.map((stride) => spanOf(handover, stride) ?? 0)];
  const shares = spans.map((span) => (100 * span) / (sum(spans) || 1));
  const tracks = shares.map((share) => `minmax(min-content, ${(share + 1).toFixed(1)}fr)`).join(" ");
  const lane = ({ ID, Name }, at) =>
    h("li.lane", { key: ID, style: { "--lane": at + 1 } }, h("div.lane-name", nodeLink(ID, Name), noteOn(ID)));
  const slice = ({ Milestone, Progress }, at) =>
    spans[at] > 0 &&
    h("span", {
      key: Milestone,
      class: `${MILESTONES[Milestone].tone} ${Milestone} ${Progress}`,
      style: { "flex-grow": shares[at] },
    });
  const lease = Strides[0].Milestone === "lease-ended" ? spans[0] : 0;
  const isUnderWay = Strides.some((each) => each.Progress === "now");
  const failed = Strides.filter((stride) => stride.Error);
  return h(
    "figure.timeline",
    h(
      "ol.lanes",
      { style: { "--tracks": tracks, "--lanes": lanes.length, "--steps": Strides.length } },
      lanes.map(lane),
      Strides.map((_, at) => step(handover, at)),
    ),
    sum(spans) > 0 &&
      h(
        "div.scale",
        { "aria-hidden": "true" },
        h("div.bar", Strides.map(slice)),
        h(
          "div.ticks",
          h("span", clock(Began - lease), lease > 0 && ", lease began"),
          h("span", `${duration(sum(spans))} in all, to scale`),
          h("span", isUnderWay ? "now" : clock(Reached)),
        ),
      ),
    failed.map(({ Milestone, NodeName, Error: error }) =>
      h("p.error-text", { key: Milestone }, `${MILESTONES[Milestone].ahead} on ${NodeName}: ${error}`),
    ),
  );
}
