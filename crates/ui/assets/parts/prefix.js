// Sentences name allocations and nodes by the start of their IDs, and so may an address.

import { ApiError } from "../core/api.js";
import { need, read } from "../core/store.js";

const ID_LENGTH = 36;

/** @param {"allocations" | "nodes"} list @param {string} start @returns {string} */
export function wholeId(list, start) {
  if (start.length >= ID_LENGTH) return start;
  const query = { prefix: start, namespace: "*", per_page: 2, purged: list === "nodes" || null };
  const found = need(read([list], query, { restMs: 30_000 }));
  if (found.length === 1) return found[0].ID;
  throw new ApiError(
    404,
    `${found.length === 0 ? "None" : "More than one"} of the ${list} has an ID that starts with "${start}"`,
  );
}
