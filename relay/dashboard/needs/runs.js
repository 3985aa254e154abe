// @ts-check
// Runs that will not go on by themselves.

import { el } from "../lib/dom.js";
import { when } from "../lib/format.js";
import { badge, muted, name } from "../lib/parts.js";
import { toVault } from "../lib/route.js";
import { isSilent } from "../views/workers.js";

/** The runs with a turn that only a person can take, or that nobody is there to take. Each keeps only such `turns`. */
export function stalledRuns(runs, { machines, workers }) {
  function hasWorker(address) {
    const [machine, named] = address.slice(1).split("/");
    const isNamed = ({ worker, role }) => !named || named === worker || named.toLowerCase() === role;
    return workers.some((worker) => worker.live && [worker.machine, "*"].includes(machine) && isNamed(worker));
  }
  const isConnected = (address) => machines.some((member) => `@${member.machine}` === address && !isSilent(member));

  function isStalled({ duty, to, candidate }, _, turns) {
    if (duty === "apply") return true;
    if (duty !== "check") return !hasWorker(to);
    // Any one verifier will do, and its connector may check with no worker.
    return !turns.some((turn) => turn.duty === "check" && turn.candidate === candidate && isConnected(turn.to));
  }
  return runs.map((run) => ({ ...run, turns: run.turns.filter(isStalled) })).filter(({ turns }) => turns.length);
}

export function runItem(vault, run) {
  const turns = new Map(run.turns.map((turn) => [`${turn.duty} ${turn.to}`, turn]));
  const reason = ({ duty, to, candidate }) =>
    duty === "apply"
      ? el("p", name(candidate), " won. Apply it in a checkout: ", el("code", `hive run apply ${run.id}`))
      : el("p", "It is the turn of ", name(to), ` to ${duty}, and nobody is there.`);
  return el(
    "li",
    el(
      "div.row",
      el("a", { href: toVault(vault, "runs", { run: run.id }), "data-key": run.id }, run.title),
      badge(run.phase),
      run.deadline && el("span.last", muted("phase ends ", when(run.deadline))),
    ),
    [...turns.values()].map(reason),
  );
}
