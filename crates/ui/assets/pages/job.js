// One job: what it waits for, its groups and allocations, and its past.

import { jobActions, scaleAction } from "../actions/job.js";
import { h } from "../core/dom.js";
import { mebibytes, megahertz, number, sum } from "../core/format.js";
import { need, read, settled } from "../core/store.js";
import { allocationColumns, jobColumns, jobStatus, jobType } from "../parts/columns.js";
import { ago, card, facts, heading, padded, properties, tabs, tags } from "../parts/layout.js";
import { link, outsideLink, prose } from "../parts/links.js";
import { placementFailures } from "../parts/placement.js";
import { added, tally } from "../parts/status.js";
import { listQuery, pagedTable, table } from "../parts/table.js";
import { crashCards, waitsCard } from "../parts/waits.js";
import { definitionTab, deploymentCard, deploymentsTab, isActive, versionsTab } from "./job-history.js";

/** @typedef {import("../core/dom.js").Content} Content */
/** @typedef {import("../core/address.js").Place} Place */

/** @param {any} job @param {Record<string, any>} summary @returns {Content} */
function groupsCard(job, summary) {
  const reserved = (group, field) => sum(group.Tasks.map((task) => task.Resources[field] ?? 0));
  const volumes = (group) =>
    Object.values(group.Volumes ?? {}).map(({ Type, Source, PerAlloc }) =>
      h(
        "div",
        Type === "csi" && !PerAlloc
          ? link("volumes", Source, job.Namespace)
          : `${Source} (${PerAlloc ? "one each" : Type})`,
      ),
    );
  const isCounted = !["system", "sysbatch"].includes(job.Type);
  return card(
    "Groups",
    table(
      [
        ["Group", (group) => h("strong", group.Name)],
        isCounted && ["Count", (group) => number(group.Count)],
        ["Allocations", (group) => tally(added([summary[group.Name] ?? {}]))],
        ["Tasks", (group) => tags(group.Tasks.map((task) => task.Name))],
        ["Each reserves", (group) => `${megahertz(reserved(group, "CPU"))}, ${mebibytes(reserved(group, "MemoryMB"))}`],
        job.TaskGroups.some((group) => volumes(group).length > 0) && ["Volumes", volumes],
        isCounted && ["", (group) => scaleAction(job, group), "end beside"],
      ],
      job.TaskGroups.map((group) => ({ ...group, key: group.Name })),
    ),
  );
}

/** The job file's `ui` block. @param {any} [ui] @returns {Content} */
function aboutCard(ui) {
  const links = ui?.Links ?? [];
  return (
    (ui?.Description || links.length > 0) &&
    card(
      "About",
      padded(
        ui.Description && h("p.description", ui.Description),
        links.length > 0 &&
          h(
            "p.links",
            links.map((each) => outsideLink(each.Url, each.Label)),
          ),
      ),
    )
  );
}

/** @param {Place} place @param {import("../core/store.js").Reading} own @returns {Content} */
function overviewTab({ id, namespace }, own) {
  const [summary, deployment] = ["summary", "deployment"].map((part) => read(["job", id, part], { namespace }));
  const isParent = Boolean(own.data?.Periodic || own.data?.ParameterizedJob);
  const listing = isParent
    ? read(["ui", "jobs"], { namespace, parent: id, ...listQuery() })
    : read(["ui", "allocations"], { namespace, job: id, ...listQuery() });
  const [job, groups, latest] = [need(own), need(summary).Summary, settled(deployment)];
  const evaluations =
    Object.values(groups).some((group) => group.Queued > 0) && read(["job", id, "evaluations"], { namespace }).data;
  return [
    placementFailures(evaluations?.find?.((each) => each.Status === "blocked")?.FailedTGAllocs),
    latest &&
      (isActive(latest) || (latest.Status === "failed" && latest.JobVersion === job.Version)) &&
      deploymentCard(latest),
    aboutCard(job.UI),
    groupsCard(job, groups),
    isParent
      ? card("Launches", pagedTable("launches", need(listing), jobColumns()))
      : card("Allocations", pagedTable("allocations", need(listing), allocationColumns("job"))),
    card(
      "Details",
      facts([
        ["Name", job.Name !== job.ID && job.Name],
        ["Type", jobType(job)],
        ["Namespace", job.Namespace],
        ["Launched by", job.ParentID && link("jobs", job.ParentID, namespace)],
        ["Next launch", job.NextPeriodicLaunch && ago(job.NextPeriodicLaunch)],
        ["Priority", job.Priority],
        ["Datacenters", job.Datacenters.join(", ")],
        ["Node pool", job.NodePool],
        ["Submitted", ago(job.SubmitTime)],
      ]),
    ),
    properties("Metadata", job.Meta),
  ];
}

const TABS = new Map([
  ["", overviewTab],
  ["versions", versionsTab],
  ["deployments", deploymentsTab],
  ["definition", definitionTab],
]);

/** @param {Place} place @returns {import("../main.js").Page | undefined} */
export function jobPage(place) {
  const { id, namespace, tab } = place;
  const [own, explained] = [read(["job", id], { namespace }), read(["explain", "job", id], { namespace })];
  const content = TABS.get(tab)?.(place, own);
  const [job, explanation] = [need(own), settled(explained)];
  const about = explanation && prose(explanation.Summary);
  const body = [
    heading(id, { within: "jobs", status: jobStatus({ ...job, Health: explanation?.Health }), about, actions: jobActions(job) }),
    waitsCard(explanation),
    crashCards(explanation),
    tabs(["overview", "versions", "deployments", "definition"], namespace),
    content,
  ];
  return content && { title: id, body };
}
