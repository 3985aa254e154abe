// The vault's machines, how far behind each is, and what each worker is doing.

import { get, inVault } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { MINUTE, counted, now, when } from "../lib/format.js";
import { keepDrawn } from "../lib/live.js";
import { badge, card, disclosure, empty, muted, name, noMachines, table } from "../lib/parts.js";
import { toVault } from "../lib/route.js";
import { changeList } from "../radar/overlaps.js";
import { currentWorktrees } from "../radar/worktrees.js";
import { hasEnded, titleOf } from "../tasks/list.js";

const STATE_TONES = { working: "good", waiting: "warn", idle: "plain" };
const FILES_IN_SIGHT = 3;

/** A running connector is heard from at least once a minute. */
export function isSilent(member) {
  return now() - Date.parse(member.last_seen_at) > 2 * MINUTE;
}

export function workersView({ root, vault, writer, signal }) {
  const read = (rest) => get(inVault(vault, rest), {}, signal);
  keepDrawn(root, signal, async () => {
    // The tasks that have a worker are the first on the first page.
    const [{ machines, workers }, { tasks }, worktrees] = await Promise.all([
      read("workers"),
      read("tasks"),
      currentWorktrees(vault, signal),
    ]);
    const live = workers.filter((worker) => worker.live);
    const work = { tasks: tasks.filter((task) => !hasEnded(task)), files: worktrees.flatMap(({ files }) => files) };
    const rows = [...live, ...workers.filter((worker) => !worker.live)].map((worker) =>
      workerRow(worker, work, { vault, writer }),
    );
    return [
      card(
        { title: "Workers", aside: countByState(live) },
        rows.length
          ? table(["Worker", "State", "Doing", "Files", "Last active", "Actions"], rows)
          : empty(
              "Nobody is working here",
              "An agent appears once it uses Hive in a linked checkout. To connect one:",
              "hive setup claude-code",
            ),
      ),
      card(
        { title: "Machines" },
        machines.length
          ? table(
              ["Machine", "State", "Lag", "Workers", "Last heard"],
              machines.map((member) => machineRow(member, live)),
            )
          : noMachines(vault),
      ),
    ];
  });
}

/** A live worker is only `present` if its machine cannot tell more. */
function stateOf(worker) {
  return worker.live ? (worker.state ?? "present") : "gone";
}

function countByState(live) {
  return [...Object.keys(STATE_TONES), "present"]
    .map((state) => [live.filter((worker) => stateOf(worker) === state).length, state])
    .filter(([count]) => count)
    .map((pair) => pair.join(" "))
    .join(", ");
}

function machineRow(member, live) {
  return [
    el("div.row", name(`@${member.machine}`), member.person && el("bdi", member.person)),
    isSilent(member) ? badge("Silent", "warn") : badge("Connected", "good"),
    member.lag ? `${counted(member.lag, "entry", "entries")} behind` : muted("Up to date"),
    live.filter((worker) => worker.machine === member.machine).length,
    when(member.last_seen_at),
  ];
}

function workerRow(worker, { tasks, files }, { vault, writer }) {
  const address = `@${worker.machine}/${worker.worker}`;
  const link = (label, tab, query) =>
    el(
      "a",
      { href: toVault(vault, tab, query), "data-key": `${label} ${address}`, "aria-label": `${label}: ${address}` },
      label,
    );
  const taskLine = (task) =>
    el("p", muted("Task: "), el("a", { href: toVault(vault, "tasks"), "data-key": task.id }, titleOf(task)));
  const changed = files.filter((file) => file.address === address);
  return [
    el("div.row", name(address), worker.role && badge(worker.role), worker.person && el("bdi", worker.person)),
    badge(stateOf(worker), STATE_TONES[stateOf(worker)]),
    [
      worker.status && el("p", worker.status),
      tasks.filter((task) => task.worker === address).map(taskLine),
      worker.branch && el("p", muted("Branch: "), el("code", worker.branch)),
    ],
    changed.length > FILES_IN_SIGHT
      ? disclosure(`${address} files`, counted(changed.length, "file"), changeList(changed))
      : changed.length > 0 && changeList(changed),
    when(worker.last_seen_at),
    el(
      "div.row",
      writer && link("Message", "log", { to: address }),
      link("Friction", "friction", { machine: worker.machine, worker: worker.worker }),
    ),
  ];
}
