// Who is changing what, and where their changes meet.

import { el } from "../lib/dom.js";
import { counted, number, when } from "../lib/format.js";
import { keepDrawn } from "../lib/live.js";
import { badge, card, disclosure, empty, muted, name, table } from "../lib/parts.js";
import { follow, overlapsOf } from "./worktrees.js";

const MOST_FILES = 50;
const MOST_CHANGES = 12;
const MOST_HUNKS = 100;
const RANGES_NAMED = 3;
// So that a change to the first lines of a file does not fill its track.
const SHORTEST_SCALE = 40;

export function radarView({ root, vault, signal }) {
  const current = follow(vault, signal);
  async function draw() {
    const worktrees = (await current()).filter(({ files }) => files.length);
    if (!worktrees.length) {
      const advice = "A worktree appears here within seconds of an edit, if its link has the radar on:";
      return el("div.card", empty("No worktree has changes", advice, `hive link ${vault} --radar on`));
    }
    const overlaps = overlapsOf(worktrees);
    const conflicts = overlaps.filter(({ isConflict }) => isConflict).length;
    return [
      card(
        { title: "Overlaps", aside: `${counted(overlaps.length, "file")}, ${number(conflicts)} with a conflict` },
        overlaps.length
          ? [el("ul.items", overlaps.slice(0, MOST_FILES).map(overlapItem)), rest(overlaps, MOST_FILES)]
          : el("p.muted", "No two worktrees have changed the same file."),
      ),
      card({ title: "Worktrees" }, table(["Worker", "Branch", "Changes", "Last shared"], worktrees.map(worktreeRow))),
    ];
  }
  keepDrawn(root, signal, draw, 2_000);
}

function rest(list, shown) {
  return list.length > shown && el("p.muted", `And ${number(list.length - shown)} more.`);
}

function overlapItem({ path, changes, isConflict }) {
  const shown = changes.toSorted((a, b) => b.isConflict - a.isConflict).slice(0, MOST_CHANGES);
  const ends = shown.flatMap(({ file }) => hunksOf(file).map(([start, removed]) => start + removed));
  const scale = Math.max(SHORTEST_SCALE, ...ends) * 1.1;
  return el(
    "li",
    el(
      "div.row",
      el("code", path),
      isConflict ? badge("conflict", "bad") : badge("same file", "warn"),
      changes.some((change) => change.withTrunk) && badge("with the trunk"),
    ),
    shown.map((change) => track(change, shown, scale)),
    rest(changes, MOST_CHANGES),
  );
}

function hunksOf(file) {
  return (file.hunks ?? []).slice(0, MOST_HUNKS);
}

/** One worktree's changed lines, drawn along the file. */
function track(change, changes, scale) {
  const others = changes.filter((other) => other !== change && other.isConflict).flatMap(({ file }) => hunksOf(file));
  const touches = ([start, removed]) => others.some(([from, count]) => start <= from + count && from <= start + removed);
  const hunks = hunksOf(change.file);
  // The other side may be the trunk, or count its lines in another version of the file.
  const colliding = change.isConflict && (hunks.some(touches) ? hunks.filter(touches) : hunks);
  const mark = (hunk) =>
    el("i", { "--from": hunk[0] / scale, "--length": hunk[1] / scale, "data-conflict": colliding && colliding.includes(hunk) });
  return el(
    "div.track",
    name(change.file.address),
    el("div.lines", { "aria-hidden": "true" }, hunks.map(mark)),
    muted(describe(change.file)),
  );
}

function describe(file) {
  if (file.status === "deleted" || file.status === "added") return file.status;
  const ranges = (file.hunks ?? []).map(([start, removed]) => (removed > 1 ? `${start + 1}–${start + removed}` : start + 1));
  const lines = ranges.slice(0, RANGES_NAMED).join(", ") + (ranges.length > RANGES_NAMED ? ", …" : "");
  const parts = [file.renamed_from && `renamed to ${file.path}`, lines && `${/\D/.test(lines) ? "lines" : "line"} ${lines}`];
  return parts.filter(Boolean).join("; ") || "changed";
}

function worktreeRow({ id, address, branch, files, sharedAt }) {
  const item = (file) => el("li", el("code", file.renamed_from ?? file.path), " ", muted(describe(file)));
  return [
    name(address),
    branch && el("code", branch),
    disclosure(id, counted(files.length, "file"), el("ul.changes", files.slice(0, MOST_FILES).map(item)), rest(files, MOST_FILES)),
    when(sharedAt),
  ];
}
