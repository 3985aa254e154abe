// @ts-check
// The dialog that adds a task to the queue.

import { openDialog } from "../lib/dialog.js";
import { el } from "../lib/dom.js";
import { field, select, success } from "../lib/parts.js";
import { TASK_KIND, hasEnded, titleOf } from "./list.js";

const PRIORITIES = ["low", "normal", "high", "critical"].map((word) => [word, word]);

/** The unfinished ones among `tasks` are offered as prerequisites. */
export function openAddDialog(tasks, writer, onDone) {
  const plain = { autocapitalize: "none", spellcheck: "false" };
  const text = el("textarea", { required: true, rows: 3 });
  const priority = select({}, PRIORITIES, "normal");
  const role = el("input", { ...plain, placeholder: "Any" });
  const paths = el("textarea", { ...plain, rows: 2, placeholder: "Leased to whoever takes it" });
  const options = tasks
    .filter((task) => !hasEnded(task))
    .map((task) => el("label", el("input", { type: "checkbox", value: task.id }), titleOf(task)));
  const prerequisites = el("fieldset.options", el("legend", "Only after"), options);

  async function action() {
    const data = {
      step: "add",
      role: role.value.trim() || undefined,
      paths: paths.value
        .split("\n")
        .map((path) => path.trim())
        .filter(Boolean),
      after: [...prerequisites.querySelectorAll(":checked")].map((box) => box.value),
    };
    await writer.append({ kind: TASK_KIND, body: text.value, priority: priority.value, data });
    return success("Added. ", el("q", titleOf({ text: text.value })));
  }

  openDialog(
    { title: "Add a task", verb: "Add task", action, onDone },
    field("What is to be done", text),
    el("div.pair", field("Priority", priority), field("Role", role)),
    field("Paths, one on each line", paths),
    options.length > 0 && prerequisites,
  );
}
