// A shell in a task. It starts only when the user asks, so no link can run one.

import { route, token } from "../core/api.js";
import { h } from "../core/dom.js";
import { Screen } from "../core/screen.js";
import { hold, redraw } from "../core/store.js";
import { action } from "../parts/layout.js";

/** @typedef {import("../core/dom.js").Content} Content */
/** @typedef {{task: string, command: string, state: string, socket?: WebSocket, screen?: Screen}} Terminal */

const ROWS = 24;
const CURSOR_KEYS = { ArrowUp: "A", ArrowDown: "B", ArrowRight: "C", ArrowLeft: "D", Home: "H", End: "F" };
const KEYS = {
  Enter: "\r",
  Backspace: "\x7f",
  Tab: "\t",
  Escape: "\x1b",
  Delete: "\x1b[3~",
  PageUp: "\x1b[5~",
  PageDown: "\x1b[6~",
};
const MODES = { cursorKeys: 1, cursor: 25, markedPaste: 2004 };

/** @param {Terminal} terminal @param {object} frame */
function send({ socket }, frame) {
  if (socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify(frame));
}

/** @param {Terminal} terminal @param {string} text */
function type(terminal, text) {
  const bytes = Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte));
  send(terminal, { stdin: { data: btoa(bytes.join("")) } });
}

/** @param {Terminal} terminal */
function tellSize(terminal) {
  send(terminal, { tty_size: { height: terminal.screen.rows, width: terminal.screen.columns } });
}

/** @param {Terminal} terminal @param {string} alloc */
function connect(terminal, alloc) {
  const command = JSON.stringify(terminal.command.trim().split(/\s+/));
  const query = { task: terminal.task, command, tty: true, ws_handshake: true };
  const socket = new WebSocket(location.origin.replace("http", "ws") + route(["client", "allocation", alloc, "exec"], query));
  const screen = new Screen(ROWS, 80, (text) => type(terminal, text));
  const decoder = new TextDecoder();
  let ending;
  Object.assign(terminal, { socket, screen, state: "Connecting…", wantsFocus: true });
  socket.onopen = () => {
    send(terminal, { version: 1, auth_token: token() ?? "" });
    tellSize(terminal);
    terminal.state = "Connected. Shift+Tab leaves the terminal.";
    redraw();
  };
  socket.onmessage = ({ data }) => {
    const { stdout, stderr, exited, result } = JSON.parse(data);
    const bytes = Uint8Array.from(atob((stdout ?? stderr)?.data ?? ""), (each) => each.charCodeAt(0));
    screen.write(decoder.decode(bytes, { stream: true }));
    if (exited) ending = `The command has ended with status ${result.exit_code}.`;
    redraw();
  };
  socket.onclose = ({ reason }) => {
    Object.assign(terminal, { socket: undefined, state: ending ?? (reason || "The connection has broken off.") });
    redraw();
  };
  redraw();
}

/** What a key sends, unless the browser is to handle it. @param {KeyboardEvent} event @param {Screen} screen */
function sequenceOf({ key, ctrlKey, shiftKey, altKey, metaKey, isComposing }, screen) {
  const isCopy = key === "c" && !getSelection().isCollapsed;
  if (metaKey || isComposing || (shiftKey && (ctrlKey || key === "Tab"))) return undefined;
  if (ctrlKey && !altKey && /^[a-uw-z[\\\]]$/.test(key) && !isCopy) return String.fromCharCode(key.charCodeAt(0) & 31);
  if (key in CURSOR_KEYS) return (screen.modes.has(MODES.cursorKeys) ? "\x1bO" : "\x1b[") + CURSOR_KEYS[key];
  return KEYS[key];
}

/** @param {import("../core/screen.js").Cell[]} cells @param {number} [cursor] @returns {Content} */
function drawnLine(cells, cursor = -1) {
  const runs = [];
  for (let at = 0; at < Math.max(cells.length, cursor + 1); at++) {
    const { text, pen } = cells[at] ?? { text: " ", pen: {} };
    const looks = [
      pen.colour !== undefined && `colour-${pen.colour}`,
      pen.ground !== undefined && `ground-${pen.ground}`,
      pen.isBold && "bold",
      Boolean(pen.isInverse) !== (at === cursor) && "inverse",
    ];
    const look = looks.filter(Boolean).join(" ");
    if (runs.at(-1)?.look === look) runs.at(-1).text += text;
    else runs.push({ look, text });
  }
  return h("div", runs.length > 0 ? runs.map(({ look, text }) => h("span", { class: look }, text)) : " ");
}

