// What a terminal shows, given what a program has written to it. It knows the part of xterm that shells, pagers and
// editors use, and skips any other sequence.

/** @typedef {{colour?: number, ground?: number, isBold?: boolean, isInverse?: boolean}} Pen */
/** @typedef {{text: string, pen: Pen}} Cell */

const HISTORY_LINES_MAX = 1000;
const SEQUENCE_LENGTH_MAX = 4096;
const TAB_WIDTH = 8;
const PLAIN = {};
/** A control sequence, a command for the window, a short escape, or one character. */
const TOKEN = /\x1b\[([0-?]*)[ -/]*([@-~])|\x1b[\]P][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b([ -/]*[0-OQ-Z\\^-~])|[^]/uy;
const UNFINISHED = /\x1b(?:\[[0-?]*[ -/]*|[\]P][^\x07\x1b]*\x1b?|[ -/]*)$/uy;

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

/** @param {Pen} pen @param {number[]} codes @returns {Pen} */
function changedPen(pen, codes) {
  const next = { ...pen };
  for (let code; (code = codes.shift()) !== undefined; ) {
    if (code === 0) Object.keys(next).forEach((key) => delete next[key]);
    else if (code === 1 || code === 22) next.isBold = code === 1;
    else if (code === 7 || code === 27) next.isInverse = code === 7;
    // Colours beyond the first sixteen are shown as the default.
    else if (code === 38 || code === 48) codes.splice(0, codes[0] === 5 ? 2 : 4);
    else if (code >= 30) {
      const part = [3, 9].includes(Math.floor(code / 10)) ? "colour" : "ground";
      if (code < 50 || code >= 90) next[part] = code % 10 < 8 ? code % 10 : undefined;
    }
  }
  return next;
}

export class Screen {
  /** @param {number} rows @param {number} columns @param {(text: string) => void} reply Types to the program */
  constructor(rows, columns, reply) {
    Object.assign(this, { reply, x: 0, y: 0, pen: PLAIN, unfinished: "", saved: { x: 0, y: 0 } });
    /** @type {Cell[][]} */
    this.lines = [];
    /** Lines that have left at the top. @type {Cell[][]} */
    this.history = [];
    /** The private modes that are on, by number. */
    this.modes = new Set([25]);
    this.resize(rows, columns);
  }

  /** @param {number} rows @param {number} columns */
  resize(rows, columns) {
    for (; this.y >= rows; this.y--) this.history.push(this.lines.shift());
    Object.assign(this, { rows, columns, top: 0, bottom: rows - 1 });
    this.lines = Array.from({ length: rows }, (_, at) => this.lines[at] ?? []);
    this.moveTo(this.x, this.y);
  }

  /** @param {string} text A sequence may be split between two calls */
  write(text) {
    const all = this.unfinished + text;
    this.unfinished = "";
    for (let at = 0; at < all.length; at = TOKEN.lastIndex) {
      TOKEN.lastIndex = UNFINISHED.lastIndex = at;
      if (all[at] === "\x1b" && all.length - at < SEQUENCE_LENGTH_MAX && UNFINISHED.test(all)) {
        this.unfinished = all.slice(at);
        return;
      }
      const [token, parameters, command, escape] = TOKEN.exec(all);
      if (command) this.control(command, parameters);
      else if (escape) this.escape(escape);
      else if (token[0] !== "\x1b") this.character(token);
    }
  }

  moveTo(x, y) {
    this.x = clamp(x, 0, this.columns - 1);
    this.y = clamp(y, 0, this.rows - 1);
  }

  /** Moves the lines from `first` to the bottom margin up, or with a negative count down. */
  scroll(first, count) {
    for (let left = Math.min(Math.abs(count), this.rows); left > 0 && first <= this.bottom; left--) {
      this.lines.splice(count > 0 ? first : this.bottom, 1);
      this.lines.splice(count > 0 ? this.bottom : first, 0, []);
    }
  }

  feedLine() {
    if (this.y !== this.bottom) return this.moveTo(this.x, this.y + 1);
    if (this.top === 0 && !this.covered) this.history.push(this.lines[0]);
    if (this.history.length > HISTORY_LINES_MAX) this.history.shift();
    this.scroll(this.top, 1);
  }

  character(text) {
    if (text === "\r") this.x = 0;
    else if (text === "\n") this.feedLine();
    else if (text === "\b") this.moveTo(Math.min(this.x, this.columns - 1) - 1, this.y);
    else if (text === "\t") this.moveTo(this.x - (this.x % TAB_WIDTH) + TAB_WIDTH, this.y);
    else if (!/\p{Cc}/u.test(text)) {
      // A full line wraps only when the next character comes.
      if (this.x >= this.columns) {
        this.x = 0;
        this.feedLine();
      }
      this.lines[this.y][this.x++] = { text, pen: this.pen };
    }
  }

  escape(name) {
    if (name === "7") this.saved = { x: this.x, y: this.y };
    else if (name === "8") this.moveTo(this.saved.x, this.saved.y);
    else if (name === "D") this.feedLine();
    else if (name === "M" && this.y === this.top) this.scroll(this.top, -1);
    else if (name === "M") this.moveTo(this.x, this.y - 1);
  }

  /** @param {number} part 0 from the cursor, 1 up to it, and else all */
  eraseInLine(part) {
    if (part === 1) this.lines[this.y].fill(undefined, 0, this.x + 1);
    else this.lines[this.y].splice(part === 0 ? this.x : 0);
  }

  eraseInScreen(part) {
    const stays = (at) => at === this.y || (part === 0 && at < this.y) || (part === 1 && at > this.y);
    this.lines = this.lines.map((line, at) => (stays(at) ? line : []));
    this.eraseInLine(part);
  }

  setMode(mode, isOn) {
    if (isOn) this.modes.add(mode);
    else this.modes.delete(mode);
    // An editor works on a screen of its own, and gives the shell's back.
    if (mode !== 1049 || isOn === Boolean(this.covered)) return;
    const earlier = this.covered;
    this.covered = isOn && { lines: this.lines, x: this.x, y: this.y };
    Object.assign(this, earlier || { lines: [] });
    this.resize(this.rows, this.columns);
  }

  control(command, parameters) {
    const numbers = parameters.replace("?", "").split(";").map(Number);
    if (numbers.some(Number.isNaN)) return;
    if (parameters.startsWith("?")) {
      return "hl".includes(command) && numbers.forEach((mode) => this.setMode(mode, command === "h"));
    }
    const { x, y } = this;
    const line = this.lines[y];
    const count = numbers[0] || 1;
    const commands = {
      A: () => this.moveTo(x, y - count),
      B: () => this.moveTo(x, y + count),
      C: () => this.moveTo(x + count, y),
      D: () => this.moveTo(x - count, y),
      G: () => this.moveTo(count - 1, y),
      d: () => this.moveTo(x, count - 1),
      H: () => this.moveTo((numbers[1] || 1) - 1, count - 1),
      J: () => this.eraseInScreen(numbers[0]),
      K: () => this.eraseInLine(numbers[0]),
      L: () => this.scroll(y, -count),
      M: () => this.scroll(y, count),
      S: () => this.scroll(this.top, count),
      T: () => this.scroll(this.top, -count),
      P: () => line.splice(x, count),
      X: () => line.fill(undefined, x, x + count),
      "@": () => {
        line.splice(x, 0, ...Array(Math.min(count, this.columns)));
        line.splice(this.columns);
      },
      m: () => (this.pen = changedPen(this.pen, numbers)),
      n: () => count === 6 && this.reply(`\x1b[${y + 1};${Math.min(x + 1, this.columns)}R`),
      r: () => {
        this.top = clamp(count - 1, 0, this.rows - 1);
        this.bottom = clamp((numbers[1] || this.rows) - 1, this.top, this.rows - 1);
        this.moveTo(0, 0);
      },
    };
    commands[command === "f" ? "H" : command]?.();
  }
}
