// Asks before an action, says what it will do, and shows why it was refused.

import { h, patch } from "../core/dom.js";
import { refresh } from "../core/store.js";
import { toast } from "./toasts.js";

/** @typedef {import("../core/dom.js").Content} Content */
/** @typedef {{signal: AbortSignal, report: (progress: string) => void}} Running */

/**
 * `body` is drawn again as its fields change. `run` returns what to say once it has worked.
 * @param {{
 *   title: string,
 *   body: (values: Record<string, string>) => Content,
 *   confirm?: string,
 *   isDestructive?: boolean,
 *   run?: (values: Record<string, string>, running: Running) => Promise<string>,
 * }} question
 */
export function ask({ title, body, confirm, isDestructive, run }) {
  const dialog = document.getElementById("dialog");
  const life = new AbortController();
  const values = () => Object.fromEntries(new FormData(dialog.querySelector("form") ?? undefined));
  let [isBusy, progress, refusal] = [false, "", ""];

  const report = (text) => {
    progress = text;
    draw();
  };
  const onsubmit = async (event) => {
    event.preventDefault();
    if (isBusy) return;
    [isBusy, refusal] = [true, ""];
    draw();
    try {
      toast(await run(values(), { signal: life.signal, report }));
      if (!life.signal.aborted) dialog.close();
    } catch (error) {
      refusal = error.message;
      if (life.signal.aborted) toast(refusal, "alert");
    }
    [isBusy, progress] = [false, ""];
    refresh();
    draw();
  };
  const draw = () =>
    life.signal.aborted ||
    patch(
      dialog,
      h(
        "form",
        { onsubmit, oninput: draw },
        h("h2", { id: "dialog-title" }, title),
        h("div.dialog-body", body(values())),
        progress && h("p.progress", { role: "status" }, progress),
        refusal && h("p.error-text", { role: "alert" }, refusal),
        h(
          "div.buttons",
          h(
            "button",
            { type: "button", autofocus: isDestructive, onclick: () => dialog.close() },
            run && !isBusy ? "Cancel" : "Close",
          ),
          run &&
            h(
              "button",
              { type: "submit", class: isDestructive ? "danger" : "primary", "aria-disabled": String(isBusy) },
              confirm,
            ),
        ),
      ),
    );

  patch(dialog, []);
  draw();
  // The first drawing could not know what its own fields start with.
  draw();
  dialog.addEventListener("close", () => life.abort(), { once: true });
  dialog.showModal();
}

/** @param {string} label @param {Record<string, any>} props Of its input @returns {Content} */
export function field(label, props) {
  return h("label.field", h("span", label), h("input", { autocomplete: "off", ...props }));
}

/** @param {Content} label @param {Record<string, any>} props @returns {Content} */
export function checkbox(label, props) {
  return h("label.checkbox", h("input", { type: "checkbox", ...props }), h("span", label));
}
