// Who is changing what, and where their changes meet.

import { el } from "../lib/dom.js";
import { counted, number, when } from "../lib/format.js";
import { keepDrawn } from "../lib/live.js";
import { card, disclosure, empty, name, table } from "../lib/parts.js";
import { changeList, overlapList } from "./overlaps.js";
import { currentWorktrees, overlapsOf } from "./worktrees.js";

export function radarView({ root, vault, signal }) {
  async function draw() {
    const worktrees = (await currentWorktrees(vault, signal)).filter(({ files }) => files.length);
    if (!worktrees.length) {
      const advice = "A worktree appears here within seconds of an edit, if its link has the radar on:";
      return el("div.card", empty("No worktree has changes", advice, `hive link ${vault} --radar on`));
    }
    const overlaps = overlapsOf(worktrees);
    const conflicts = overlaps.filter(({ isConflict }) => isConflict).length;
    return [
      card(
        { title: "Overlaps", aside: `${counted(overlaps.length, "file")}, ${number(conflicts)} with a conflict` },
        overlaps.length ? overlapList(overlaps) : el("p.muted", "No two worktrees have changed the same file."),
      ),
      card({ title: "Worktrees" }, table(["Worker", "Branch", "Changes", "Last shared"], worktrees.map(worktreeRow))),
    ];
  }
  keepDrawn(root, signal, draw, 2_000);
}

function worktreeRow({ id, address, branch, files, sharedAt }) {
  return [
    name(address),
    branch && el("code", branch),
    disclosure(id, counted(files.length, "file"), changeList(files)),
    when(sharedAt),
  ];
}
