// Which page is at which address.

import { ApiError } from "../core/api.js";
import { accountPage } from "./account.js";
import { allocationPage, allocationsPage } from "./allocations.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { nodePage, nodesPage } from "./nodes.js";
import { overviewPage } from "./overview.js";
import { pluginPage, pluginsPage } from "./plugins.js";
import { runPage } from "./run.js";
import { searchPage } from "./search.js";
import { serversPage } from "./servers.js";
import { servicePage, servicesPage } from "./services.js";
import { variablePage, variablesPage } from "./variables.js";
import { volumePage, volumesPage } from "./volumes.js";

/** Each section's own page, and that of one of its records. */
const PAGES = new Map([
  ["", [overviewPage]],
  ["jobs", [jobsPage, jobPage]],
  ["run", [runPage, runPage]],
  ["allocations", [allocationsPage, allocationPage]],
  ["volumes", [volumesPage, volumePage]],
  ["nodes", [nodesPage, nodePage]],
  ["plugins", [pluginsPage, pluginPage]],
  ["services", [servicesPage, servicePage]],
  ["variables", [variablesPage, variablePage]],
  ["servers", [serversPage]],
  ["search", [searchPage]],
  ["account", [accountPage]],
]);

/** @param {import("../core/address.js").Place} place @returns {import("../main.js").Page} */
export function pageAt(place) {
  const page = PAGES.get(place.section)?.[place.id ? 1 : 0]?.(place);
  if (!page) throw new ApiError(404, "There is no page at this address");
  return page;
}
