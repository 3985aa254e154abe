// @ts-check
// The files that an entry or a task carries.

import { address, inVault } from "./api.js";
import { el } from "./dom.js";
import { bytes } from "./format.js";
import { muted } from "./parts.js";

// A program may give an entry's data any shape, and the hash goes into a path.
function isAttachment(file) {
  const hasHash = typeof file?.sha256 === "string" && /^[0-9a-f]{64}$/.test(file.sha256);
  return hasHash && typeof file.name === "string" && Number.isInteger(file.size);
}

/** `id` is the entry's or the task's. */
export function attachmentLinks(vault, id, attachments) {
  const files = Array.isArray(attachments) ? attachments.filter(isAttachment) : [];
  function item({ name, sha256, size }) {
    const href = address(inVault(vault, `entries/${id}/blobs/${sha256}`));
    return el("li", el("a", { href, download: name }, el("bdi", name || "Unnamed"), " ", muted(bytes(size))));
  }
  return files.length > 0 && el("ul.row.attachments", { "aria-label": "Attachments" }, files.map(item));
}
