// For admins: invites and machines.

import { call, get } from "../lib/api.js";
import { openDialog, outcomeOf } from "../lib/dialog.js";
import { el, fill } from "../lib/dom.js";
import { when } from "../lib/format.js";
import { keepDrawn } from "../lib/live.js";
import { attempt, badge, card, empty, field, name, select, success, table } from "../lib/parts.js";
import { toVault } from "../lib/route.js";

const LIFETIMES = [
  ["3600", "1 hour"],
  ["86400", "24 hours"],
  ["604800", "7 days"],
];

export function accessView({ root, signal }) {
  const lists = el("div.stack");
  const vaultNames = el("datalist", { id: "vault-names" });
  const { outcome, onDone } = outcomeOf(() => refresh());
  const read = (path) => get(path, {}, signal);

  function revoker(path, what, consequence) {
    const action = () => call("DELETE", path).then(() => success(`Revoked ${what}.`));
    const dialog = { title: `Revoke ${what}?`, verb: "Revoke", isDestructive: true, action, onDone };
    const revoke = () => openDialog(dialog, el("p.muted", consequence));
    return el("button", { onclick: revoke, "data-key": path, "aria-label": `Revoke ${what}` }, "Revoke");
  }

  function offboarder({ name: machine, person }) {
    const path = `v1/admin/people/${encodeURIComponent(person)}`;
    const action = () => call("DELETE", path).then(() => success(`Offboarded ${person}.`));
    const dialog = { title: `Offboard ${person}?`, verb: "Offboard", isDestructive: true, action, onDone };
    const consequence = "All their machines, invites, tokens and sessions end, and their tasks return to the queue.";
    const offboard = () => openDialog(dialog, el("p.muted", consequence));
    const attributes = { onclick: offboard, "data-key": `offboard ${machine}`, "aria-label": `Offboard ${person}` };
    return el("button", attributes, "Offboard");
  }

  const machineRow = (machine) => [
    el(
      "div.row",
      name(`@${machine.name}`),
      machine.person && el("bdi", machine.person),
      machine.ephemeral_seconds && badge("ephemeral"),
    ),
    el(
      "div.row",
      machine.vaults.map((vault) => el("a", { href: toVault(vault, "workers") }, vault)),
    ),
    when(machine.enrolled_at),
    when(machine.last_seen_at),
    el(
      "div.row",
      revoker(
        `v1/admin/machines/${machine.name}`,
        machine.name,
        "It loses every vault at once, and needs a new invite to return. Its entries stay in the log.",
      ),
      machine.person && offboarder(machine),
    ),
  ];
  const inviteRow = (invite) => [
    el("div.row", invite.vault, invite.person && el("bdi", `for ${invite.person}`)),
    invite.uses_left,
    when(invite.expires_at),
    revoker(
      `v1/admin/invites/${invite.id}`,
      `the invite to ${invite.vault}`,
      "Machines that have already used it stay.",
    ),
  ];

  const refresh = keepDrawn(lists, signal, async () => {
    const [{ machines }, { invites }, { vaults }] = await Promise.all(
      ["v1/admin/machines", "v1/admin/invites", "v1/vaults"].map(read),
    );
    fill(
      vaultNames,
      vaults.map((vault) => el("option", { value: vault.name })),
    );
    return [
      card(
        { title: "Machines" },
        machines.length
          ? table(["Machine", "Vaults", "Enrolled", "Last heard", "Actions"], machines.map(machineRow))
          : empty("No machine has enrolled", "Create an invite above, and paste its command in a checkout."),
      ),
      invites.length > 0 &&
        card({ title: "Open invites" }, table(["Vault", "Uses left", "Expires", "Actions"], invites.map(inviteRow))),
    ];
  });
  root.append(inviteCard(refresh), vaultNames, outcome, lists);
}

function inviteCard(onCreated) {
  const vault = el("input", {
    required: true,
    list: "vault-names",
    placeholder: "New or existing",
    autocapitalize: "none",
  });
  const person = el("input", { placeholder: "Optional" });
  const uses = el("input", { type: "number", required: true, min: 1, max: 10_000, value: 1 });
  const lifetime = select({}, LIFETIMES, "86400");
  const [button, outcome] = [el("button.primary", "Create invite"), el("div", { role: "status" })];
  async function create() {
    const body = { vault: vault.value.trim(), uses: Number(uses.value), expires_seconds: Number(lifetime.value) };
    const invite = await call("POST", "v1/admin/invites", { body: { ...body, person: person.value.trim() || null } });
    onCreated();
    return issued(invite);
  }
  function onsubmit(event) {
    event.preventDefault();
    attempt(button, outcome, create);
  }
  return card(
    { title: "Invite a machine" },
    el(
      "form.fields",
      { onsubmit },
      field("Vault", vault),
      field("Person", person),
      field("Machines", uses),
      field("Expires in", lifetime),
      button,
    ),
    outcome,
  );
}

function issued(invite) {
  const command = el("code", invite.command);
  async function copy({ currentTarget: button }) {
    getSelection().selectAllChildren(command);
    // Browsers offer the clipboard only over https and on localhost.
    const copied = await navigator.clipboard?.writeText(invite.command).then(
      () => true,
      () => false,
    );
    button.textContent = copied ? "Copied" : "Selected";
  }
  return el(
    "div.issued",
    el(
      "p",
      invite.needs_key
        ? "The vault is encrypted. Run this on one of its machines, which prints the line for the new one. "
        : "Paste this in a checkout on the new machine. ",
      "It is shown only now, and expires ",
      when(invite.expires_at),
      ".",
    ),
    el("div.command", command, el("button", { onclick: copy }, "Copy")),
  );
}
