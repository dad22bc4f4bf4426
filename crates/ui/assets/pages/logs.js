// A task's output, followed as it is written.

import { varied } from "../core/address.js";
import { open, route } from "../core/api.js";
import { h } from "../core/dom.js";
import { hold, redraw } from "../core/store.js";
import { sleep, visible } from "../core/waiting.js";

/** @typedef {import("../core/dom.js").Content} Content */
/**
 * @typedef {object} Log
 * @property {import("../core/dom.js").Described[]} lines
 * @property {string} unfinished The last line, until it ends
 * @property {number} count Of lines so far, which are their keys
 * @property {string} state
 * @property {boolean} isPinned To its end
 * @property {boolean} [isFinal] Its task will not run again
 */

const LINES_AT_FIRST = 500;
const LINES_MAX = 3000;
const LINE_LENGTH_MAX = 8192;
const RETRY_MS = 3000;
const ENDED = "The task has ended.";
/** A terminal's colours and movements. */
const ESCAPES = /\x1b\[[0-?]*[ -/]*[@-~]/g;

/** @param {string} text @param {number | string} key @returns {import("../core/dom.js").Described} */
const line = (text, key) => h("div", { key }, text.replace(ESCAPES, "") || "\n");

/** @param {Log} log @param {string} text */
function append(log, text) {
  const lines = (log.unfinished + text).split("\n");
  log.unfinished = lines.at(-1).length > LINE_LENGTH_MAX ? "" : lines.pop();
  log.lines = [...log.lines, ...lines.slice(-LINES_MAX).map((each) => line(each, log.count++))].slice(-LINES_MAX);
}

/** @param {Log} log @param {string} url @param {AbortSignal} signal */
async function readToEnd(log, url, signal) {
  const reader = (await open(url, { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  // Each stream starts with the last lines again, so it replaces what the one before it gave.
  let fresh = { lines: [], unfinished: "", count: 0 };
  log.state = "Following";
  redraw();
  for (let piece; !(piece = await reader.read()).done; fresh = undefined) {
    append(Object.assign(log, fresh), piece.value);
    redraw();
  }
}

/** @param {string} url @param {AbortSignal} signal @returns {Log} */
function follow(url, signal) {
  const log = { lines: [], unfinished: "", count: 0, state: "Connecting…", isPinned: true };
  (async () => {
    while (!signal.aborted) {
      const hidden = new AbortController();
      const either = AbortSignal.any([signal, hidden.signal]);
      document.addEventListener("visibilitychange", () => hidden.abort(), { signal: either });
      log.state = await readToEnd(log, url, either).then(
        () => ENDED,
        (error) => (error.status ? error.message : "The stream broke off. Trying again."),
      );
      redraw();
      if (log.state === ENDED && log.isFinal) return;
      await sleep(RETRY_MS, either);
      hidden.abort();
      await visible();
    }
  })();
  return log;
}

/** @param {any} alloc @param {Record<string, string>} query @returns {Content} */
export function logsTab(alloc, query) {
  const names = alloc.Job.TaskGroups.find((group) => group.Name === alloc.TaskGroup).Tasks.map((task) => task.Name);
  const [task, type] = [query.task ?? names[0], query.stream ?? "stdout"];
  const url = route(["client", "fs", "logs", alloc.ID], {
    task,
    type,
    follow: true,
    plain: true,
    lines: LINES_AT_FIRST,
  });
  const log = hold(url, (signal) => follow(url, signal));
  log.isFinal = ["complete", "failed"].includes(alloc.ClientStatus);
  const choice = (label, key, all, chosen) =>
    h(
      "nav.chips",
      { key, "aria-label": label },
      all.map((name) =>
        h("a.chip", { href: varied({ [key]: name }), "aria-current": name === chosen && "true" }, name),
      ),
    );
  const onscroll = ({ target }) => (log.isPinned = target.scrollHeight - target.scrollTop - target.clientHeight < 8);
  const after = (element) => log.isPinned && (element.scrollTop = element.scrollHeight);
  const isEmpty = log.lines.length === 0 && !log.unfinished;
  return h(
    "section.card",
    h(
      "div.filters",
      choice("Task", "task", names, task),
      choice("Stream", "stream", ["stdout", "stderr"], type),
      h("span.aside.muted", { role: "status" }, log.state),
    ),
    h(
      "div.log.code",
      { key: url, tabindex: 0, role: "region", "aria-label": `${type} of ${task}`, onscroll, after },
      log.lines,
      log.unfinished && line(log.unfinished, log.count),
      isEmpty && h("div.muted", "No output."),
    ),
  );
}
