// Follows the vault's worktrees, and finds the files in which they meet.

import { get, inVault } from "../lib/api.js";

// For each vault, its worktrees by version. Every view shares them.
const heldByVault = new Map();

/** Fetches only the worktrees that have changed since the last call. */
export async function currentWorktrees(vault, signal) {
  if (!heldByVault.has(vault)) heldByVault.set(vault, new Map());
  const held = heldByVault.get(vault);
  let after = Math.max(0, ...held.keys());
  for (;;) {
    const page = await get(inVault(vault, "worktrees"), { after }, signal);
    for (const worktree of page.worktrees) held.set(worktree.version, read(worktree));
    const current = new Set(page.versions);
    for (const version of held.keys()) if (!current.has(version)) held.delete(version);
    const missing = page.versions.find((version) => !held.has(version));
    if (missing === undefined || missing - 1 === after) break;
    after = missing - 1;
  }
  return [...held.values()].sort((a, b) => a.address.localeCompare(b.address) || a.id.localeCompare(b.id));
}

function read({ id, machine, version, summary }) {
  // The relay passes a summary on as it was sent, and also takes a list in place of an object.
  const withPaths = (list) => (list ?? []).filter((item) => typeof item.path === "string");
  const addressOf = (worker) => (worker ? `@${machine}/${worker}` : `@${machine}`);
  return {
    id,
    address: addressOf(summary.worker),
    repository: summary.repository,
    branch: summary.branch,
    sharedAt: new Date(version / 1_000).toISOString(),
    conflicts: withPaths(summary.conflicts),
    files: withPaths(summary.files).map((file) => ({ ...file, address: addressOf(file.worker ?? summary.worker) })),
  };
}

/**
 * The files that several worktrees have changed, or that conflict with the trunk, as `{path, changes, isConflict}`.
 * Each change is `{worktree, file, isConflict, withTrunk}`. Conflicts come first.
 */
export function overlapsOf(worktrees) {
  const inConflict = new Set();
  const withTrunk = new Set();
  for (const { id, conflicts } of worktrees) {
    for (const { path, with: other } of conflicts) {
      inConflict.add(`${id} ${path}`);
      if (other) inConflict.add(`${other.id} ${path}`);
      else withTrunk.add(`${id} ${path}`);
    }
  }
  const files = new Map();
  for (const worktree of worktrees) {
    for (const file of worktree.files) {
      const path = file.renamed_from ?? file.path;
      const key = `${worktree.repository} ${path}`;
      if (!files.has(key)) files.set(key, { path, changes: [] });
      const place = `${worktree.id} ${path}`;
      files.get(key).changes.push({ worktree, file, isConflict: inConflict.has(place), withTrunk: withTrunk.has(place) });
    }
  }
  return [...files.values()]
    .map((file) => ({ ...file, isConflict: file.changes.some((change) => change.isConflict) }))
    .filter(({ changes, isConflict }) => changes.length > 1 || isConflict)
    .sort((a, b) => b.isConflict - a.isConflict || a.path.localeCompare(b.path));
}
