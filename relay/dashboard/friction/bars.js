// Signals over time, stacked by kind.

import { el } from "../lib/dom.js";
import { clock, day, number } from "../lib/format.js";
import { changed } from "../lib/route.js";
import { describe, periodOf, periodsOf } from "./hours.js";
import { familyOf, labelOf, ranked, stack, swatch } from "./signals.js";
import { toPeriod } from "./window.js";

const MOST_BARS = 64;
const MOST_LABELS = 8;
const MOST_IN_LEGEND = 10;

/** The hours that one bar covers. */
export function barSize(hours) {
  return [1, 3, 6, 12].find((size) => hours.length / size <= MOST_BARS) ?? 24;
}

/** `signals` are the names as reported, of which a family may have several. */
export function stackedBars(hours, signals) {
  const size = barSize(hours);
  const periods = periodsOf(hours, size);
  const top = roundUp(Math.max(...periods.map((period) => period.total)));
  const labels = axisLabels(periods, size);
  const bar = (period) =>
    el(
      "a.bar",
      // The heat map offers the same hours to the keyboard and to screen readers.
      {
        href: toPeriod(period),
        tabindex: -1,
        title: breakdown(period),
        "data-unknown": period.unknown,
        "data-label": labels.get(period),
      },
      stack(period.counts, period.total / top),
    );
  const members = (family) => signals.filter((signal) => familyOf(signal) === family).join(",");
  const legend = ranked(periodOf(hours).counts)
    .slice(0, MOST_IN_LEGEND)
    .map(([signal, count]) =>
      el(
        "a",
        { href: changed({ signal: members(signal) }), "data-key": `legend ${signal}` },
        swatch(signal),
        labelOf(signal),
        el("strong", number(count)),
      ),
    );
  return [
    el(
      "div.chart",
      { "aria-hidden": "true" },
      el(
        "div.scale",
        [top, top / 2, 0].map((value) => el("span", number(value))),
      ),
      el("div.bars", periods.map(bar)),
    ),
    el("div.key", legend),
  ];
}

export function sparkline(hours) {
  const periods = periodsOf(hours, barSize(hours));
  const top = roundUp(Math.max(...periods.map((period) => period.total)));
  const bar = (period) => el("span.bar", { "data-unknown": period.unknown }, stack(period.counts, period.total / top));
  return el("div.bars.spark", { "aria-hidden": "true" }, periods.map(bar));
}

function breakdown(period) {
  return [
    describe(period),
    ...ranked(period.counts).map(([signal, count]) => `${labelOf(signal)}: ${number(count)}`),
  ].join("\n");
}

/** The next round number that halves evenly. */
function roundUp(value) {
  const unit = Math.max(2 * 10 ** Math.floor(Math.log10(Math.max(value, 1)) - 0.5), 2);
  return Math.max(Math.ceil(value / unit) * unit, 10);
}

function axisLabels(periods, size) {
  const withinDay = periods.length * size <= 48;
  // A label starts at its bar, so the last few bars have no room for one.
  const candidates = periods
    .slice(0, Math.ceil(periods.length * 0.85))
    .filter(({ start }) => new Date(start).getHours() % (withinDay ? 3 : 24) === 0);
  const every = Math.ceil(candidates.length / MOST_LABELS);
  return new Map(
    candidates
      .filter((_, index) => index % every === 0)
      .map((period) => [period, (withinDay ? clock : day)(period.start)]),
  );
}