/** A line that has left the screen no longer changes. @type {WeakMap<object, Content>} */
const drawnHistory = new WeakMap();

/** @param {Terminal} terminal @returns {Content} */
function display(terminal) {
  const { screen, socket } = terminal;
  const onkeydown = (event) => {
    const sequence = sequenceOf(event, screen);
    if (sequence === undefined) return;
    event.preventDefault();
    type(terminal, sequence);
  };
  const oninput = ({ target, isComposing, inputType }) => {
    if (isComposing) return;
    const text = target.value.replaceAll("\n", "\r").replaceAll("\x1b", "");
    const isMarked = inputType === "insertFromPaste" && screen.modes.has(MODES.markedPaste);
    type(terminal, isMarked ? `\x1b[200~${text}\x1b[201~` : text);
    target.value = "";
  };
  const onclick = ({ currentTarget }) => getSelection().isCollapsed && currentTarget.querySelector("textarea").focus();
  const onscroll = ({ target }) => (terminal.isScrolled = target.scrollHeight - target.scrollTop - target.clientHeight > 8);
  const after = (element) => {
    // The first drawing is made before the element is in the page.
    if (!element.isConnected) return redraw();
    const keys = element.querySelector("textarea");
    if (terminal.wantsFocus) keys.focus();
    terminal.wantsFocus = false;
    if (!terminal.isScrolled) element.scrollTop = element.scrollHeight;
    // The field is one character wide.
    const columns = Math.max(20, Math.floor(element.firstChild.clientWidth / keys.getBoundingClientRect().width));
    if (columns === screen.columns || !Number.isFinite(columns)) return;
    screen.resize(ROWS, columns);
    tellSize(terminal);
  };
  const cursorIn = (at) => (socket && at === screen.y && screen.modes.has(MODES.cursor) ? screen.x : undefined);
  const history = screen.history.map((cells) => drawnHistory.get(cells) ?? drawnHistory.set(cells, drawnLine(cells)).get(cells));
  return h(
    "div.terminal",
    { onclick, onscroll, after },
    h("div.lines", history, screen.lines.map((cells, at) => drawnLine(cells, cursorIn(at)))),
    h("textarea", {
      "aria-label": `Terminal in task ${terminal.task}`,
      autocapitalize: "off",
      spellcheck: "false",
      onkeydown,
      oninput,
      oncompositionend: oninput,
    }),
  );
}

/** @param {any} alloc @returns {Content} */
export function terminalTab(alloc) {
  const names = alloc.Job.TaskGroups.find((group) => group.Name === alloc.TaskGroup).Tasks.map((task) => task.Name);
  const terminal = hold(`terminal ${alloc.ID}`, (signal) => {
    const task = names.find((name) => alloc.TaskStates?.[name]?.State === "running") ?? names[0];
    const made = { task, command: "/bin/sh", state: "" };
    signal.addEventListener("abort", () => made.socket?.close());
    return made;
  });
  const isOpen = Boolean(terminal.socket);
  const field = (name) => ({
    value: terminal[name],
    disabled: isOpen,
    oninput: ({ target }) => (terminal[name] = target.value),
  });
  const toggle = () => (isOpen ? terminal.socket.close() : connect(terminal, alloc.ID));
  return h(
    "section.card",
    h(
      "div.filters",
      h("select", { "aria-label": "Task", ...field("task") }, names.map((name) => h("option", name))),
      h("input", { "aria-label": "Command", spellcheck: "false", ...field("command") }),
      action(isOpen ? "Close terminal" : "Open terminal", toggle, { needs: ["alloc-exec"], namespace: alloc.Namespace }),
      h("span.aside.muted", { role: "status" }, terminal.state),
    ),
    terminal.screen && display(terminal),
  );
}
