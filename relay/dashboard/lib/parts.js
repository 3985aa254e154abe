// The pieces that every view is built from.

import { el, fill } from "./dom.js";
import { number } from "./format.js";

const PREVIEW_CHARACTERS = 600;
const PREVIEW_LINES = 8;
const PRIORITY_TONES = new Map([
  ["low", "plain"],
  ["high", "warn"],
  ["critical", "bad"],
]);

export function card({ title, aside, wide }, ...children) {
  return el(
    wide ? "section.card.wide" : "section.card",
    { "aria-label": title },
    el("header", el("h2", title), aside && el("div.aside", aside)),
    children,
  );
}

/** On a phone each row becomes a block, and each cell shows its heading. */
export function table(headings, rows) {
  return el(
    "table",
    el(
      "thead",
      el(
        "tr",
        headings.map((heading) => el("th", { scope: "col" }, heading)),
      ),
    ),
    el(
      "tbody",
      rows.map((row) =>
        el(
          "tr",
          row.map((cell, index) => el("td", { "data-label": headings[index] }, el("div", cell))),
        ),
      ),
    ),
  );
}

/** Pairs of label and value. Those without a value are left out. */
export function facts(pairs) {
  return el(
    "dl.facts",
    pairs.map(([label, value]) => value && [el("dt", label), el("dd", value)]),
  );
}

export function empty(title, advice, command) {
  return el("div.empty", el("strong", title), el("p", advice), command && el("code", command));
}

export function noMachines(vault) {
  return empty(
    "No machine has joined",
    "Create an invite, and paste it in a checkout:",
    `hive-relay invite --vault ${vault}`,
  );
}

/** `tone` is good, warn, bad, info or plain. */
export function badge(text, tone = "plain") {
  return el("span.badge", { "data-tone": tone }, text);
}

/** Nothing for the normal priority. */
export function priorityBadge(priority) {
  return PRIORITY_TONES.has(priority) && badge(priority, PRIORITY_TONES.get(priority));
}

export function success(...children) {
  return el("p.success", children);
}

export function failure(error) {
  return el("p.failure", { role: "alert" }, error.message);
}

export function muted(...children) {
  return el("span.muted", children);
}

/** Says how many items of `list` come after the first `shown`. */
export function andMore(list, shown) {
  return list.length > shown && el("p.muted", `And ${number(list.length - shown)} more.`);
}

/** `@machine/worker`. */
export function name(address) {
  return el("span.name", address);
}

/** A button that each item of a list has. Its accessible name says which item it acts on. */
export function itemButton(label, { subject, key = subject, onclick }) {
  return el("button", { onclick, "data-key": `${label} ${key}`, "aria-label": `${label}: ${subject}` }, label);
}

export function field(label, control) {
  return el("label.field", el("span", label), control);
}

/** `choices` are pairs of value and label. */
export function select(attributes, choices, chosen) {
  return el(
    "select",
    attributes,
    choices.map(([value, label]) => el("option", { value, selected: value === chosen }, label)),
  );
}

export function disclosure(key, label, ...children) {
  return el("details", { "data-key": key }, el("summary", { "data-key": `${key} summary` }, label), children);
}

/** An agent's text, folded if it is long. */
export function prose(key, text) {
  const preview = text.slice(0, PREVIEW_CHARACTERS).split("\n").slice(0, PREVIEW_LINES).join("\n");
  const paragraph = (words) => el("p.prose", { dir: "auto" }, words);
  if (preview.length >= text.trimEnd().length) return paragraph(text.trimEnd());
  return el("div.folded", paragraph(`${preview}…`), disclosure(`${key} text`, "Whole text", paragraph(text)));
}

/** Runs a form's or a button's action, showing its result or its failure in `outcome`. */
export async function attempt(button, outcome, action) {
  if (button.ariaDisabled) return;
  // Not `disabled`, which would take the keyboard's focus away.
  button.ariaDisabled = "true";
  try {
    fill(outcome, await action());
  } catch (error) {
    fill(outcome, failure(error));
  } finally {
    button.ariaDisabled = null;
  }
}
