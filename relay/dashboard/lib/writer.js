// @ts-check
// Changes a vault in the name of whoever is signed in.

import { Problem, call, inVault } from "./api.js";

export const WORKER = "dashboard";

// `crypto.randomUUID` exists only over https and on localhost.
function newKey() {
  return `dashboard-${crypto.getRandomValues(new BigUint64Array(2)).join("-")}`;
}

/** Undefined for a session that may only read. */
export function writerOf(vault, session) {
  if (session.rights === "read_only") return undefined;
  const asAdmin = (rest, body) => call("POST", `v1/admin/vaults/${vault}/${rest}`, { body });
  const asMachine = (rest, body, method = "POST") => call(method, inVault(vault, rest), { body });
  // Trying the same entry again keeps its key, so a lost response cannot store it twice.
  const unconfirmedKeys = new Map();

  function post(entry) {
    return session.machine
      ? asMachine("entries", { entries: [{ worker: WORKER, role: "human", ...entry }] })
      : asAdmin("messages", entry);
  }

  return {
    /** Resolves to the entry's `{id, seq}`. Only a machine's session may give a `worker` or a `privacy`. */
    async append(entry) {
      const content = JSON.stringify(entry);
      if (!unconfirmedKeys.has(content)) unconfirmedKeys.set(content, newKey());
      const { results } = await post({ key: unconfirmedKeys.get(content), ...entry });
      unconfirmedKeys.delete(content);
      if (results[0].error) throw new Problem(results[0].error);
      return results[0];
    },
    forceRelease(resource) {
      return session.machine
        ? asMachine("leases/force-release", { resource, worker: WORKER })
        : asAdmin("leases/force-release", { resource });
    },
    /** Undefined for an admin, since only machines leave receipts. */
    markRead: session.machine ? (id) => asMachine("receipts", { reads: [{ id, worker: WORKER }] }, "PUT") : undefined,
  };
}
