// @ts-check
// Questions and other entries for people, each with the means to answer it.

import { attachmentLinks } from "../lib/attachments.js";
import { arrange, el, fill } from "../lib/dom.js";
import { when } from "../lib/format.js";
import { attempt, badge, card, name, priorityBadge, prose, success } from "../lib/parts.js";
import { toVault } from "../lib/route.js";
import { choicesOf } from "../log/question.js";
import { senderNote } from "../log/senders.js";
import { authorOf } from "../log/threads.js";

// Entries to it show in the log, and reach no agent.
const ADMIN = "@hive/admin";

/**
 * Elements are kept between drawings, so a half-written answer survives. One that the viewer has acted on stays in its
 * place, so the next question does not slide under their finger.
 */
export function questionList(vault, writer, onSettled) {
  const list = el("ul.items");
  const element = card({ title: "Questions and messages" }, list);
  const items = new Map();
  element.hidden = true;

  function draw(entries) {
    const waiting = new Set(entries.map(({ id }) => id));
    for (const [id, item] of items) if (!waiting.has(id) && !item.isActedOn) items.delete(id);
    for (const entry of entries) if (!items.has(entry.id)) items.set(entry.id, newItem(entry));
    arrange(
      list,
      [...items.values()].map((item) => item.element),
    );
    element.hidden = !items.size;
  }

  function newItem(entry) {
    const item = { isActedOn: false };
    const controls = writer
      ? answerForm(entry, writer, { onAttempt: () => (item.isActedOn = true), onSettled })
      : choicesOf(entry) && choiceButtons(entry, () => ({ disabled: true }));
    item.element = el("li.question", { "data-id": entry.id, tabindex: -1 }, description(vault, entry), controls);
    return item;
  }

  return { element, draw };
}

function description(vault, entry) {
  const href = toVault(vault, "log", { q: entry.id });
  return [
    el(
      "div.row",
      name(authorOf(entry)),
      senderNote(vault, entry.machine_id),
      priorityBadge(entry.priority),
      entry.privacy === "private" && badge("private"),
      el("a.last", { href, title: "Show it in the log" }, when(entry.stored_at)),
    ),
    prose(entry.id, entry.body),
    attachmentLinks(vault, entry.id, entry.data?.attachments),
  ];
}

function choiceButtons(entry, attributesOf) {
  const button = (choice) => el("button", { type: "button", dir: "auto", ...attributesOf(choice) }, choice);
  return el("div.row.choices", { role: "group", "aria-label": "Choices" }, choicesOf(entry).map(button));
}

function answerForm(entry, writer, { onAttempt, onSettled }) {
  const choices = choicesOf(entry);
  const label = choices ? "Answer" : "Reply";
  const placeholder = choices?.length ? "Or write another answer" : `Write ${choices ? "an answer" : "a reply"}`;
  const text = el("input", { required: true, pattern: ".*\\S.*", "aria-label": label, placeholder, dir: "auto" });
  const send = el("button", "Send");
  const dismissButton = el("button", { type: "button", onclick: onClick(dismiss) }, "Dismiss");
  dismissButton.hidden = Boolean(choices);
  const outcome = el("div", { role: "status" });

  // The key follows from the entry, so no click, retry or second tab can answer it twice.
  const reply = (fields) => writer.append({ key: `answer:${entry.id}`, reply_to: entry.id, ...fields });

  async function answer(body) {
    // The relay's own workers have no inbox.
    const to = entry.machine === "hive" ? ADMIN : authorOf(entry);
    await reply({ body, to, privacy: entry.privacy === "private" ? "private" : undefined });
    return success(choices ? "You answered: " : "You replied: ", el("bdi", body));
  }

  async function dismiss() {
    await (!choices && writer.markRead ? writer.markRead(entry.id) : reply({ body: "Dismissed.", to: ADMIN }));
    return success("Dismissed.");
  }

  function explain(error) {
    if (error.code === "key_conflict") return el("p.caution", "You had already answered, and that answer stands.");
    // The asker's machine has left, so no answer can reach it.
    if (error.code === "unknown_machine") dismissButton.hidden = false;
    throw error;
  }

  function settle(action) {
    onAttempt();
    // All of the form's buttons wait for one attempt.
    attempt(form, outcome, async () => {
      const result = await action().catch(explain);
      form.parentElement?.focus({ preventScroll: true });
      fill(form);
      onSettled();
      return result;
    });
  }

  /** The second half of a double click may land on a button that has just moved there. */
  function onClick(action) {
    return (event) => event.detail < 2 && settle(action);
  }

  function onsubmit(event) {
    event.preventDefault();
    settle(() => answer(text.value));
  }

  const form = el(
    "form.answer",
    { onsubmit },
    choices?.length > 0 && choiceButtons(entry, (choice) => ({ onclick: onClick(() => answer(choice)) })),
    el("div.row", text, send, dismissButton),
  );
  return [form, outcome];
}
