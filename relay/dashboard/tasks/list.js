// @ts-check
// Tasks, each with the buttons that release and cancel it.

import { attachmentLinks } from "../lib/attachments.js";
import { openDialog } from "../lib/dialog.js";
import { el } from "../lib/dom.js";
import { when } from "../lib/format.js";
import { badge, itemButton, muted, name, priorityBadge, prose, success } from "../lib/parts.js";

export const TASK_KIND = "hive:task";

const TITLE_CHARACTERS = 80;
const TONES = { open: "info", taken: "good", declined: "warn", expired: "bad" };
const ENDED = new Set(["done", "cancelled", "declined", "expired"]);

export function hasEnded(task) {
  return ENDED.has(task.state);
}

/** The start of its first line. */
export function titleOf(task) {
  const letters = [...task.text.trim().split("\n")[0]];
  return letters.slice(0, TITLE_CHARACTERS).join("") + (letters.length > TITLE_CHARACTERS ? "…" : "");
}

export function stateBadge(state) {
  return badge(state.replace("_", " "), TONES[state]);
}

/** Without a `writer` there are no buttons. */
export function taskList(tasks, { vault, writer, onDone }) {
  const titles = new Map(tasks.map((task) => [task.id, titleOf(task)]));
  const item = (task) =>
    el(
      "li.task",
      // The attempt is part of the drawing, so that a button is never kept for an earlier one.
      { "data-id": task.id, "data-attempt": task.attempt },
      heading(task),
      prose(task.id, task.text),
      task.is_stalled && el("p.muted", stallReason(task)),
      terms(task, titles),
      attachmentLinks(vault, task.id, task.attachments),
      writer && buttons(task, writer, onDone),
    );
  return el("ul.items", tasks.map(item));
}

function heading(task) {
  return el(
    "div.row",
    stateBadge(task.state),
    task.worker && name(task.worker),
    task.is_stalled && badge("stalled", "bad"),
    priorityBadge(task.priority),
    el("span.muted.last", "from ", name(task.from), ", ", when(task.added_at)),
  );
}

function stallReason({ state }) {
  return state === "blocked"
    ? "A prerequisite ended without being done, so this cannot start. If it is still wanted, add it again."
    : "It came back from its worker, and nobody has taken it since.";
}

function terms(task, titles) {
  function prerequisite(id) {
    const label = task.waiting_for.includes(id) ? "waits for " : "after ";
    return muted(label, titles.has(id) ? el("q", titles.get(id)) : el("code", id));
  }
  return el(
    "div.row.terms",
    task.handoff && muted("handoff to ", name(task.handoff.to)),
    task.role && muted("role ", el("code", task.role)),
    task.paths.map((path) => muted("path ", el("code", path))),
    task.after.map(prerequisite),
  );
}

function buttons(task, writer, onDone) {
  function button(label, consequence, body, data) {
    async function action() {
      await writer.append({ kind: TASK_KIND, reply_to: task.id, body, data });
      return success(body, " ", el("q", titleOf(task)));
    }
    const dialog = { title: `${label} this task?`, verb: `${label} task`, isDestructive: true, action, onDone };
    const onclick = () => openDialog(dialog, el("blockquote", titleOf(task)), el("p.muted", consequence));
    return itemButton(label, { key: task.id, subject: titleOf(task), onclick });
  }
  const release = () =>
    button("Release", `${task.worker} loses it and its leases, and is told. Another worker can take it.`, "Released.", {
      step: "reclaim",
      task: task.id,
      attempt: task.attempt,
    });
  const cancel = () =>
    button("Cancel", "A worker that has it is told to stop, and tasks that wait for it stall.", "Cancelled.", {
      step: "cancel",
      task: task.id,
    });
  // One that is handed off is acted on through its handoff, which is a task too.
  const isCancellable = !hasEnded(task) && task.state !== "handed_off";
  return el("div.row", task.state === "taken" && release(), isCancellable && cancel());
}
