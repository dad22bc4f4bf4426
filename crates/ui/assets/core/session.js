// The one request that waits at the server. Its answers say who the user is, and that it is time to look again.

import { get, keepToken, open, route, send } from "./api.js";
import { redraw, refresh, sweep } from "./store.js";
import { sleep, visible } from "./waiting.js";

const WAIT_SECONDS = 3;
/** Beyond the wait. An agent gives an election five seconds, and should be heard out. */
const PATIENCE_MS = 7000;
const RETRY_MS = 1000;
const REST_MS = 200;

/**
 * `refusal` is set while the token, or the lack of one, is not let in, and `outage` while nothing can be read.
 * @type {{known?: any, refusal?: Error, outage?: Error, heardAt?: number}}
 */
export const session = {};
let clockOffsetMs = 0;
let question = new AbortController();

/** The leader's time, in nanoseconds like every time in the API. @returns {number} */
export function now() {
  return (Date.now() + clockOffsetMs) * 1e6;
}

/** @param {string} right As a policy names it @param {string} [namespace] @returns {boolean} */
export function may(right, namespace) {
  const { Rights = [], Namespaces = {} } = session.known ?? {};
  const inNamespaces = Object.entries(Namespaces).filter(([name]) => namespace === "*" || name === namespace);
  return Rights.includes(right) || inNamespaces.some(([, rights]) => rights.includes(right));
}

/** @param {AbortSignal} signal */
async function ask(signal) {
  const index = session.outage || session.refusal ? null : session.known?.Index;
  const patience = AbortSignal.timeout(WAIT_SECONDS * 1000 + PATIENCE_MS);
  const url = route(["ui", "session"], { index, wait: `${WAIT_SECONDS}s` });
  const known = await get(url, AbortSignal.any([signal, patience]));
  clockOffsetMs = known.Now / 1e6 - Date.now();
  if (session.known && known.Index !== index) refresh();
  Object.assign(session, { known, refusal: undefined, outage: undefined, heardAt: known.Now });
}

/** `pannier ui` puts a one-time token into the address. If it is spent, the sign-in form shows as usual. */
export async function spendOneTimeToken() {
  const address = new URL(location.href);
  const secret = address.searchParams.get("ott");
  if (secret === null) return;
  address.searchParams.delete("ott");
  history.replaceState(null, "", address);
  const exchange = route(["acl", "token", "onetime", "exchange"]);
  const reply = await send("PUT", exchange, { OneTimeSecretID: secret }).catch(() => null);
  if (reply) keepToken(reply.Token.SecretID);
}

export async function follow() {
  for (;;) {
    const { signal } = (question = new AbortController());
    try {
      await ask(signal);
    } catch (error) {
      if (signal.aborted) continue;
      if (error.status === 403) Object.assign(session, { known: undefined, refusal: error, outage: undefined });
      else session.outage = error;
    }
    redraw();
    await sleep(session.refusal ? WAIT_SECONDS * 1000 : session.outage ? RETRY_MS : REST_MS, signal);
    await visible();
  }
}

/** Nothing that the last token could read stays. @param {string | null} secret @param {boolean} [outlastsTab] */
export async function signIn(secret, outlastsTab) {
  if (secret) await open(route(["ui", "session"]), { secret });
  keepToken(secret, outlastsTab);
  Object.assign(session, { known: undefined, refusal: undefined });
  sweep(true);
  question.abort();
  redraw();
}
