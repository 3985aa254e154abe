// One entry of the log.

import { get, inVault } from "../lib/api.js";
import { el, fill } from "../lib/dom.js";
import { exact, when } from "../lib/format.js";
import { badge, failure, muted, name, prose } from "../lib/parts.js";
import { authorOf } from "./threads.js";

const PRIORITY_TONES = { high: "warn", critical: "bad" };

export function entryArticle(vault, entry, onReply) {
  const facts = el("div");
  const ontoggle = ({ target }) => target.open && showFacts(facts, vault, entry);
  return el(
    "article.entry",
    { "data-seq": entry.seq },
    el("span.avatar", { "aria-hidden": "true", "--hue": hueOf(entry.machine) }, entry.machine.slice(0, 2)),
    el(
      "div.said",
      el(
        "div.row",
        name(authorOf(entry)),
        entry.role && muted(el("bdi", entry.role)),
        entry.to && [muted("→"), name(entry.to)],
        labels(entry),
        el("span.muted.last", when(entry.stored_at)),
      ),
      entry.body && prose(entry.id, entry.body),
      el(
        "div.actions",
        onReply && el("button.link", { onclick: () => onReply(entry) }, "Reply"),
        el("details", { ontoggle }, el("summary", "Details"), facts),
      ),
    ),
  );
}

function labels({ kind, data, category, priority, privacy }) {
  const subject = [data?.step, data?.name].find((text) => typeof text === "string");
  return [
    kind !== "message" && badge(subject ? `${kind}: ${subject.slice(0, 128)}` : kind, kind === "notice" ? "warn" : "info"),
    category && badge(category),
    priority in PRIORITY_TONES && badge(priority, PRIORITY_TONES[priority]),
    privacy === "private" && badge("private"),
  ];
}

function hueOf(text) {
  return [...text].reduce((hue, letter) => (hue * 31 + letter.charCodeAt(0)) % 360, 7);
}

async function showFacts(target, vault, entry) {
  const receipts = await get(inVault(vault, `entries/${entry.id}/receipts`)).catch((error) => ({ error }));
  const facts = [
    ["Entry", el("code", entry.id)],
    ["Stored", `#${entry.seq}, ${exact(entry.stored_at)}`],
    ["Key", el("code", entry.key)],
    ["Fetched by", receipts.delivered?.join(", ")],
    ["Waiting for", receipts.awaited?.join(", ")],
    ["Read by", receipts.read?.map(authorOf).join(", ")],
    ["Metadata", entry.metadata && el("pre", JSON.stringify(entry.metadata, null, 2))],
    ["Data", entry.data !== undefined && el("pre", JSON.stringify(entry.data, null, 2))],
  ];
  fill(target, el("dl.facts", facts.map(([label, value]) => value && [el("dt", label), el("dd", value)])), receipts.error && failure(receipts.error));
}
