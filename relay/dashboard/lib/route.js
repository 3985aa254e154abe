// The page's state lives in the address: #/vaults/VAULT/TAB?QUERY.

// A vault's name goes into the paths of requests, so a link must not be able to put anything else there.
const VAULT_NAME = /^[a-z0-9][a-z0-9_-]*$/;

export const FIRST_TAB = "needs";

export function current() {
  const [path, ...query] = location.hash.slice(1).split("?");
  const [section = "vaults", vault, tab = FIRST_TAB] = path.split("/").filter(Boolean);
  const place = vault && !VAULT_NAME.test(vault) ? { section: "nowhere" } : { section, vault, tab };
  return { ...place, query: new URLSearchParams(query.join("?")) };
}

export function toVault(vault, tab = FIRST_TAB, query = {}) {
  return withQuery(`#/vaults/${vault}/${tab}`, new URLSearchParams(query));
}

/** This page's address with some parameters changed. An empty value removes one. */
export function changed(changes) {
  const { query } = current();
  for (const [name, value] of Object.entries(changes)) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  return withQuery(location.hash.split("?")[0], query);
}

function withQuery(path, query) {
  return query.size ? `${path}?${query}` : path;
}
