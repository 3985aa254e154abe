//! The report for a terminal, and its short form for an agent.

use chrono::Utc;
use hive_protocol::{
    insight::{Insight, PredictedConflicts},
    terminal::table,
};

use super::{Report, timeline::REPORT_DELAY, words};
use crate::inbound::fence;

/// These are the only free text in a report, and any machine can choose them.
const NAMES_ORIGIN: &str = "paths and lease names from the vault's workers";
const MAX_FAMILIES: usize = 10;
const SHORT_LIST: usize = 3;

impl Report {
    /// `frame` takes the tables of files and leases with their origin, and may fence them.
    pub fn text(&self, frame: impl Fn(&str, &str) -> String) -> String {
        let summary = &self.insight.summary;
        let mut sections = vec![
            format!(
                "Friction in {}, {}\n{}",
                self.vault,
                self.scope(),
                words::headline(&self.insight)
            ),
            self.chart(),
        ];
        sections.push(self.timeline.gaps().collect::<Vec<_>>().join("\n"));
        if summary.figures.total > 0 {
            sections.push(match summary.unusual_hours.as_slice() {
                [] => words::nothing_unusual(summary).into(),
                hours => list("Unusual hours", hours.iter().map(words::unusual)),
            });
            let busiest = summary
                .worst_hours
                .iter()
                .take(SHORT_LIST)
                .filter(|_| summary.unusual_hours.is_empty());
            sections.push(list(
                "Busiest hours",
                busiest.map(|hour| {
                    format!(
                        "{}: {}",
                        words::time(hour.start),
                        words::signals(hour.count)
                    )
                }),
            ));
            let workers = summary
                .worst_workers
                .iter()
                .map(|worker| [words::address(worker), worker.count.to_string()]);
            sections.push(table(["HELD UP MOST", "SIGNALS"], workers));
        }
        sections.extend(words::outcomes(&self.insight.conflicts));
        sections.push(pairs(&self.insight.conflicts));
        sections.extend(names(&self.insight).map(|tables| frame(&tables, NAMES_ORIGIN)));
        let advice = summary.advice.iter().map(|advice| {
            format!(
                "{}: {}\n    {}",
                advice.signal, advice.meaning, advice.what_helps
            )
        });
        sections.push(list("What to try", advice));
        sections.retain(|section| !section.is_empty());
        sections.join("\n\n")
    }

    fn chart(&self) -> String {
        let row = |signal: Option<&str>, now: u64, before: u64| {
            [
                signal.unwrap_or("all").into(),
                now.to_string(),
                before.to_string(),
                self.timeline.sparkline(signal),
            ]
        };
        let all = row(
            None,
            self.insight.summary.figures.total,
            self.insight.summary.previous.total,
        );
        let families = words::families(&self.insight.summary);
        let rows = families
            .iter()
            .take(MAX_FAMILIES)
            .map(|&(signal, now, before)| row(Some(signal), now, before));
        let chart = table(
            ["SIGNAL", "COUNT", "BEFORE", "OVER TIME"],
            std::iter::once(all).chain(rows),
        );
        let rest =
            (families.len() > MAX_FAMILIES).then_some(" For the rarer signals, pass --json.");
        format!(
            "{chart}\n{}{}",
            self.timeline.key(),
            rest.unwrap_or_default()
        )
    }
}

/// A few lines, for an agent.
pub fn short(insight: &Insight) -> String {
    let summary = &insight.summary;
    let mut lines = vec![format!(
        "{}: {}",
        words::window(summary),
        words::headline(insight)
    )];
    let due = summary.to.min(Utc::now() - REPORT_DELAY);
    let silent = summary
        .reported_through
        .iter()
        .filter(|(_, through)| **through < due)
        .take(SHORT_LIST);
    lines.extend(silent.map(|(machine, through)| words::silence(machine, Some(*through))));
    lines.push(list(
        "Unusual hours",
        summary
            .unusual_hours
            .iter()
            .take(SHORT_LIST)
            .map(words::unusual),
    ));
    let workers = summary.worst_workers.iter().take(SHORT_LIST);
    lines.push(list(
        "Held up most",
        workers.map(|worker| format!("{}: {}", words::address(worker), worker.count)),
    ));
    lines.extend(words::outcomes(&insight.conflicts));
    lines.push(pairs(&insight.conflicts));
    let advice = summary.advice.iter();
    lines.push(list(
        "What to try",
        advice.map(|it| {
            format!(
                "{} ({}): {} {}",
                it.signal, it.count, it.meaning, it.what_helps
            )
        }),
    ));
    lines.extend(names(insight).map(|tables| fence::around(&tables, NAMES_ORIGIN, "")));
    lines.retain(|line| !line.is_empty());
    lines.join("\n")
}

/// Empty if there are no items.
fn list(heading: &str, items: impl Iterator<Item = String>) -> String {
    let items: String = items.map(|item| format!("\n  {item}")).collect();
    if items.is_empty() {
        items
    } else {
        format!("{heading}:{items}")
    }
}

fn pairs(conflicts: &PredictedConflicts) -> String {
    let pairs = conflicts.colliding_pairs.iter().take(SHORT_LIST);
    list(
        "Workers that collide",
        pairs.map(|it| format!("{} and {}: {}", it.workers[0], it.workers[1], it.conflicts)),
    )
}

fn names(insight: &Insight) -> Option<String> {
    let files = &insight.conflicts.hottest_files;
    let leases = &insight.summary.contended_leases;
    let file_rows = files
        .iter()
        .map(|it| [it.path.to_string(), it.conflicts.to_string()]);
    let lease_rows = leases
        .iter()
        .map(|it| [it.resource.clone(), it.refusals.to_string()]);
    let mut tables = Vec::new();
    tables.extend((!files.is_empty()).then(|| table(["HOTTEST FILE", "CONFLICTS"], file_rows)));
    tables.extend((!leases.is_empty()).then(|| table(["CONTENDED LEASE", "REFUSALS"], lease_rows)));
    (!tables.is_empty()).then(|| tables.join("\n\n"))
}
