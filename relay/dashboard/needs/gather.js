// @ts-check
// Finds what in a vault waits for the viewer.

import { get, inVault } from "../lib/api.js";
import { currentWorktrees, overlapsOf } from "../radar/worktrees.js";
import { stalledRuns } from "./runs.js";

const MAX_TASKS = 20;

/** Resolves to `{entries, tasks, taskCount, runs, conflicts, count}`. */
export async function gatherNeeds(vault, signal) {
  const read = (rest, query) => get(inVault(vault, rest), query, signal);
  const [{ entries }, { tasks, total }, { runs: allRuns }, worktrees] = await Promise.all([
    read("questions"),
    read("tasks", { stalled: true, limit: MAX_TASKS }),
    read("runs"),
    currentWorktrees(vault, signal),
  ]);
  const runs = allRuns.some(({ turns }) => turns.length) ? stalledRuns(allRuns, await read("workers")) : [];
  const conflicts = overlapsOf(worktrees).filter(({ isConflict }) => isConflict);
  const count = entries.length + total + runs.length + conflicts.length;
  return { entries, tasks, taskCount: total, runs, conflicts, count };
}
