// The vault's shared notes, blockers first.

import { get, inVault } from "../lib/api.js";
import { openDialog, outcomeOf } from "../lib/dialog.js";
import { el } from "../lib/dom.js";
import { counted, when } from "../lib/format.js";
import { keepDrawn } from "../lib/live.js";
import { badge, card, disclosure, empty, field, itemButton, muted, name, prose, select, success } from "../lib/parts.js";

const TONES = { blocker: "bad", decision: "info", discovery: "plain", progress: "good" };
const ORDER = Object.keys(TONES);

export function notesView({ root, vault, writer, signal }) {
  const { outcome, onDone } = outcomeOf(() => refresh());
  const list = el("div");

  /** The edit names the version that the viewer saw. If there is a newer one, the relay keeps it as a conflict. */
  async function save(note, body, change) {
    const resolves = note.conflicts.map((edit) => edit.id);
    const base = { base_version: note.version, base_id: note.id, resolves };
    const data = { name: note.name, type: note.type, ...base, ...change };
    const { id, seq } = await writer.append({ kind: "note", body, data });
    // The edit is stored, so a failure to read it back must not invite a second one.
    const notes = await notesAfter(vault, seq - 1, signal).catch(() => []);
    return notes.some(({ conflicts }) => conflicts.some((edit) => edit.id === id))
      ? el("p.caution", `Somebody changed ${note.name} first. Yours is kept beside it as a conflicting edit.`)
      : success(`${change.remove ? "Removed" : "Saved"} ${note.name}.`);
  }

  async function draw() {
    const notes = (await notesAfter(vault, 0, signal)).filter((note) => !note.removed || note.conflicts.length);
    notes.sort((a, b) => ORDER.indexOf(a.type) - ORDER.indexOf(b.type) || a.name.localeCompare(b.name));
    const item = (note) => noteItem(note, writer && buttons(note, save, onDone));
    return card(
      { title: "Notes" },
      notes.length
        ? el("ul.items", notes.map(item))
        : empty(
            "No notes yet",
            "A note keeps a decision or a blocker where every worker finds it:",
            'hive note set plan "Refunds ship first"',
          ),
    );
  }

  root.append(outcome, list);
  const refresh = keepDrawn(list, signal, draw, 10_000);
}

async function notesAfter(vault, seq, signal) {
  // A note that changes between two pages is on both.
  const byName = new Map();
  for (let after = seq; ; ) {
    const { notes, next } = await get(inVault(vault, "notes"), { after }, signal);
    if (!notes.length) return [...byName.values()];
    for (const note of notes) byName.set(note.name, note);
    after = next;
  }
}

function buttons(note, save, onDone) {
  const discarded = note.conflicts.length > 0 && [
    el("p.muted", `This also discards ${counted(note.conflicts.length, "conflicting edit")}:`),
    conflictingEdits(note),
  ];
  function edit() {
    const body = el("textarea", { required: true, rows: 8 });
    body.value = note.body;
    const types = ORDER.map((word) => [word, word]);
    const type = select({}, types, note.type);
    const action = () => save(note, body.value, { type: type.value });
    const dialog = { title: `Edit ${note.name}`, verb: "Save", action, onDone };
    openDialog(dialog, field("Text", body), field("Type", type), discarded);
  }
  function remove() {
    const action = () => save(note, "", { remove: true });
    const dialog = { title: `Remove ${note.name}?`, verb: "Remove note", isDestructive: true, action, onDone };
    openDialog(dialog, el("p.muted", "Workers will no longer find it."), discarded);
  }
  const button = (label, onclick) => itemButton(label, { subject: note.name, onclick });
  return el("div.row", button("Edit", edit), button("Remove", remove));
}

function conflictingEdits(note) {
  return note.conflicts.map((edit) => el("blockquote", byline(edit), text(edit)));
}

function noteItem(note, actions) {
  const conflicts = conflictingEdits(note);
  return el(
    "li",
    el(
      "div.row",
      el("h3", note.name),
      badge(note.type, TONES[note.type]),
      muted(`version ${note.version}`),
      byline(note),
    ),
    text(note),
    conflicts.length > 0 &&
      disclosure(`${note.name} conflicts`, badge(counted(conflicts.length, "conflicting edit"), "warn"), conflicts),
    actions,
  );
}

function byline(revision) {
  return el("span.muted.last", name(revision.author), " · ", when(revision.written_at));
}

function text(revision) {
  return revision.removed ? el("p.muted", "Removed.") : prose(revision.id, revision.body);
}
