// An allocation's directory.

import { varied } from "../core/address.js";
import { open, route } from "../core/api.js";
import { h } from "../core/dom.js";
import { bytes } from "../core/format.js";
import { read, watch } from "../core/store.js";
import { icon } from "../parts/icons.js";
import { ago, empty, mono, once } from "../parts/layout.js";
import { pageOf, pagedTable } from "../parts/table.js";

/** @typedef {import("../core/dom.js").Content} Content */

const SHOWN_BYTES = 256 << 10;
const PACE = { restMs: 3000, everyMs: 3000 };

/** @param {string[]} steps @returns {string} */
const addressOf = (steps) => varied({ path: steps.join("/"), text: null, page: null });

/** @param {string} id @param {string[]} steps @returns {Content} */
function directory(id, steps) {
  return once(read(["client", "fs", "ls", id], { path: `/${steps.join("/")}` }, PACE), (entries) => {
    const sorted = entries.map((each) => ({ ...each, key: each.Name })).sort((one, other) => other.IsDir - one.IsDir);
    return pagedTable(
      "files",
      pageOf(sorted, (each) => each.Name),
      [
        [
          "Name",
          ({ Name, IsDir }) =>
            h("a.entry", { href: addressOf([...steps, Name]) }, icon(IsDir ? "folder" : "file"), Name),
        ],
        ["Size", ({ Size, IsDir }) => !IsDir && bytes(Size)],
        ["Mode", (each) => mono(each.FileMode)],
        ["Changed", (each) => ago(each.ModTime)],
      ],
      "The directory is empty.",
    );
  });
}

/** @param {string} id @param {string} path @param {number} size @returns {Content} */
function file(id, path, size) {
  const url = route(["client", "fs", "readat", id], { path, offset: 0, limit: SHOWN_BYTES });
  return once(
    watch(url, async (signal) => (await open(url, { signal })).text(), PACE),
    (text) => {
      if (text.includes("\0")) return empty(`This file of ${bytes(size)} is not text.`);
      return [
        text ? h("pre.code", { tabindex: 0 }, text) : empty("The file is empty."),
        size > SHOWN_BYTES &&
          empty(
            `These are the first ${bytes(SHOWN_BYTES)} of ${bytes(size)}. `,
            h("code", "pannier alloc fs"),
            " prints it all.",
          ),
      ];
    },
  );
}

/** @param {any} alloc @param {Record<string, string>} query @returns {Content} */
export function filesTab({ ID }, query) {
  const steps = (query.path ?? "").split("/").filter(Boolean);
  const path = `/${steps.join("/")}`;
  const crumb = (name, at) => [at > 0 && h("span.muted", "/"), h("a", { href: addressOf(steps.slice(0, at)) }, name)];
  return h(
    "section.card",
    h("header", h("nav.path", { "aria-label": "Path" }, ["allocation", ...steps].map(crumb))),
    once(read(["client", "fs", "stat", ID], { path }, PACE), (entry) =>
      entry.IsDir ? directory(ID, steps) : file(ID, path, entry.Size),
    ),
  );
}
