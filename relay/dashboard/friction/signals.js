// What each signal is called, and the colour that it keeps in every chart.

import { el } from "../lib/dom.js";

const IDLING = "wait_timeout";
const LABELS = new Map([
  ["claim_refused", "Refused claims"],
  ["merge_conflict", "Merge conflicts"],
  ["claim_expired", "Expired leases"],
  ["registration_renewed", "Lapsed presence"],
  ["reply_loop", "Reply loops"],
  ["run_revision", "Run revisions"],
  ["check_repeated", "Repeated checks"],
  ["conflict_predicted", "Predicted conflicts"],
  ["edit_under_lease", "Edits under a lease"],
  ["question_unanswered", "Unanswered questions"],
  ["task_stranded", "Stranded tasks"],
]);

/** The name that the relay's summary counts a signal under. */
export function familyOf(signal) {
  return signal.startsWith("claim_refused") ? "claim_refused" : signal;
}

export function isIdling(signal) {
  return signal === IDLING;
}

export function labelOf(signal) {
  return LABELS.get(signal) ?? (isIdling(signal) ? "Empty waits" : signal);
}

/** Other tools' signals share one colour. */
export function colourOf(signal) {
  return `var(--series-${[...LABELS.keys()].indexOf(signal) + 1})`;
}

export function swatch(signal) {
  return el("i.swatch", { "--colour": colourOf(signal) });
}

/** Adds `count` to a Map of counts. */
export function add(counts, key, count) {
  counts.set(key, (counts.get(key) ?? 0) + count);
}

/** A Map's pairs, highest count first. */
export function ranked(counts) {
  return [...counts].sort((a, b) => b[1] - a[1]);
}

export function sum(counts) {
  return [...counts.values()].reduce((total, count) => total + count, 0);
}

/** One bar in a colour for each signal. `share` is its length, from 0 to 1. */
export function stack(counts, share) {
  const parts = [...counts].sort(([a], [b]) => colourOf(a).localeCompare(colourOf(b), "en", { numeric: true }));
  return el(
    "span.stacked",
    { "--share": share },
    parts.map(([signal, count]) => el("i", { "--count": count, "--colour": colourOf(signal) })),
  );
}
