// The token in use, and what it allows.

import { h } from "../core/dom.js";
import { session, signIn } from "../core/session.js";
import { ago, card, columns, empty, facts, heading, muted, padded, tags } from "../parts/layout.js";
import { signInForm } from "./sign-in.js";

/** @returns {import("../main.js").Page} */
export function accountPage() {
  const { HasACLs, Token, Rights = [], Namespaces = {} } = session.known ?? {};
  const granted = (rights) => (rights.length > 0 ? tags(rights) : muted("Nothing"));
  const rights = [
    ["The cluster", granted(Rights)],
    ...Object.entries(Namespaces).map(([name, all]) => [`Namespace ${name}`, granted(all)]),
  ];
  const own =
    Token &&
    facts([
      ["Name", Token.Name],
      ["Type", Token.Type],
      ["Policies", Token.Policies.length > 0 && tags(Token.Policies)],
      ["Expires", Token.Expires ? ago(Token.Expires) : "Never"],
    ]);
  const body = [
    heading("Account", { actions: Token && h("button", { onclick: () => signIn(null) }, "Sign out") }),
    HasACLs
      ? columns(
          card("Token", own || empty("You have no token, and so the anonymous policy.")),
          card(Token ? "Use another token" : "Sign in", padded(signInForm())),
        )
      : card("Token", empty("This cluster has no ACLs, so nobody signs in and everybody may do everything.")),
    HasACLs &&
      card("Rights", Token?.Type === "management" ? empty("A management token may do everything.") : facts(rights)),
  ];
  return { title: "Account", body };
}
