//! The report for a retrospective.

use hive_protocol::{
    lease::Resource,
    terminal::{one_line, pluralize},
};

use super::{Report, words};

impl Report {
    pub fn markdown(&self) -> String {
        let summary = &self.insight.summary;
        let timeline = &self.timeline;
        let mut blocks = vec![
            format!("# Friction in {}", code(self.vault.as_str())),
            self.scope(),
            format!("**{}**", words::headline(&self.insight)),
            format!(
                "```text\n{}\n{}\n```",
                timeline.sparkline(None),
                timeline.key()
            ),
        ];
        blocks.extend(timeline.gaps().map(|gap| format!("> {gap}")));
        let mut section = |heading: &str, body: Vec<String>| {
            if !body.is_empty() {
                blocks.push(format!("## {heading}\n\n{}", body.join("\n")));
            }
        };

        let unusual = summary.unusual_hours.iter().map(|hour| {
            [
                words::time(hour.start),
                hour.count.to_string(),
                hour.usual.to_string(),
                code(&hour.leading_signal),
            ]
        });
        section(
            "Unusual hours",
            match summary.unusual_hours.as_slice() {
                [] => vec![words::nothing_unusual(summary).into()],
                _ => table(["Hour (UTC)", "Signals", "Usual", "Led by"], unusual),
            },
        );
        let busiest = summary
            .worst_hours
            .iter()
            .map(|hour| [words::time(hour.start), hour.count.to_string()]);
        section("Busiest hours", table(["Hour (UTC)", "Signals"], busiest));
        let families = words::families(summary).into_iter();
        let families = families
            .map(|(signal, now, before)| [code(signal), now.to_string(), before.to_string()]);
        section(
            "Signals",
            table(["Signal", "This window", "The one before"], families),
        );
        let workers = summary
            .worst_workers
            .iter()
            .map(|worker| [code(&words::address(worker)), worker.count.to_string()]);
        section(
            "Workers held up most",
            table(["Worker", "Signals"], workers),
        );
        let roles = summary
            .worst_roles
            .iter()
            .map(|role| [code(&role.role), role.count.to_string()]);
        section("Roles held up most", table(["Role", "Signals"], roles));
        let conflicts = &self.insight.conflicts;
        section(
            "Predicted conflicts",
            words::outcomes(conflicts).into_iter().collect(),
        );
        let pairs = conflicts.colliding_pairs.iter().map(|pair| {
            let [one, other] = pair.workers.each_ref().map(|it| code(&it.to_string()));
            [format!("{one} and {other}"), pair.conflicts.to_string()]
        });
        section(
            "Workers that collide",
            table(["Workers", "Conflicts"], pairs),
        );
        // Reduced, since another machine chose these names and an agent may be the reader.
        let files = conflicts
            .hottest_files
            .iter()
            .map(|file| [code(&file.path.reduced()), file.conflicts.to_string()]);
        section("Hottest files", table(["File", "Conflicts"], files));
        let leases = summary.contended_leases.iter();
        let leases = leases.map(|lease| {
            format!(
                "- {}: {}",
                code(
                    &lease
                        .resource
                        .parse()
                        .map(|it: Resource| it.reduced())
                        .unwrap_or_default()
                ),
                pluralize(lease.refusals, "refusal", "refusals")
            )
        });
        section("Most contended leases", leases.collect());
        let advice = summary.advice.iter();
        let advice = advice.map(|it| {
            format!(
                "- [ ] {} ({}). {} **Try:** {}",
                code(&it.signal),
                it.count,
                it.meaning,
                it.what_helps
            )
        });
        section("What to try", advice.collect());
        blocks.join("\n\n")
    }
}

/// Its lines, or none if it has no rows.
fn table<const N: usize>(
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Vec<String> {
    let rows: Vec<String> = rows
        .map(|cells| format!("| {} |", cells.join(" | ")))
        .collect();
    if rows.is_empty() {
        return rows;
    }
    [
        format!("| {} |", heading.join(" | ")),
        format!("{}|", "|---".repeat(N)),
    ]
    .into_iter()
    .chain(rows)
    .collect()
}

/// A code span, inside which nothing is markup, a link or a mention.
fn code(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let ticks = "`".repeat(longest_run + 1);
    let padding = if longest_run > 0 { " " } else { "" };
    format!("{ticks}{padding}{}{padding}{ticks}", one_line(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_close_its_code_span_or_leave_its_line() {
        assert_eq!(code("src/*.rs"), "`src/*.rs`");
        assert_eq!(code("`` <b>`\n# x"), "``` `` <b>`\\n# x ```");
    }
}
