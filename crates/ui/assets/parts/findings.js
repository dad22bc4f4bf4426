// What `doctor` finds.

import { h } from "../core/dom.js";
import { capitalised, counted } from "../core/format.js";
import { card, empty, once } from "./layout.js";
import { link, prose } from "./links.js";
import { badge } from "./status.js";

/** @typedef {import("../core/dom.js").Content} Content */

const SUBJECTS_MAX = 6;

/** @param {string} subject Such as `volume "db" in namespace "apps"` @returns {Content} */
function linked(subject) {
  const [, kind, id, namespace] = subject.match(/^(volume|plugin) "([^"\\]+)"(?: in namespace "([^"\\]+)")?$/) ?? [];
  if (!kind) return prose(subject);
  return [
    `${kind} `,
    link(`${kind}s`, id, kind === "volume" ? (namespace ?? "default") : undefined),
    namespace && ` in ${namespace}`,
  ];
}

/** @param {any} finding @returns {Content} */
function item({ Severity, Subjects, Problem, Remedy }) {
  const more = Subjects.length - SUBJECTS_MAX;
  return h(
    "li.wait",
    { key: Problem },
    badge(Severity),
    h(
      "div",
      h(
        "p.subjects",
        Subjects.slice(0, SUBJECTS_MAX).map((each, at) => [at > 0 && ", ", linked(each)]),
        more > 0 && `, and ${more} more`,
      ),
      h("p", prose(capitalised(Problem))),
      h("p.muted", prose(Remedy)),
    ),
  );
}

/**
 * @param {import("../core/store.js").Reading | undefined} reading None without the right
 * @param {any[]} findings
 * @returns {Content}
 */
export function findingsCard(reading, findings) {
  const { risks = [], limits = [] } = Object.groupBy(findings, (each) =>
    each.Severity === "notice" ? "limits" : "risks",
  );
  const show = () => [
    risks.length > 0 ? h("ul.waits", risks.map(item)) : empty("Nothing is at risk."),
    limits.length > 0 &&
      h("details.more", h("summary", `${counted(limits.length, "limit")} to know of`), h("ul.waits", limits.map(item))),
  ];
  return card("Doctor", reading ? once(reading, show) : empty("The checks for risks need a token with operator:read."));
}
