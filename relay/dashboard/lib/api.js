// Calls the relay with the session's cookie.

const ROOT = new URL("../../", import.meta.url);
const PATIENCE_MS = 45_000;

/** Fires `reachable`, `unreachable` and `signed-out`. */
export const relay = new EventTarget();

/** A problem document, or the rejection of one entry. */
export class Problem extends Error {
  constructor({ code, detail, next_step }) {
    super(`${detail} ${next_step}`);
    this.code = code;
  }

  /** Whether trying again later is likely to work. */
  get passing() {
    return this.code === "unavailable" || this.code === "rate_limited";
  }
}

export function address(path, query = {}) {
  const url = new URL(path, ROOT);
  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined && value !== null) url.searchParams.set(name, value);
  }
  return url;
}

export function inVault(vault, rest) {
  return `v1/vaults/${vault}/${rest}`;
}

// Pages that the relay serves hold no key. Those of `hive dashboard` get the text already opened.
function withoutSealedText(_, value) {
  return typeof value === "string" && value.startsWith("hive-sealed-1:") ? "[encrypted]" : value;
}

export async function call(method, path, { query, body, signal } = {}) {
  let response, answer;
  try {
    response = await fetch(address(path, query), {
      method,
      headers: { "hive-dashboard": "1", "content-type": "application/json" },
      body: body && JSON.stringify(body),
      signal: AbortSignal.any([AbortSignal.timeout(PATIENCE_MS), signal].filter(Boolean)),
    });
    answer = response.status === 204 ? {} : JSON.parse(await response.text(), withoutSealedText);
  } catch {
    // No answer, or a proxy's error page in place of one.
    signal?.throwIfAborted();
  }
  if (!answer || response.status > 501) {
    relay.dispatchEvent(new Event("unreachable"));
    throw new Problem({ code: "unavailable", detail: "The relay is not answering.", next_step: "Try again shortly." });
  }
  relay.dispatchEvent(new Event(response.status === 401 ? "signed-out" : "reachable"));
  if (!response.ok) throw new Problem(answer);
  return answer;
}

export function get(path, query, signal) {
  return call("GET", path, { query, signal });
}
