// Turns the relay's rows into one record for every hour, and says which hours are unknown.

import { HOUR, MINUTE, counted, now, span } from "../lib/format.js";
import { add, familyOf, isIdling, sum } from "./signals.js";

// How old a running connector's last report may be.
const REPORT_DELAY = 10 * MINUTE;

/**
 * Each hour up to now is `{start, counts, silent, unknown}`. It is unknown if the machines in `silent`
 * have not reported it. The hours before the vault was first used are left out.
 */
export function hoursOf(table, summary, machines) {
  const counts = new Map();
  for (const row of table.rows) {
    const start = Date.parse(row.start);
    if (!counts.has(start)) counts.set(start, new Map());
    if (!isIdling(row.signal)) add(counts.get(start), familyOf(row.signal), row.count);
  }
  const reports = new Map(Object.entries(table.reported_through));
  const members = machines.map(({ machine, joined_at }) => ({
    machine,
    joined: Date.parse(joined_at),
    through: reports.has(machine) ? Date.parse(reports.get(machine)) : undefined,
  }));
  // A machine can report hours from before it joined.
  const { total, idling, agent_seconds } = summary.previous;
  const began =
    total + idling + agent_seconds > 0 ? 0 : Math.min(...counts.keys(), ...members.map(({ joined }) => joined));

  const hours = [];
  for (let start = Date.parse(table.from); start < Math.min(Date.parse(table.to), now()); start += HOUR) {
    const end = start + HOUR;
    if (end <= began) continue;
    const due = Math.min(end, now() - REPORT_DELAY);
    const silent = members.filter(({ joined, through }) => (through === undefined ? joined < end : through < due));
    hours.push({
      start,
      counts: counts.get(start) ?? new Map(),
      silent: silent.map(({ machine }) => machine),
      unknown: silent.length > 0,
    });
  }
  return hours;
}

/** Adjacent hours as one period, which also has `length` and `total`. */
export function periodOf(hours) {
  const counts = new Map();
  for (const hour of hours) for (const [signal, count] of hour.counts) add(counts, signal, count);
  return {
    start: hours[0].start,
    length: hours.length,
    counts,
    total: sum(counts),
    silent: [...new Set(hours.flatMap((hour) => hour.silent))],
    unknown: hours.some((hour) => hour.unknown),
  };
}

/** Periods of `size` hours by the viewer's clock. A change of clocks makes one longer or shorter. */
export function periodsOf(hours, size) {
  const groups = new Map();
  for (const hour of hours) {
    const local = new Date(hour.start);
    const key = `${local.toDateString()} ${Math.floor(local.getHours() / size)}`;
    groups.set(key, [...(groups.get(key) ?? []), hour]);
  }
  return [...groups.values()].map(periodOf);
}

export function whyUnknown({ silent }) {
  return `no report from ${silent.join(", ")}`;
}

export function describe(period) {
  const signals = counted(period.total, "signal");
  const figure = period.unknown
    ? `${period.total ? `at least ${signals}` : "unknown"}, ${whyUnknown(period)}`
    : signals;
  return `${span(period.start, period.length)}: ${figure}`;
}
