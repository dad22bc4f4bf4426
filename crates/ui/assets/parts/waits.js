// What something waits for, in the words of `explain`, and whether that ends by itself.

import { h } from "../core/dom.js";
import { age, capitalised } from "../core/format.js";
import { now } from "../core/session.js";
import { ago, card, muted } from "./layout.js";
import { allocationLink, prose } from "./links.js";
import { badge } from "./status.js";

/** @typedef {import("../core/dom.js").Content} Content */

/** The gravest first. */
export const OUTLOOKS = {
  operator: { label: "needs you", tone: "bad" },
  blocked: { label: "blocked", tone: "warn" },
  retrying: { label: "retrying", tone: "warn" },
  moving: { label: "in progress", tone: "busy" },
};

/** @param {any[]} waits @returns {{label: string, tone: string}} */
export function gravest(waits) {
  return OUTLOOKS[Object.keys(OUTLOOKS).find((name) => waits.some((wait) => wait.Outlook === name))];
}

/**
 * Each thing awaited is told once. A deployment is not in progress while its allocations are held up.
 * @param {any[]} waits
 * @returns {any[]}
 */
export function telling(waits) {
  const isHeldUp = waits.some((wait) => wait.Outlook !== "moving");
  const told = waits.filter((wait) => !(isHeldUp && wait.Cause === "deployment" && wait.Outlook === "moving"));
  return [...Map.groupBy(told, (wait) => wait.What + wait.LastError).values()].map(([first]) => first);
}

/** @param {any} wait @returns {Content} */
export function waitItem({ Who, What, Since, EndsWhen, LastError, RetryAt, Outlook }) {
  const { label, tone } = OUTLOOKS[Outlook];
  const nextTry = RetryAt > now() && ` The next try is in ${age(RetryAt - now() + 1e9)}.`;
  return h(
    "li.wait",
    { key: Who + What },
    badge(label, tone),
    h(
      "div",
      h("p", prose(capitalised(Who)), " has waited ", h("strong", age(now() - Since)), " for ", prose(What), "."),
      LastError && h("p.error-text", LastError),
      h("p.muted", "The wait ends when ", prose(EndsWhen), ".", nextTry),
    ),
  );
}

/** Nothing, if nothing waits. @param {any} [explanation] @returns {Content} */
export function waitsCard(explanation) {
  const waits = telling(explanation?.Waits ?? []);
  if (waits.length === 0) return null;
  const [first, rest] = [waits.slice(0, 3), waits.slice(3)];
  return h(
    "section.concern.card",
    { class: gravest(waits).tone, "aria-label": "What it waits for" },
    h("ul.waits", first.map(waitItem)),
    rest.length > 0 && h("details.more", h("summary", "More waits"), h("ul.waits", rest.map(waitItem))),
  );
}

/** What each task that has failed wrote last. @param {any} [explanation] @returns {Content} */
export function crashCards(explanation) {
  return (explanation?.Crashes ?? []).map(({ AllocID, Task, Time, Message, Output }) =>
    card(
      `Last stderr of task ${Task}`,
      h("pre.code", { tabindex: 0 }, Output),
      muted(`${Message}, in `, allocationLink(AllocID), ", ", ago(Time)),
    ),
  );
}
