// The live log, in threads.

import { get, inVault } from "../lib/api.js";
import { el, fill } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { attempt, empty, failure, select } from "../lib/parts.js";
import { changed, current } from "../lib/route.js";
import { composer } from "./composer.js";
import { Feed } from "./feed.js";
import { threadList } from "./list.js";
import { filterOf, threadsOf } from "./threads.js";

const THREADS_PER_PAGE = 100;

export function logView({ root, vault, session, writer, signal }) {
  const recipient = current().query.get("to");
  const form = writer && composer(writer, session, recipient);
  const [choices, notice, outcome] = [el("div.row"), el("div"), el("div")];
  const list = threadList(vault, form?.replyTo);
  const search = el("input", {
    type: "search",
    "aria-label": "Search",
    placeholder: "Search text, workers and roles",
    oninput: filterBy("q"),
  });
  const more = el(
    "button",
    { hidden: true, onclick: () => attempt(more, outcome, showEarlier) },
    "Show earlier entries",
  );
  const feed = new Feed(vault, signal, draw);
  let mostThreads = THREADS_PER_PAGE;
  let threadsHeldBack = false;

  function filterBy(parameter) {
    return (event) => {
      history.replaceState(null, "", changed({ [parameter]: event.target.value }));
      draw();
    };
  }

  async function showEarlier() {
    if (!threadsHeldBack) await feed.loadEarlier();
    mostThreads += THREADS_PER_PAGE;
    draw();
  }

  function choice(field, label, query) {
    const values = [...new Set([...feed.entries.map((entry) => entry[field]), query.get(field)])]
      .filter(Boolean)
      .sort();
    const attributes = { "aria-label": label, "data-key": field, onchange: filterBy(field) };
    return select(attributes, [["", `Any ${field}`], ...values.map((value) => [value, value])], query.get(field) ?? "");
  }

  function draw() {
    const { query } = current();
    const matches = filterOf(query);
    const threads = threadsOf(feed.entries).filter((thread) => thread.some(matches));
    list.draw(threads.slice(0, mostThreads), matches);
    threadsHeldBack = threads.length > mostThreads;
    more.hidden = !threadsHeldBack && !feed.hasEarlier;
    fill(choices, choice("kind", "Kind", query), choice("machine", "Machine", query));
    fill(notice, feed.error ? failure(feed.error) : feed.loaded && !threads.length && nothing(feed));
  }

  function followQuery() {
    search.value = current().query.get("q") ?? "";
    draw();
  }

  const log = el("div.stack.tight.wide", el("div.toolbar", search, choices), notice, list.element, more, outcome);
  root.append(form ? el("div.columns.log", el("div.composer", form.element), log) : log);
  followQuery();
  feed.follow();
  if (form) {
    // Suggestions are a convenience, and the feed reports whatever made them fail.
    const suggest = () => get(inVault(vault, "workers"), {}, signal).then(form.suggest, () => {});
    form.element.addEventListener("focusin", suggest);
    if (recipient) form.focus();
  }
  return followQuery;
}

function nothing(feed) {
  return feed.entries.length
    ? empty("Nothing matches", [
        `Filters cover the ${counted(feed.entries.length, "entry", "entries")} loaded. `,
        el("a", { href: changed({ q: "", kind: "", machine: "" }) }, "Clear them"),
        ".",
      ])
    : empty(
        "The log is empty",
        "Entries appear here as workers send them. From a linked checkout, try:",
        'hive send "Hello from this machine"',
      );
}
