// The form that sends a message.

import { el, fill } from "../lib/dom.js";
import { attempt, card, field, muted, success } from "../lib/parts.js";
import { WORKER } from "../lib/writer.js";
import { authorOf } from "./threads.js";

export function composer(writer, session, firstRecipient) {
  const plain = { autocapitalize: "none", spellcheck: "false" };
  const worker = el("input", { ...plain, required: true, value: localStorage.getItem("hive.worker") ?? WORKER });
  const to = el("input", { ...plain, list: "recipients", placeholder: "Everyone in the vault", value: firstRecipient });
  const text = el("textarea", { required: true, rows: 4, onkeydown: sendOnControlEnter });
  const [recipients, context] = [el("datalist", { id: "recipients" }), el("div")];
  const [button, outcome] = [el("button.primary", "Send"), el("div", { role: "status" })];
  let answered;

  function sendOnControlEnter(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  }

  function answer(entry) {
    answered = entry;
    const cancel = el("button.link", { type: "button", onclick: () => answer(undefined) }, "Cancel reply");
    const privately = entry?.privacy === "private" ? " privately" : "";
    fill(context, entry && el("p.row.replying", muted(`Replying${privately} to #${entry.seq}`), cancel));
  }

  async function send() {
    const message = { body: text.value, to: to.value.trim() || undefined, reply_to: answered?.id };
    if (session.machine) localStorage.setItem("hive.worker", worker.value.trim());
    const sender = session.machine && { worker: worker.value.trim(), privacy: answered?.privacy };
    const { seq } = await writer.append({ ...message, ...sender });
    if (text.value === message.body) text.value = "";
    answer(undefined);
    return success(`Sent as #${seq}.`);
  }

  function onsubmit(event) {
    event.preventDefault();
    attempt(button, outcome, send);
  }

  const form = el(
    "form.stack.tight",
    { onsubmit },
    context,
    field("To", to),
    recipients,
    field("Message", text),
    session.machine
      ? field(`From @${session.machine}/`, worker)
      : el("p.muted", "Sent as @hive/admin. Answers show in this log."),
    button,
    outcome,
  );

  return {
    element: card({ title: "Send a message" }, form),
    focus: () => text.focus(),
    replyTo(entry) {
      answer(entry);
      const own = entry.machine === "hive" || authorOf(entry) === `@${session.machine}/${worker.value.trim()}`;
      to.value = own ? (entry.to ?? "") : authorOf(entry);
      text.focus();
    },
    suggest({ machines, workers }) {
      const live = workers.filter((present) => present.live);
      const addresses = new Set([
        ...live.map(authorOf),
        ...live.filter(({ role }) => role).map(({ role }) => `@*/${role}`),
        ...machines.map(({ machine }) => `@${machine}`),
      ]);
      fill(
        recipients,
        [...addresses].map((value) => el("option", { value })),
      );
    },
  };
}
