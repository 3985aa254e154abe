// @ts-check
// Files that several worktrees are changing, with their lines side by side.

import { el } from "../lib/dom.js";
import { andMore, badge, muted, name } from "../lib/parts.js";

const MOST_FILES = 50;
const MOST_CHANGES = 12;
const MOST_HUNKS = 100;
const RANGES_NAMED = 3;
// So that a change to the first lines of a file does not fill its track.
const SHORTEST_SCALE = 40;

export function overlapList(overlaps) {
  return [el("ul.items", overlaps.slice(0, MOST_FILES).map(overlapItem)), andMore(overlaps, MOST_FILES)];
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
    andMore(changes, MOST_CHANGES),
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
  const suspects = hunks.some(touches) ? hunks.filter(touches) : hunks;
  const colliding = change.isConflict ? suspects : [];
  const mark = (hunk) =>
    el("i", { "--from": hunk[0] / scale, "--length": hunk[1] / scale, "data-conflict": colliding.includes(hunk) });
  return el(
    "div.track",
    name(change.file.address),
    el("div.lines", { "aria-hidden": "true" }, hunks.map(mark)),
    muted(describeChange(change.file)),
  );
}

function describeChange(file) {
  if (file.status === "deleted" || file.status === "added") return file.status;
  const ranges = (file.hunks ?? []).map(([start, removed]) => (removed > 1 ? `${start + 1}–${start + removed}` : start + 1));
  const lines = ranges.slice(0, RANGES_NAMED).join(", ") + (ranges.length > RANGES_NAMED ? ", …" : "");
  const parts = [file.renamed_from && `renamed to ${file.path}`, lines && `${/\D/.test(lines) ? "lines" : "line"} ${lines}`];
  return parts.filter(Boolean).join("; ") || "changed";
}

/** A worktree's or a worker's changed files, each with its lines. */
export function changeList(files) {
  const item = (file) => el("li", el("code", file.renamed_from ?? file.path), " ", muted(describeChange(file)));
  return [el("ul.changes", files.slice(0, MOST_FILES).map(item)), andMore(files, MOST_FILES)];
}
