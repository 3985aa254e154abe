// @ts-check
// The task queue, a page at a time.

import { get, inVault } from "../lib/api.js";
import { outcomeOf } from "../lib/dialog.js";
import { el } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { keepDrawn } from "../lib/live.js";
import { card, empty } from "../lib/parts.js";
import { changed, current } from "../lib/route.js";
import { openAddDialog } from "./add.js";
import { taskList } from "./list.js";

const TASKS_PER_PAGE = 50;

export function tasksView({ root, vault, writer, signal }) {
  const { query } = current();
  const stalled = query.get("stalled") === "true";
  const offset = Math.max(0, parseInt(query.get("offset"), 10) || 0);
  const { outcome, onDone } = outcomeOf(() => refresh());
  const queue = el("div.stack");
  let shown = [];

  async function draw() {
    const { tasks, total } = await get(inVault(vault, "tasks"), { stalled, offset, limit: TASKS_PER_PAGE }, signal);
    shown = tasks;
    const end = offset + tasks.length;
    const aside = tasks.length > 0 && `${number(offset + 1)}–${number(end)} of ${number(total)}`;
    const page = (label, start) => el("a.button", { href: changed({ offset: start }), "data-key": label }, label);
    return [
      card({ title: "Tasks", aside }, tasks.length ? taskList(tasks, { vault, writer, onDone }) : nothing(stalled)),
      el(
        "div.row",
        offset > 0 && page("Previous", Math.max(0, offset - TASKS_PER_PAGE)),
        end < total && page("Next", end),
      ),
    ];
  }

  const filter = (label, value) =>
    el("a", { href: changed({ stalled: value, offset: 0 }), "aria-current": value === stalled && "true" }, label);
  const toolbar = el(
    "div.toolbar",
    el("div.segments", filter("All", false), filter("Stalled", true)),
    writer && el("button.primary", { onclick: () => openAddDialog(shown, writer, onDone) }, "Add a task"),
  );
  root.append(toolbar, outcome, queue);
  const refresh = keepDrawn(queue, signal, draw);
}

function nothing(isStalledOnly) {
  return isStalledOnly
    ? empty("No task is stalled", "A task stalls when it comes back from its worker, or a prerequisite is cancelled.")
    : empty("No tasks here", "Each task goes to one worker, which asks for it like this:", "hive task next");
}
