// What surrounds every page: the sections, the search, the namespace, the user, and whether the page is live.

import { go, to, varied } from "../core/address.js";
import { h } from "../core/dom.js";
import { age, capitalised, clock } from "../core/format.js";
import { now, session } from "../core/session.js";
import { read, redraw, staleness } from "../core/store.js";
import { nextTheme, theme } from "../core/theme.js";
import { icon } from "./icons.js";
import { SECTIONS, showKeys } from "./keys.js";
import { outsideLink } from "./links.js";
import { toasts } from "./toasts.js";

/** @typedef {import("../core/address.js").Place} Place */
/** @typedef {import("../core/dom.js").Content} Content */

/** @param {Place} place @param {any} settings @returns {Content} */
function sidebar(place, settings) {
  const item = ({ section, name }) => {
    const isHere = section === (place.section === "run" ? "jobs" : place.section);
    return h(
      "a",
      { href: to(section), "aria-current": isHere && "page" },
      icon(section || "overview"),
      capitalised(name),
    );
  };
  const { Text, BackgroundColor, TextColor } = settings?.Label ?? {};
  return h(
    "div.sidebar",
    h("a.brand", { href: to(""), "aria-label": "Pannier" }, icon("logo"), h("span", "Pannier")),
    Text && h("p.cluster-label", { style: { "background-color": BackgroundColor, color: TextColor } }, Text),
    h(
      "nav.sections",
      { "aria-label": "Sections" },
      SECTIONS.map(item),
      settings?.ConsulURL && outsideLink(settings.ConsulURL, "Consul"),
      settings?.VaultURL && outsideLink(settings.VaultURL, "Vault"),
    ),
    h(
      "p.colophon",
      h("button.plain", { onclick: showKeys }, "Keyboard"),
      settings && h("span", `v${settings.Version}`),
    ),
  );
}

/** @param {Place} place @returns {Content} */
function searchBox({ section, query }) {
  const isSearching = section === "search";
  const oninput = ({ target }) => go(to("search", { query: { q: target.value } }), { replace: isSearching });
  const onsubmit = (event) => {
    event.preventDefault();
    document.querySelector("main tbody a")?.focus();
  };
  const box = { id: "search", type: "search", placeholder: "Search", "aria-label": "Search", autocomplete: "off" };
  return h(
    "form.search",
    { role: "search", onsubmit },
    icon("search"),
    h("input", { ...box, oninput, value: isSearching ? query.q : "" }),
    h("kbd", "/"),
  );
}

/** @param {Place} place @returns {Content} */
function namespaceSwitch({ section, id, query }) {
  const chosen = query.namespace || "*";
  const names = [...new Set(["*", ...Object.keys(session.known?.Namespaces ?? {}), chosen])];
  const onchange = ({ target }) => {
    const namespace = target.value === "*" ? null : target.value;
    go(id ? to(section, { query: { namespace } }) : varied({ namespace, page: null }));
  };
  const option = (name) => h("option", { key: name, value: name }, name === "*" ? "All namespaces" : name);
  return h("select.namespace", { "aria-label": "Namespace", value: chosen, onchange }, names.map(option));
}

/** @param {Place} place @returns {Content} */
function topBar(place) {
  const [known, outage] = [session.known, session.outage ?? staleness()];
  const changeTheme = () => {
    nextTheme();
    redraw();
  };
  const themeName = `Theme: ${theme()}`;
  return h(
    "header.top",
    known && [searchBox(place), namespaceSwitch(place)],
    h(
      "div.tools",
      known && h("span.liveness", { class: outage ? "bad" : "good" }, outage ? "Not live" : "Live"),
      h("button.quiet", { onclick: changeTheme, title: themeName, "aria-label": themeName }, icon(theme())),
      known?.HasACLs &&
        h(
          "a.account.button.quiet",
          { href: to("account"), "aria-label": "Account" },
          icon("user"),
          h("span", known.Token ? known.Token.Name || "Token" : "Sign in"),
        ),
    ),
  );
}

/** Only the first sentence is read out, since the age changes each second. @returns {Content} */
function outageBanner() {
  const outage = session.outage ?? staleness();
  const heardAt = session.outage && session.heardAt;
  return (
    outage &&
    h(
      "div.outage",
      icon("alert"),
      h(
        "p",
        h("strong", { role: "alert" }, session.outage ? "Lost the server. " : "This page is out of date. "),
        `${outage.message.replace(/\.$/, "")}. `,
        heardAt && `This page is as it was at ${clock(heardAt)}, ${age(now() - heardAt)} ago. `,
        "Trying again.",
      ),
    )
  );
}

/** @param {Place} place @param {Content} body @param {string} subject @param {boolean} isLoading @returns {Content} */
export function frame(place, body, subject, isLoading) {
  const settings = session.known && read(["ui", "settings"], {}, { restMs: 60_000, everyMs: 60_000 }).data;
  const skip = () => document.querySelector("main").focus();
  return [
    h("button.skip", { onclick: skip }, "Skip to the content"),
    sidebar(place, settings),
    topBar(place),
    h(
      "div.stage",
      outageBanner(),
      h("main", { tabindex: -1, "aria-busy": String(isLoading) }, h("div.page", { key: subject }, body)),
    ),
    toasts(),
  ];
}
