//! Friction for people and agents to read.

use hive_protocol::{insight::Summary, terminal::table, time::stamp};

/// A few lines, for an agent.
pub fn short(summary: &Summary) -> String {
    let window = format!("{} signals from {} to {}.", summary.figures.total, stamp(summary.from), stamp(summary.to));
    format!(
        "{window}\n{}",
        table(
            ["SIGNAL", "COUNT"],
            summary.figures.totals.iter().map(|(signal, count)| [signal.clone(), count.to_string()])
        )
    )
}
