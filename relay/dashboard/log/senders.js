// @ts-check
// Says whose machine sent an entry, and tells it from a later machine of the same name.

import { get, inVault } from "../lib/api.js";
import { el, fill } from "../lib/dom.js";
import { MINUTE, exact } from "../lib/format.js";
import { badge } from "../lib/parts.js";

/** @typedef {{id: string, person: string | null, ended_at: string | null}} Sender */

/** @type {Map<string, Promise<Sender | undefined>>} */
const lookups = new Map();

/**
 * An element that is filled once the relay has answered.
 * @param {string} vault
 * @param {string} machineId
 */
export function senderNote(vault, machineId) {
  const note = el("span.row.sender", { hidden: true });
  lookUp(vault, machineId).then((sender) => {
    if (!sender?.person && !sender?.ended_at) return;
    const former = sender.ended_at && badge(`former machine ${sender.id.slice(0, 8)}`, "warn");
    fill(note, sender.person && el("bdi", sender.person), former);
    if (former) note.title = `This machine ended ${exact(sender.ended_at)}. Another may have its name now.`;
    note.hidden = false;
  });
  return note;
}

/**
 * @param {string} vault
 * @param {string} id
 */
function lookUp(vault, id) {
  if (!lookups.has(id)) {
    const answer = get(inVault(vault, "senders"), { ids: id }).catch(() => ({ senders: [] }));
    lookups.set(id, answer.then(({ senders }) => senders[0]));
    setTimeout(() => lookups.delete(id), MINUTE);
  }
  return lookups.get(id);
}
