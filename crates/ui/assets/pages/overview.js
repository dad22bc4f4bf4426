// What waits or is at risk, and whether it is mending itself.

import { to } from "../core/address.js";
import { h } from "../core/dom.js";
import { capitalised, counted, number, sum } from "../core/format.js";
import { may, session } from "../core/session.js";
import { need, read } from "../core/store.js";
import { findingsCard } from "../parts/findings.js";
import { icon } from "../parts/icons.js";
import { ago, card } from "../parts/layout.js";
import { link, nodeLink } from "../parts/links.js";
import { badge, tally } from "../parts/status.js";
import { namespaceColumn, table } from "../parts/table.js";
import { summarised } from "../parts/timeline.js";
import { gravest, telling, waitItem } from "../parts/waits.js";

/** @typedef {import("../core/dom.js").Content} Content */

/** `doctor` has every mounted disk measured. */
const DOCTOR_PACE = { restMs: 10_000, everyMs: 60_000 };

/**
 * A cluster may be left open on purpose, which must not make each day look like a bad one.
 * @param {any} finding
 * @returns {string}
 */
const weightOf = ({ Check, Severity }) => (["tls", "acls"].includes(Check) ? "standing" : Severity);

/** @param {any} overview @param {any[]} findings @param {string} namespace @returns {Content} */
function verdict({ Outlooks, Concerns, Nodes }, findings, namespace) {
  const { operator = 0, blocked = 0, retrying = 0, moving = 0 } = Outlooks;
  const [down, risks] = [Nodes?.down ?? 0, (weight) => findings.filter((each) => weightOf(each) === weight).length];
  const subjects = new Set(Concerns.map((concern) => concern.Subject));
  const noun = subjects.size === 1 && Concerns.length === sum(Object.values(Outlooks)) ? Concerns[0].Subject : "thing";
  const line = (count, tone, what, [one, many], rest) => [
    count,
    tone,
    `${counted(count, what)} ${count === 1 ? one : many} ${rest}`,
  ];
  const be = ["is", "are"];
  const lines = [
    line(operator, "bad", noun, ["needs", "need"], "you"),
    line(risks("critical"), "bad", "risk", be, "critical"),
    line(blocked, "warn", noun, be, "blocked"),
    line(retrying, "warn", noun, be, "retrying a failed step"),
    line(moving, "busy", noun, be, "in progress"),
    line(risks("warning"), "warn", "thing", be, "at risk"),
    line(down, "warn", "node", be, "down"),
  ].filter(([count]) => count > 0);
  const scope = namespace === "*" ? "" : ` in ${namespace}`;
  if (operator + blocked + retrying + moving === 0) lines.push([0, "good", `Nothing is waiting${scope}`]);
  else if (operator + blocked + retrying === 0) lines.push([0, "busy", "Pannier is taking the steps by itself"]);
  if (risks("standing") > 0)
    lines.push([0, "warn", `Doctor has ${counted(risks("standing"), "warning")} about security`]);
  const [[, tone, headline], ...rest] = lines;
  return h(
    "header.verdict",
    { class: tone },
    icon({ good: "check", busy: "clock" }[tone] ?? "alert"),
    h(
      "div",
      h("h1", headline),
      h("p.about", rest.map(([, , text]) => `${text}.`).join(" ") || "No job or volume that you can see is held up."),
    ),
  );
}

/** @param {any} concern @returns {Content} */
function concernCard({ Subject, ID, Name, Namespace, Waits, HasMore, Volumes }) {
  const section = `${Subject}s`;
  const isNamespaceTold = Namespace && Object.keys(session.known?.Namespaces ?? {}).length > 1;
  const volume = (each) =>
    h("a", { href: to("volumes", { id: each.ID, namespace: each.Namespace }) }, icon("volumes"), each.ID);
  return h(
    "section.concern.card",
    { key: `${Subject} ${ID} ${Namespace}`, class: gravest(Waits).tone },
    h(
      "header",
      h(
        "h2",
        h("span.muted", `${capitalised(Subject)} `),
        link(section, ID, Namespace, Name),
        isNamespaceTold && h("span.muted", ` in ${Namespace}`),
      ),
      h("div.aside", Volumes.slice(0, 3).map(volume)),
    ),
    h("ul.waits", telling(Waits).map(waitItem)),
    HasMore && h("p.more", link(section, ID, Namespace, "All its waits")),
  );
}

/** @param {any} overview @returns {Content} */
function figures(overview) {
  const tile = (name) =>
    overview[name] &&
    h(
      "a.tile.card",
      { key: name, href: to(name.toLowerCase()) },
      h("span.muted", name),
      h("strong.figure", number(sum(Object.values(overview[name])))),
      tally(overview[name]),
    );
  return h("div.tiles", ["Jobs", "Allocations", "Volumes", "Nodes"].map(tile));
}

/** @param {any[]} failovers @returns {Content} */
function failoversCard(failovers) {
  const rows = failovers.map((each) => ({ ...each, key: each.ID + each.Handover.Began, ...summarised(each.Handover) }));
  return (
    rows.length > 0 &&
    card(
      "Failovers in the last day",
      table(
        [
          ["Volume", (row) => link("volumes", row.ID, row.Namespace)],
          namespaceColumn(),
          ["Nodes", (row) => h("span.route", row.route), "long"],
          ["Began", (row) => ago(row.Handover.Began)],
          ["Outcome", (row) => h("span.outcome", { class: row.tone }, row.outcome), "wide"],
        ],
        rows,
      ),
    )
  );
}

/** @param {import("../core/address.js").Place} place @returns {import("../main.js").Page} */
export function overviewPage({ namespace }) {
  const overview = need(read(["ui", "overview"], { namespace }));
  const doctor = may("operator:read") ? read(["doctor"], {}, DOCTOR_PACE) : undefined;
  // A wait that `doctor` names is among the concerns, which are fresher.
  const findings = (doctor?.data?.Findings ?? []).filter((finding) => finding.Check !== "stuck");
  const hidden = sum(Object.values(overview.Outlooks)) - overview.Concerns.length;
  const gravestRisk = ["critical", "warning"].find((weight) => findings.some((each) => weightOf(each) === weight));
  const risksIf = (weight) => weight === gravestRisk && findingsCard(doctor, findings);
  const body = [
    verdict(overview, findings, namespace),
    risksIf("critical"),
    overview.Concerns.map(concernCard),
    hidden > 0 &&
      h("p.muted", `${counted(hidden, "more thing waits", "more things wait")}, none of them more gravely.`),
    risksIf("warning"),
    overview.DownNodes.length > 0 &&
      card(
        "Nodes that are down",
        table(
          [
            ["Node", (node) => nodeLink(node.ID, node.Name)],
            ["Status", () => badge("down"), "beside"],
            ["Lease ended", (node) => ago(node.LeaseEnded)],
          ],
          overview.DownNodes,
        ),
      ),
    figures(overview),
    failoversCard(overview.Failovers),
    risksIf(undefined),
  ];
  return { title: "Overview", body };
}
