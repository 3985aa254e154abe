// When agents lost time, who was involved, and what to try.

import { get, inVault } from "../lib/api.js";
import { el, fill } from "../lib/dom.js";
import { HOUR, day } from "../lib/format.js";
import { keepDrawn } from "../lib/live.js";
import { card, empty, noMachines } from "../lib/parts.js";
import { current } from "../lib/route.js";
import { barSize, stackedBars } from "./bars.js";
import { drillDown } from "./drilldown.js";
import { heatMap } from "./heatmap.js";
import { hoursOf, periodOf } from "./hours.js";
import { adviceCard, conflictCards, figures, headline, rankings, unusualCard } from "./insight.js";
import { chosenHours, filters, toolbar, windowQuery } from "./window.js";

export function frictionView({ root, vault, signal }) {
  const [controls, body] = [el("div.toolbar", toolbar(vault)), el("div.stack")];
  const read = (rest, query) => get(inVault(vault, rest), query, signal);
  const during = (start, hours) => ({
    ...filters(),
    from: new Date(start).toISOString(),
    to: new Date(start + hours * HOUR).toISOString(),
  });

  async function draw() {
    const query = windowQuery();
    const [summary, table, roster] = await Promise.all([
      read("friction/summary", query),
      read("friction", query),
      read("workers"),
    ]);
    if (!roster.machines.length && !table.rows.length) return el("div.card", noMachines(vault));
    // Only the machines that the filter lets through can leave a gap.
    const machines = roster.machines.filter(({ machine }) => query.machine?.split(",").includes(machine) ?? true);
    const hours = hoursOf(table, summary, machines);
    if (!hours.length) return empty("The vault has no hours in this window", "Choose another one above.");

    const worstStart = Date.parse(summary.worst_hours[0]?.start);
    const chosen = chosenHours(hours) ?? hours.filter((hour) => hour.start === worstStart);
    const period = chosen.length ? periodOf(chosen) : undefined;
    const [worstHour, workers] = await Promise.all([
      worstStart && read("friction/summary", during(worstStart, 1)),
      period && read("friction", { ...during(period.start, period.length), group_by: "machine,worker,signal" }),
    ]);
    const size = barSize(hours);
    return [
      worstHour ? headline(summary, worstHour) : nothingCounted(hours),
      figures(summary),
      el(
        "div.columns",
        card(
          { title: "Signals by hour", aside: `${day(hours[0].start)} to ${day(hours.at(-1).start)}`, wide: true },
          heatMap(hours, chosen, summary.unusual_hours),
        ),
        drillDown(period, workers?.rows),
      ),
      summary.total > 0 && [
        el(
          "div.columns",
          card(
            { title: "Signals by kind", aside: size > 1 ? `${size} hours a bar` : "1 hour a bar", wide: true },
            stackedBars(hours, Object.keys(table.totals)),
          ),
          unusualCard(summary),
        ),
        adviceCard(summary),
        conflictCards(summary),
        rankings(summary),
      ],
    ];
  }

  root.append(controls, body);
  const refresh = keepDrawn(body, signal, draw, 30_000);
  return () => {
    fill(controls, toolbar(vault));
    refresh();
    if (current().query.has("at")) body.querySelector(".drilldown > header")?.scrollIntoView({ block: "nearest" });
  };
}

function nothingCounted(hours) {
  if (hours.every((hour) => hour.unknown)) {
    return el(
      "div.card",
      empty(
        "Nothing has been reported for this window",
        "Each connector counts friction and reports it by itself. To check one, run this on its machine:",
        "hive doctor",
      ),
    );
  }
  const title = hours.some((hour) => hour.unknown)
    ? "No friction in the hours that were reported"
    : "No friction in this window";
  return el(
    "div.card",
    empty(title, "Refused claims, merge conflicts and the like appear here. Try a longer window, or fewer filters."),
  );
}
