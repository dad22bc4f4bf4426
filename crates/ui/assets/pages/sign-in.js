// The form for a token. It takes the place of any page, which keeps its address.

import { h } from "../core/dom.js";
import { token } from "../core/api.js";
import { session, signIn } from "../core/session.js";
import { hold, redraw } from "../core/store.js";
import { checkbox, field } from "../parts/dialog.js";

/** @returns {boolean} */
export function wantsSignIn() {
  return Boolean(session.refusal);
}

/** @returns {import("../core/dom.js").Content} */
export function signInForm() {
  const attempt = hold("sign-in", () => ({ refusal: session.refusal && token() ? session.refusal.message : "" }));
  const onsubmit = async (event) => {
    event.preventDefault();
    const { secret, stays } = Object.fromEntries(new FormData(event.target));
    try {
      await signIn(secret.trim(), Boolean(stays));
    } catch (error) {
      attempt.refusal = error.message;
      redraw();
    }
  };
  const shape = { required: true, pattern: "\\s*[!-~]+\\s*", title: "A token has no spaces or accents" };
  return h(
    "form.sign-in",
    { onsubmit },
    field("Secret ID", { name: "secret", type: "password", autofocus: true, ...shape }),
    checkbox("Stay signed in after this tab is closed", { name: "stays" }),
    attempt.refusal && h("p.error-text", { role: "alert" }, attempt.refusal),
    h("button.primary", { type: "submit" }, "Sign in"),
  );
}

/** @returns {import("../main.js").Page} */
export function signInPage() {
  const body = h(
    "section.notice.card",
    h("h1", "Sign in"),
    h("p.muted", "Paste an ACL token. You will see and do what it allows, as on the command line."),
    signInForm(),
  );
  return { title: "Sign in", body };
}
