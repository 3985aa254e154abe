// @ts-check
// What waits for the viewer: questions, stalled tasks and runs, and predicted conflicts.

import { outcomeOf } from "../lib/dialog.js";
import { el, fill } from "../lib/dom.js";
import { poll, showFailure } from "../lib/live.js";
import { card, empty } from "../lib/parts.js";
import { toVault } from "../lib/route.js";
import { overlapList } from "../radar/overlaps.js";
import { taskList } from "../tasks/list.js";
import { showCount } from "./count.js";
import { gatherNeeds } from "./gather.js";
import { questionList } from "./questions.js";
import { runItem } from "./runs.js";

export function needsView({ root, vault, writer, signal }) {
  const questions = questionList(vault, writer, () => refresh());
  const { outcome, onDone } = outcomeOf(() => refresh());
  const others = el("div.stack");
  const link = (label, tab, query) => el("a", { href: toVault(vault, tab, query), "data-key": label }, label);

  function show({ entries, tasks, taskCount, runs, conflicts, count }) {
    showCount(count);
    questions.draw(entries);
    const moreTasks = taskCount > tasks.length && link(`All ${taskCount}`, "tasks", { stalled: true });
    fill(
      others,
      !count && el("div.card", nothing()),
      tasks.length > 0 &&
        card({ title: "Stalled tasks", aside: moreTasks }, taskList(tasks, { vault, writer, onDone })),
      runs.length > 0 &&
        card(
          { title: "Stalled runs" },
          el(
            "ul.items",
            runs.map((run) => runItem(vault, run)),
          ),
        ),
      conflicts.length > 0 &&
        card({ title: "Predicted conflicts", aside: link("Open the radar", "radar") }, overlapList(conflicts)),
    );
  }

  root.append(questions.element, outcome, others);
  const refresh = poll(signal, 2_000, {
    load: () => gatherNeeds(vault, signal),
    show,
    fail: (error) => showFailure(others, error),
  });
}

function nothing() {
  return empty(
    "Nothing needs you",
    "Questions for people, stalled tasks and runs, and predicted conflicts appear here. An agent asks like this:",
    "hive ask '@*/human' 'Ship it?' --choices yes,no",
  );
}
