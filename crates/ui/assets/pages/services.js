// The built-in catalogue of services.

import { need, read } from "../core/store.js";
import { counted } from "../core/format.js";
import { serviceColumns } from "../parts/columns.js";
import { heading, mono, tags } from "../parts/layout.js";
import { allocationLink, link, nodeLink } from "../parts/links.js";
import { listCard, pageOf } from "../parts/table.js";

/** @typedef {import("../core/address.js").Place} Place */

/** @param {any[]} namespaces As the API groups them @returns {any[]} */
export function allServices(namespaces) {
  return namespaces.flatMap(({ Namespace, Services }) =>
    Services.map(({ ServiceName, Tags }) => ({ ID: ServiceName, Namespace, Tags })),
  );
}

/** @param {Place} place @returns {import("../main.js").Page} */
export function servicesPage({ namespace }) {
  const services = pageOf(allServices(need(read(["services"], { namespace }))), (each) =>
    [each.ID, ...each.Tags].join(" "),
  );
  const ifNone = 'There are no services. Those with provider = "nomad" are listed here, and the others in Consul.';
  return { title: "Services", body: [heading("Services"), listCard("services", services, serviceColumns(), ifNone)] };
}

/** @param {Place} place @returns {import("../main.js").Page} */
export function servicePage({ id, namespace }) {
  const all = need(read(["service", id], { namespace }));
  const instances = pageOf(all, (each) => [each.Address, each.Port, each.JobID, ...each.Tags].join(" "));
  const body = [
    heading(id, { within: "services", about: `It has ${counted(all.length, "instance")} in namespace ${namespace}.` }),
    listCard("instances", instances, [
      ["Address", (each) => mono(`${each.Address}:${each.Port}`)],
      ["Allocation", (each) => allocationLink(each.AllocID)],
      ["Job", (each) => link("jobs", each.JobID, namespace)],
      ["Node", (each) => nodeLink(each.NodeID)],
      ["Tags", (each) => tags(each.Tags), "wide"],
    ]),
  ];
  return { title: id, body };
}
