// One entry of the log.

import { get, inVault } from "../lib/api.js";
import { attachmentLinks } from "../lib/attachments.js";
import { el, fill } from "../lib/dom.js";
import { exact, when } from "../lib/format.js";
import { badge, facts, failure, muted, name, priorityBadge, prose } from "../lib/parts.js";
import { toVault } from "../lib/route.js";
import { choicesOf } from "./question.js";
import { senderNote } from "./senders.js";
import { authorOf } from "./threads.js";

const WARNING_KINDS = new Set(["notice", "hive:unanswered"]);

export function entryArticle(vault, entry, onReply) {
  const details = el("div");
  const choices = choicesOf(entry);
  const ontoggle = ({ target }) => target.open && showDetails(details, vault, entry);
  return el(
    "article.entry",
    { "data-seq": entry.seq },
    el("span.avatar", { "aria-hidden": "true", "--hue": hueOf(entry.machine) }, entry.machine.slice(0, 2)),
    el(
      "div.said",
      el(
        "div.row",
        name(authorOf(entry)),
        senderNote(vault, entry.machine_id),
        entry.role && muted(el("bdi", entry.role)),
        entry.to && [muted("→"), name(entry.to)],
        choices && badge("question", "info"),
        labels(entry),
        el("span.muted.last", when(entry.stored_at)),
      ),
      entry.body && prose(entry.id, entry.body),
      choices?.length > 0 &&
        el(
          "p.row",
          muted("Choices:"),
          choices.map((choice) => badge(choice)),
        ),
      attachmentLinks(vault, entry.id, entry.data?.attachments),
      el(
        "div.actions",
        onReply && el("button.link", { onclick: () => onReply(entry) }, "Reply"),
        entry.kind === "run" &&
          el("a", { href: toVault(vault, "runs", { run: entry.data?.run ?? entry.id }) }, "Open the run"),
        entry.kind === "hive:task" && el("a", { href: toVault(vault, "tasks") }, "Open the tasks"),
        el("details", { ontoggle }, el("summary", "Details"), details),
      ),
    ),
  );
}

function labels({ kind, data, category, priority, privacy }) {
  const source = kind === "hive:memory" && data?.source;
  const subject = [data?.step, data?.name, source].find((text) => typeof text === "string");
  const word = kind.replace(/^hive:/, "");
  return [
    kind !== "message" &&
      badge(subject ? `${word}: ${subject.slice(0, 128)}` : word, WARNING_KINDS.has(kind) ? "warn" : "info"),
    category && badge(category),
    priorityBadge(priority),
    privacy === "private" && badge("private"),
  ];
}

function hueOf(text) {
  return [...text].reduce((hue, letter) => (hue * 31 + letter.charCodeAt(0)) % 360, 7);
}

async function showDetails(target, vault, entry) {
  const receipts = await get(inVault(vault, `entries/${entry.id}/receipts`)).catch((error) => ({ error }));
  const pairs = [
    ["Entry", el("code", entry.id)],
    ["Stored", `#${entry.seq}, ${exact(entry.stored_at)}`],
    ["Key", el("code", entry.key)],
    ["Fetched by", receipts.delivered?.join(", ")],
    ["Waiting for", receipts.awaited?.join(", ")],
    ["Read by", receipts.read?.map(authorOf).join(", ")],
    ["Metadata", entry.metadata && el("pre", JSON.stringify(entry.metadata, null, 2))],
    ["Data", entry.data !== undefined && el("pre", JSON.stringify(entry.data, null, 2))],
  ];
  fill(target, facts(pairs), receipts.error && failure(receipts.error));
}
