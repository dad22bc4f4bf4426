// A job file is planned, and then run as it was planned.

import { go, to } from "../core/address.js";
import { route, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { counted, sum } from "../core/format.js";
import { hold, need, read, redraw } from "../core/store.js";
import { jobDiff } from "../parts/diff.js";
import { action, card, folded, heading, padded } from "../parts/layout.js";
import { placementFailures } from "../parts/placement.js";
import { toast } from "../parts/toasts.js";
import { sourceOf } from "./job-history.js";

/** @typedef {import("../core/dom.js").Content} Content */
/**
 * @typedef {{text: string, variables: string, planned?: {job: any, plan: any}, error?: string, isBusy?: boolean}}
 * Draft
 */

const EFFECTS = {
  Place: "start",
  Canary: "start as a canary",
  DestructiveUpdate: "be stopped and replaced",
  InPlaceUpdate: "be updated in place",
  Migrate: "move",
  Stop: "stop",
  Ignore: "stay untouched",
};

/** @param {string} text @returns {boolean} */
const isJson = (text) => text.trimStart().startsWith("{");

/** A `-var` flag as a line of a file. @param {[string, string]} flag @returns {string} */
function assignment([name, value]) {
  return `${name} = ${/^[[{]/.test(value) ? value : JSON.stringify(value).replace(/([$%])\{/g, "$1$1{")}`;
}

/** @param {any} job @returns {Draft} */
function draftOf(job) {
  const source = sourceOf(job);
  if (!source) return { text: JSON.stringify({ Job: { ...job, Stop: false } }, null, 2), variables: "" };
  const variables = [source.Variables, ...Object.entries(source.VariableFlags ?? {}).map(assignment)];
  return { text: source.Source, variables: variables.filter(Boolean).join("\n") };
}

/** @param {Draft} draft @param {string} [namespace] For a file that names none */
async function plan(draft, namespace) {
  const { text, variables } = draft;
  const parsed = await send("PUT", route(["jobs", "parse"], { namespace: "*" }), {
    JobHCL: text,
    Variables: variables || null,
  });
  const job = { ...parsed, Namespace: parsed.Namespace || namespace || "default" };
  const plan = await send("PUT", route(["job", job.ID, "plan"], { namespace: job.Namespace }), {
    Job: job,
    Diff: true,
  });
  if (draft.text === text && draft.variables === variables) draft.planned = { job, plan };
}

/** It is refused if someone else has changed the job since the plan. @param {Draft} draft */
async function run({ text, variables, planned: { job, plan } }) {
  const Submission = { Source: text, Format: isJson(text) ? "json" : "hcl2", Variables: variables };
  const request = { Job: job, Submission, EnforceIndex: true, JobModifyIndex: plan.JobModifyIndex };
  await send("PUT", route(["jobs"], { namespace: job.Namespace }), request);
  toast(`Job ${job.ID} is submitted.`);
  go(to("jobs", { id: job.ID, namespace: job.Namespace }));
}

/** @param {{job: any, plan: any}} planned @param {(look: string) => Content} runButton @returns {Content} */
function planCards({ job, plan }, runButton) {
  const { DesiredTGUpdates, PreemptedAllocs } = plan.Annotations;
  const effects = Object.entries(DesiredTGUpdates).flatMap(([group, counts]) =>
    Object.entries(EFFECTS)
      .filter(([name]) => counts[name] > 0)
      .map(([name, words]) => h("li", `In group ${group}, ${counted(counts[name], "allocation")} will ${words}.`)),
  );
  const preempted = (PreemptedAllocs ?? []).map((alloc) => h("li", `${alloc.Name} will be stopped to make room.`));
  const stops =
    preempted.length + sum(Object.values(DesiredTGUpdates).map((counts) => counts.Stop + counts.DestructiveUpdate));
  const isNew = plan.Diff.Type === "Added";
  return [
    card(
      "Plan",
      padded(
        h("p", h("strong", job.ID), ` is ${isNew ? "a new job" : "already"} in namespace ${job.Namespace}.`),
        h("ul.effects", effects, preempted),
        plan.Failovers.map((failover) => h("p.muted", failover)),
        plan.Warnings && h("p.warning-text", plan.Warnings.trim()),
        h("div.buttons", runButton(stops > 0 ? "danger" : "primary")),
      ),
    ),
    placementFailures(plan.FailedTGAllocs),
    (isNew ? folded : card)("Changes", jobDiff(plan.Diff)),
  ];
}

/** @param {import("../core/address.js").Place} place @returns {import("../main.js").Page} */
export function runPage({ id, namespace }) {
  const blank = id ? draftOf(need(read(["job", id], { namespace }))) : { text: "", variables: "" };
  /** @type {Draft} */
  const draft = hold(id ? `draft ${id} ${namespace}` : "draft", () => blank);
  const attempt = (work) => async () => {
    if (draft.isBusy) return;
    Object.assign(draft, { isBusy: true, error: "" });
    redraw();
    await work(draft, namespace === "*" ? undefined : namespace).catch((error) =>
      Object.assign(draft, { error: error.message, planned: undefined }),
    );
    draft.isBusy = false;
    redraw();
    setTimeout(() => document.querySelector("main :is(.effects, [role=alert])")?.scrollIntoView({ block: "center" }));
  };
  const editor = (name, label, rows, placeholder) => {
    const oninput = ({ target }) => {
      Object.assign(draft, { [name]: target.value, planned: undefined });
      redraw();
    };
    return h(
      "label.field",
      { key: name },
      h("span", label),
      h("textarea", {
        name,
        rows,
        placeholder,
        spellcheck: "false",
        autocapitalize: "off",
        wrap: "off",
        value: draft[name],
        oninput,
      }),
    );
  };
  const button = (label, work, look) => action(label, attempt(work), { needs: ["submit-job"], namespace: "*", look });
  const title = id ? `Edit ${id}` : "Run a job";
  const body = [
    heading(title, { within: "jobs", about: "Nothing changes until you have seen the plan." }),
    h(
      "section.card",
      padded(
        editor("text", "Job file, in HCL or JSON", 16, 'job "example" {\n  …\n}'),
        editor("variables", "Variables, as in a -var-file", 2, 'name = "value"'),
        draft.error && h("pre.error-text", { role: "alert" }, draft.error),
        h(
          "div.buttons",
          button("Plan", plan, draft.planned ? "" : "primary"),
          draft.isBusy && h("span.muted", "Working…"),
        ),
      ),
    ),
    draft.planned && planCards(draft.planned, (look) => button("Run", run, look)),
  ];
  return { title, body };
}
