// What differs between two versions of a job, as `job plan` prints it.

import { h } from "../core/dom.js";
import { empty } from "./layout.js";

/** @typedef {import("../core/dom.js").Content} Content */

const MARKS = { Added: "+", Deleted: "−", Edited: "~" };

/**
 * @param {string} type
 * @param {number} depth
 * @param {string} text
 * @param {string[] | null} [notes]
 * @returns {Content}
 */
function line(type, depth, text, notes) {
  return h(
    "div.change",
    { class: type.toLowerCase(), style: { "--depth": depth } },
    h("span.mark", MARKS[type]),
    h("span", text, notes && h("em", ` (${notes.join(", ")})`)),
  );
}

/** @param {any} block @param {number} depth @returns {Content[]} */
function contents(block, depth) {
  const changed = (all) => (all ?? []).filter((each) => each.Type !== "None");
  const field = ({ Type, Name, Old, New, Annotations }) => {
    const values = { Added: [New], Deleted: [Old], Edited: [Old, New] }[Type];
    return line(Type, depth, `${Name}: ${values.map((value) => JSON.stringify(value)).join(" → ")}`, Annotations);
  };
  const inner = (label) => (each) => [
    line(each.Type, depth, label(each.Name), each.Annotations),
    contents(each, depth + 1),
  ];
  return [
    ...changed(block.Fields).map(field),
    ...changed(block.Objects).map(inner(String)),
    ...changed(block.TaskGroups).map(inner((name) => `Group "${name}"`)),
    ...changed(block.Tasks).map(inner((name) => `Task "${name}"`)),
  ];
}

/** @param {any} diff @returns {Content} */
export function jobDiff(diff) {
  const lines = contents(diff, 0);
  return lines.length > 0 ? h("div.diff", { tabindex: 0 }, lines) : empty("Nothing in the job changes.");
}
