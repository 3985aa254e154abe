//! The sentences that every form of the report shares.

use chrono::{DateTime, Utc};
use hive_protocol::{
    friction::is_idling,
    insight::{Insight, PredictedConflicts, Summary, UnusualHour, WorkerCount},
    names::MachineName,
    terminal::pluralize,
};

pub fn time(time: DateTime<Utc>) -> String {
    time.format("%a %Y-%m-%d %H:%M").to_string()
}

pub fn window(summary: &Summary) -> String {
    format!("{} to {} UTC", time(summary.from), time(summary.to))
}

pub fn signals(count: u64) -> String {
    pluralize(count, "signal", "signals")
}

/// The score, and how it compares with the window before.
pub fn headline(Insight { summary, score, .. }: &Insight) -> String {
    let figures = &summary.figures;
    let mut text = signals(score.signals);
    if let Some(rate) = score.per_agent_hour {
        text += &format!(
            " in {:.1} agent-hours: {rate:.2} per agent-hour",
            figures.agent_seconds as f64 / 3_600.0
        );
    }
    text += &match (
        score.rate_percent.zip(score.previous_per_agent_hour),
        score.previous_signals,
    ) {
        (Some((percent, _)), _) if percent.abs() < 0.5 => ", as in the window before.".into(),
        (Some((percent, before)), _) => {
            let direction = if percent > 0.0 { "up" } else { "down" };
            format!(
                ", {direction} {:.0}% from {before:.2} in the window before.",
                percent.abs()
            )
        }
        (None, 0) => ".".into(),
        (None, before) => format!(", against {} in the window before.", signals(before)),
    };
    let from_leases = figures.total.saturating_sub(score.signals);
    let mut left_out = Vec::new();
    left_out.extend((from_leases > 0).then(|| format!("{} from leases", signals(from_leases))));
    left_out.extend(
        (figures.idling > 0).then(|| pluralize(figures.idling, "empty wait", "empty waits")),
    );
    if !left_out.is_empty() {
        text += &format!(" Not counted: {}.", left_out.join(" and "));
    }
    text
}

/// How the predicted conflicts ended, if there were any.
pub fn outcomes(conflicts: &PredictedConflicts) -> Option<String> {
    let PredictedConflicts {
        predicted,
        cleared,
        merged,
        ..
    } = *conflicts;
    let rest = predicted.saturating_sub(cleared.saturating_add(merged));
    (predicted > 0).then(|| {
        format!(
            "The radar predicted {}: {cleared} cleared before a merge, {merged} reached a merge \
             and {rest} did neither.",
            pluralize(predicted, "conflict", "conflicts")
        )
    })
}

/// Each family but idling, with its count now and in the window before. The most frequent comes
/// first.
pub fn families(
    Summary {
        figures, previous, ..
    }: &Summary,
) -> Vec<(&str, u64, u64)> {
    let mut names: Vec<&String> = figures
        .totals
        .keys()
        .chain(previous.totals.keys())
        .filter(|name| !is_idling(name))
        .collect();
    names.sort_by_key(|name| (std::cmp::Reverse(figures.totals.get(*name)), *name));
    names.dedup();
    let counts =
        |name| [figures, previous].map(|window| window.totals.get(name).copied().unwrap_or(0));
    names
        .into_iter()
        .map(|name| (name.as_str(), counts(name)[0], counts(name)[1]))
        .collect()
}

pub fn unusual(hour: &UnusualHour) -> String {
    format!(
        "{}: {} against a usual {}, led by {}",
        time(hour.start),
        signals(hour.count),
        hour.usual,
        hour.leading_signal
    )
}

/// What to say when there are no unusual hours.
pub fn nothing_unusual(summary: &Summary) -> &'static str {
    match summary.has_baseline {
        true => "No hour stands out against this vault's history.",
        false => "There is too little history to call any hour unusual.",
    }
}

pub fn address(worker: &WorkerCount) -> String {
    format!("@{}/{}", worker.machine, worker.worker)
}

pub fn silence(machine: &MachineName, reported_through: Option<DateTime<Utc>>) -> String {
    match reported_through {
        Some(through) => {
            format!(
                "{machine} has reported nothing after {}, so later hours may be too low.",
                time(through)
            )
        }
        None => {
            format!("{machine} has not reported yet, so the hours since it joined may be too low.")
        }
    }
}
