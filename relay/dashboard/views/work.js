// Who holds what, and what is being passed on.

import { get, inVault } from "../lib/api.js";
import { openDialog, outcomeOf } from "../lib/dialog.js";
import { el } from "../lib/dom.js";
import { when } from "../lib/format.js";
import { keepDrawn } from "../lib/live.js";
import { badge, card, empty, itemButton, muted, name, prose, success, table } from "../lib/parts.js";
import { stateBadge } from "../tasks/list.js";

export function workView({ root, vault, writer, signal }) {
  const read = (rest) => get(inVault(vault, rest), {}, signal);
  const { outcome, onDone } = outcomeOf(() => refresh());
  const lists = el("div.stack");
  const headings = ["Resource", "Holder", "Role", "Ends", ...(writer ? ["Actions"] : [])];
  const row = (lease) => [...leaseRow(lease), ...(writer ? [releaseButton(lease, writer, onDone)] : [])];
  root.append(outcome, lists);
  const refresh = keepDrawn(lists, signal, async () => {
    const [{ leases }, { handoffs }] = await Promise.all([read("leases"), read("handoffs")]);
    return [
      card(
        { title: "Leases" },
        leases.length
          ? table(headings, leases.map(row))
          : empty(
              "Nothing is leased",
              "A lease keeps other workers off a path while one edits it:",
              "hive lease acquire src/billing",
            ),
      ),
      card(
        { title: "Handoffs" },
        handoffs.length
          ? el("ul.items", handoffs.map(handoffItem))
          : empty(
              "No handoffs",
              "A handoff passes work, and its leases, to exactly one other worker:",
              "hive handoff offer --help",
            ),
      ),
    ];
  });
}

function leaseRow(lease) {
  return [
    el("code", lease.resource),
    name(`@${lease.machine}/${lease.worker}`),
    lease.role && badge(lease.role),
    when(lease.expires_at),
  ];
}

function releaseButton({ resource, machine, worker }, writer, onDone) {
  const action = () => writer.forceRelease(resource).then(() => success("Released ", el("code", resource), "."));
  const onclick = () =>
    openDialog(
      { title: "Release this lease?", verb: "Release lease", isDestructive: true, action, onDone },
      el("p", el("code", resource), " is held by ", name(`@${machine}/${worker}`), "."),
      el("p.muted", "Every lease that overlaps it ends. Each holder is told, but may be in the middle of an edit."),
    );
  return itemButton("Release", { subject: resource, onclick });
}

function handoffItem(handoff) {
  const terms = [
    ["branch", handoff.branch],
    ["commit", handoff.commit],
    ...handoff.leases.map((path) => ["lease", path]),
  ];
  return el(
    "li",
    el(
      "div.row",
      stateBadge(handoff.task_state),
      name(handoff.from),
      muted("to"),
      name(handoff.to),
      handoff.answered_by && [muted("answered by"), name(handoff.answered_by)],
      el(
        "span.muted.last",
        handoff.task_state === "open" ? ["expires ", when(handoff.deadline)] : ["offered ", when(handoff.offered_at)],
      ),
    ),
    prose(handoff.id, handoff.summary),
    el(
      "div.row",
      terms.map(([label, value]) => value && muted(`${label} `, el("code", value))),
    ),
  );
}
