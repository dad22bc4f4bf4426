// Requests to the agent. The token travels only in a header, which no other site can make a browser send.

const TOKEN_KEY = "pannier-token";
const READ_PATIENCE_MS = 15_000;

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

export class ApiError extends Error {
  /** @param {number} status Zero if nothing answered @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether asking again may help. @returns {boolean} */
  get isOutage() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

/** @returns {string | null} */
export function token() {
  return sessionStorage.getItem(TOKEN_KEY) ?? localStorage.getItem(TOKEN_KEY);
}

/** @param {string | null} secret @param {boolean} [outlastsTab] */
export function keepToken(secret, outlastsTab) {
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(TOKEN_KEY);
  if (secret) (outlastsTab ? localStorage : sessionStorage).setItem(TOKEN_KEY, secret);
}

/** @param {Query} query @returns {string} With its `?`, unless it is empty */
export function queryText(query) {
  const text = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== "")));
  return text && `?${text}`;
}

/** @param {string[]} path Below `/v1`. Each part is escaped @param {Query} [query] @returns {string} */
export function route(path, query = {}) {
  // A browser reads these as steps in the path, however they are escaped.
  if (path.some((part) => part === "." || part === "..")) {
    throw new ApiError(400, "A browser cannot ask for a name that is only dots. Use the command line.");
  }
  return `/v1/${path.map(encodeURIComponent).join("/")}${queryText(query)}`;
}

/**
 * @param {string} url From {@link route}
 * @param {{method?: string, body?: unknown, signal?: AbortSignal, secret?: string | null}} [options]
 * @returns {Promise<Response>}
 */
export async function open(url, { method = "GET", body, signal, secret = token() } = {}) {
  const headers = secret ? { "X-Nomad-Token": secret } : {};
  let response;
  try {
    response = await fetch(url, { method, headers, signal, body: JSON.stringify(body), cache: "no-store" });
  } catch {
    const doubt = method === "GET" ? "" : " The change may have been made all the same.";
    throw new ApiError(0, `The agent does not answer.${doubt}`);
  }
  if (response.ok) return response;
  throw new ApiError(response.status, (await response.text().catch(() => "")) || response.statusText);
}

/** @param {Response} response @returns {Promise<any>} */
function json(response) {
  return response.json().catch(() => Promise.reject(new ApiError(0, "The agent's reply broke off.")));
}

/** @param {string} url @param {AbortSignal} [signal] @returns {Promise<any>} */
export function get(url, signal) {
  // A machine that has lost its power closes no connection.
  const signals = [AbortSignal.timeout(READ_PATIENCE_MS), signal].filter(Boolean);
  return open(url, { signal: AbortSignal.any(signals) }).then(json);
}

/** @param {"PUT" | "DELETE"} method @param {string} url @param {unknown} [body] @returns {Promise<any>} */
export function send(method, url, body) {
  return open(url, { method, body }).then(json);
}
