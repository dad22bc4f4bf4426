// The list of jobs.

import { go, to } from "../core/address.js";
import { need, read } from "../core/store.js";
import { jobColumns } from "../parts/columns.js";
import { action, heading } from "../parts/layout.js";
import { listCard, listQuery } from "../parts/table.js";

/** @param {import("../core/address.js").Place} place @returns {import("../main.js").Page} */
export function jobsPage({ namespace }) {
  const jobs = need(read(["ui", "jobs"], { namespace, ...listQuery() }));
  const actions = action("Run a job", () => go(to("run")), { needs: ["submit-job"], namespace, look: "primary" });
  return { title: "Jobs", body: [heading("Jobs", { actions }), listCard("jobs", jobs, jobColumns())] };
}
