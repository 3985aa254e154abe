// What the relay's summary comes to: when, who, and what to try.

import { el } from "../lib/dom.js";
import { counted, number, span } from "../lib/format.js";
import { badge, card, muted, name } from "../lib/parts.js";
import { changed } from "../lib/route.js";
import { labelOf, swatch } from "./signals.js";
import { toPeriod } from "./window.js";

/** Less friction is good. */
export function trend(percent) {
  if (percent === null) return null;
  const size = `${number(Math.abs(percent))}%`;
  return Math.abs(percent) < 0.5
    ? badge("no change")
    : percent > 0
      ? badge(`↑ ${size}`, "bad")
      : badge(`↓ ${size}`, "good");
}

/** `hour` is the summary of the window's worst hour alone. */
export function headline(summary, hour) {
  const [worst] = summary.worst_hours;
  const unusual = summary.unusual_hours.find(({ start }) => start === worst.start);
  const [advice] = hour.advice;
  const [lease] = hour.contended_leases;
  const part = (label, ...children) => el("div", el("h2", label), children);
  return el(
    "section.card.headline",
    { "aria-label": "In short" },
    part(
      unusual ? "When it stood out" : "The busiest hour",
      el("a.lead", { href: toPeriod(worst), "data-key": "worst hour" }, span(worst.start)),
      el(
        "p",
        counted(worst.count, "signal"),
        unusual ? `, where a usual working hour has ${number(unusual.usual)}.` : ".",
      ),
    ),
    part(
      "Who was involved",
      el(
        "ul",
        hour.worst_workers
          .slice(0, 3)
          .map(({ machine, worker, count }) => el("li", name(`@${machine}/${worker}`), " ", muted(number(count)))),
      ),
      lease && el("p", "Most contended in the vault: ", el("code", lease.resource)),
    ),
    advice && part("What to try", el("p", el("strong", `${labelOf(advice.signal)} led. `), advice.what_helps)),
  );
}

export function figures(summary) {
  const { previous, change, score } = summary;
  const both = (read) => [read(summary), read(previous)];
  const tile = (label, [value, before], digits, percent = null) => {
    const text = (figure) => (figure === null ? "–" : number(figure, digits));
    const meter = (title, figure) => [
      el("span", title),
      el("i", { "--share": figure / (Math.max(value, before) || 1) }),
      el("span", text(figure)),
    ];
    return el(
      "section.card.tile",
      { "aria-label": label },
      el("h2", label),
      el("p.figure", el("strong", text(value)), trend(percent)),
      el("div.compare", meter("Now", value), meter("Before", before)),
    );
  };
  return el(
    "div.tiles",
    tile("Signals per agent-hour, leases aside", [score.per_agent_hour, score.previous_per_agent_hour], 2, score.rate_percent),
    tile("Signals", both((window) => window.total), 0, change.total_percent),
    tile("Agent-hours", both((window) => window.agent_seconds / 3_600), 1),
    tile("Empty waits", both((window) => window.idling), 0),
  );
}

export function unusualCard(summary) {
  const item = (hour) =>
    el(
      "li",
      el("a", { href: toPeriod(hour), "data-key": `unusual ${hour.start}` }, span(hour.start)),
      el("strong", number(hour.count)),
      el("small", swatch(hour.leading_signal), `${labelOf(hour.leading_signal)} led · usually ${number(hour.usual)}`),
    );
  const quiet = summary.has_baseline
    ? "No hour stands out against this vault’s last four weeks."
    : "Too little history yet. Hours are compared once the vault has 24 working hours.";
  return card(
    { title: "Unusual hours" },
    summary.unusual_hours.length ? el("ul.ranking", summary.unusual_hours.map(item)) : el("p.muted", quiet),
  );
}

export function adviceCard({ advice }) {
  const item = ({ signal, count, meaning, what_helps }) =>
    el(
      "li",
      el("h3", swatch(signal), labelOf(signal), muted(number(count))),
      el("p.muted", meaning),
      el("p", what_helps),
    );
  return advice.length > 0 && card({ title: "What to try" }, el("ul.advice", advice.map(item)));
}

export function conflictCards({ conflicts }) {
  const { predicted, cleared, merged } = conflicts;
  if (!predicted) return null;
  const outcomes = [
    ["Cleared before a merge", cleared],
    ["Reached a merge", merged],
    ["Neither yet, or abandoned", predicted - cleared - merged],
  ];
  const pair = ({ workers: [one, other], conflicts }) => [[name(one), " and ", name(other)], conflicts];
  return el(
    "div.columns",
    ranking("Hottest files in the vault", conflicts.hottest_files.map((file) => [el("code", file.path), file.conflicts])),
    ranking("Workers that collide", conflicts.colliding_pairs.map(pair), "Each conflict was with the trunk."),
    ranking("How predicted conflicts ended", outcomes.toSorted((a, b) => b[1] - a[1])),
  );
}

export function rankings(summary) {
  const filter = (label, changes) => el("a", { href: changed(changes), "data-key": `worst ${label}` }, name(label));
  return el(
    "div.columns",
    ranking(
      "Workers held up most",
      summary.worst_workers.map(({ machine, worker, count }) => [
        filter(`@${machine}/${worker}`, { machine, worker }),
        count,
      ]),
      "Nobody was held up.",
    ),
    ranking(
      "Roles held up most",
      summary.worst_roles.map(({ role, count }) => [filter(role, { role }), count]),
      "No worker with a role was held up.",
    ),
    ranking(
      "Most contended leases in the vault",
      summary.contended_leases.map(({ resource, refusals }) => [el("code", resource), refusals]),
      "No lease was refused.",
    ),
  );
}

function ranking(title, pairs, ifEmpty) {
  const item = ([label, count]) =>
    el("li", el("span", label), el("strong", number(count)), el("i.meter", { "--share": count / pairs[0][1] }));
  return card({ title }, pairs.length ? el("ul.ranking", pairs.map(item)) : el("p.muted", ifEmpty));
}
