//! A window hour by hour, including the hours that are unknown, drawn as sparklines.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, TimeDelta, Utc};
use hive_protocol::{
    friction::{FrictionTable, family, is_idling},
    insight::Figures,
    names::MachineName,
    presence::Member,
    terminal::pluralize,
    time::hour_of,
};

use super::words;

const HOUR: TimeDelta = TimeDelta::hours(1);
/// How old a running connector's last report may be.
pub const REPORT_DELAY: TimeDelta = TimeDelta::minutes(10);
const MAX_COLUMNS: usize = 60;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

struct Hour {
    /// By signal family, without idling.
    counts: BTreeMap<String, u64>,
    is_unknown: bool,
}

pub struct Timeline {
    hours: Vec<Hour>,
    /// The first hour, if that is not the window's.
    start: Option<DateTime<Utc>>,
    /// The machines that owe a report for some hour, and how far each has reported.
    silent: BTreeSet<(MachineName, Option<DateTime<Utc>>)>,
}

impl Timeline {
    /// An hour is unknown if a member has not reported it. The hours before the vault was first
    /// used are left out.
    pub fn of(
        table: &FrictionTable,
        previous: &Figures,
        members: &[Member],
        now: DateTime<Utc>,
    ) -> Self {
        // A machine can report hours from before it joined.
        let began = match previous.total + previous.idling + previous.agent_seconds {
            0 => table
                .rows
                .iter()
                .map(|row| row.start)
                .chain(members.iter().map(|member| member.joined_at))
                .min(),
            _ => Some(table.from),
        };
        let mut counts: BTreeMap<_, BTreeMap<String, u64>> = BTreeMap::new();
        for row in &table.rows {
            if let Some(signal) = row.signal.as_deref().filter(|signal| !is_idling(signal)) {
                *counts
                    .entry(row.start)
                    .or_default()
                    .entry(family(signal).into())
                    .or_default() += row.count;
            }
        }
        let mut hours = Vec::new();
        let mut silent = BTreeSet::new();
        let first = began.map_or(table.to, hour_of).max(table.from);
        let mut start = first;
        while start < table.to.min(now) {
            let end = start + HOUR;
            let mut is_unknown = false;
            for member in members {
                let through = table.reported_through.get(&member.machine).copied();
                if through.map_or(member.joined_at < end, |through| {
                    through < end.min(now - REPORT_DELAY)
                }) {
                    silent.insert((member.machine.clone(), through));
                    is_unknown = true;
                }
            }
            hours.push(Hour {
                counts: counts.remove(&start).unwrap_or_default(),
                is_unknown,
            });
            start = end;
        }
        Self {
            hours,
            start: Some(first).filter(|first| table.from < *first && *first < table.to),
            silent,
        }
    }

    /// One signal family, or all of them. Every line has the same scale.
    pub fn sparkline(&self, signal: Option<&str>) -> String {
        let peak = self.peak();
        let mark = |column: &[Hour]| match count(column, signal) {
            0 if column.iter().any(|hour| hour.is_unknown) => '?',
            0 => '·',
            count => BARS[((count * BARS.len() as u64).div_ceil(peak) - 1) as usize],
        };
        self.columns().map(mark).collect()
    }

    /// How to read the sparklines.
    pub fn key(&self) -> String {
        let span = pluralize(self.hours_per_column() as u64, "hour", "hours");
        let tallest = if self.peak() > 0 {
            format!("█ is {}, ", self.peak())
        } else {
            String::new()
        };
        let start = self.start.map(|start| {
            format!(
                " The first is {}, when the vault began.",
                words::time(start)
            )
        });
        format!(
            "A column is {span}: {tallest}· is none, ? is unknown.{}",
            start.unwrap_or_default()
        )
    }

    /// Why the figures may be too low, a sentence for each machine.
    pub fn gaps(&self) -> impl Iterator<Item = String> {
        self.silent
            .iter()
            .map(|(machine, through)| words::silence(machine, *through))
    }

    fn hours_per_column(&self) -> usize {
        let needed = self.hours.len().div_ceil(MAX_COLUMNS);
        [1, 2, 3, 6, 12]
            .into_iter()
            .find(|size| *size >= needed)
            .unwrap_or(needed.next_multiple_of(24))
    }

    fn columns(&self) -> impl Iterator<Item = &[Hour]> {
        self.hours.chunks(self.hours_per_column())
    }

    fn peak(&self) -> u64 {
        self.columns()
            .map(|column| count(column, None))
            .max()
            .unwrap_or(0)
    }
}

fn count(hours: &[Hour], wanted: Option<&str>) -> u64 {
    let counts = hours.iter().flat_map(|hour| &hour.counts);
    counts
        .filter(|(signal, _)| wanted.is_none_or(|wanted| wanted == *signal))
        .map(|(_, count)| count)
        .sum()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn at(hour: i64) -> DateTime<Utc> {
        DateTime::UNIX_EPOCH + TimeDelta::hours(hour)
    }

    /// The first `length` hours, with machines given as (joined, reported through).
    fn timeline(
        length: i64,
        rows: &[(i64, &str, u64)],
        machines: &[(i64, Option<i64>)],
    ) -> Timeline {
        let rows = rows.iter().map(
            |(hour, signal, count)| json!({"start": at(*hour), "signal": signal, "count": count}),
        );
        let mut table: FrictionTable = serde_json::from_value(json!({
            "from": at(0), "to": at(length), "bucket": "hour", "rows": Vec::from_iter(rows),
            "totals": {}, "agent_seconds": 0, "reported_through": {},
        }))
        .unwrap();
        let mut members = Vec::new();
        for (joined, through) in machines {
            let machine = MachineName::nearest(&format!("m{}", members.len()));
            table
                .reported_through
                .extend(through.map(|hour| (machine.clone(), at(hour))));
            members.push(Member {
                machine,
                joined_at: at(*joined),
                last_seen_at: at(0),
                lag: 0,
            });
        }
        Timeline::of(&table, &Figures::default(), &members, at(length))
    }

    #[test]
    fn families_share_one_scale_and_idling_is_left_out() {
        let rows = [
            (0, "claim_refused_role", 79),
            (0, "claim_refused", 1),
            (1, "wait_timeout", 500),
            (2, "merge_conflict", 1),
        ];
        let timeline = timeline(4, &rows, &[(0, Some(4))]);
        assert_eq!(timeline.sparkline(None), "█·▁·");
        assert_eq!(timeline.sparkline(Some("merge_conflict")), "··▁·");
        assert_eq!(timeline.gaps().count(), 0);
    }

    #[test]
    fn hours_before_the_first_report_are_left_out_and_those_after_a_machines_last_are_unknown() {
        assert_eq!(
            timeline(6, &[(1, "s", 1)], &[(3, Some(6)), (3, Some(4))]).sparkline(None),
            "█··??"
        );
        assert_eq!(
            timeline(4, &[], &[(0, Some(4)), (3, None)]).sparkline(None),
            "···?"
        );
        assert_eq!(timeline(2, &[], &[]).sparkline(None), "");
    }

    #[test]
    fn no_window_is_too_wide_or_too_narrow_to_draw() {
        for length in [0, 1, 25, 61, 169, 721, 9_601] {
            let width = timeline(length, &[], &[(0, None)])
                .sparkline(None)
                .chars()
                .count();
            assert!(
                (length.min(30) as usize..=MAX_COLUMNS).contains(&width),
                "{length} hours in {width} columns"
            );
        }
    }
}
