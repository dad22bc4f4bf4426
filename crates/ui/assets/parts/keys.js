// Shortcuts. All that they do can also be reached with Tab and Enter.

import { go, to } from "../core/address.js";
import { h } from "../core/dom.js";
import { ask } from "./dialog.js";

/** Each is opened with `g` and its key. */
export const SECTIONS = [
  { section: "", name: "overview", key: "o" },
  { section: "jobs", name: "jobs", key: "j" },
  { section: "allocations", name: "allocations", key: "a" },
  { section: "volumes", name: "volumes", key: "v" },
  { section: "nodes", name: "nodes", key: "n" },
  { section: "plugins", name: "plugins", key: "p" },
  { section: "services", name: "services", key: "s" },
  { section: "variables", name: "variables", key: "e" },
  { section: "servers", name: "servers", key: "r" },
];

export function showKeys() {
  const row = (keys, what) => [
    h(
      "dt",
      keys.map((key) => h("kbd", key)),
    ),
    h("dd", what),
  ];
  ask({
    title: "Keyboard",
    body: () =>
      h(
        "dl.keys",
        row(["/"], "Search"),
        row(["j", "k"], "Next or previous row"),
        SECTIONS.map(({ name, key }) => row(["g", key], `Go to ${name}`)),
        row(["?"], "This list"),
      ),
  });
}

/** @param {1 | -1} step */
function moveAmongRows(step) {
  const rows = [...document.querySelectorAll("main tbody tr:has(a)")];
  const at = rows.indexOf(document.activeElement.closest("tr"));
  rows[Math.max(0, at + step)]?.querySelector("a").focus();
}

export function catchKeys() {
  const actions = {
    "/": () => document.getElementById("search")?.select(),
    "?": showKeys,
    j: () => moveAmongRows(1),
    k: () => moveAmongRows(-1),
  };
  let lastKey;
  addEventListener("keydown", (event) => {
    const isTaken = event.target.closest("input, textarea, select") || document.querySelector("dialog[open]");
    if (isTaken || event.ctrlKey || event.metaKey || event.altKey) return;
    const place = lastKey === "g" && SECTIONS.find(({ key }) => key === event.key);
    const action = place ? () => go(to(place.section)) : actions[event.key];
    lastKey = event.key;
    if (action) event.preventDefault();
    action?.();
  });
}
