//! How handoffs read.

use hive_protocol::{
    handoff::HandoffState,
    task::{HandoffDetail, TaskState},
    terminal::{pluralize, table},
    time::stamp,
};

use super::Outcome;

const SUMMARY_SHOWN: usize = 60;

fn state(detail: &HandoffDetail) -> &'static str {
    match detail.task_state {
        Some(state @ (TaskState::Done | TaskState::Cancelled)) => state.as_str(),
        _ => detail.handoff.state.as_str(),
    }
}

/// In Hive's own words only.
pub fn outcome(outcome: &Outcome) -> String {
    let Outcome {
        detail, worktree, ..
    } = outcome;
    let handoff = &detail.handoff;
    let (id, from, to, state) = (handoff.id, &handoff.from, &handoff.to, state(detail));
    let leases = pluralize(handoff.leases.len() as u64, "lease", "leases");
    let mut text = match &handoff.answered_by {
        _ if detail.task_state == Some(TaskState::Cancelled) => {
            format!("Handoff {id} to {to} is cancelled.")
        }
        Some(worker) => format!("Handoff {id} from {from}, with {leases}, is {state} by {worker}."),
        None => format!(
            "Handoff {id} to {to}, with {leases}, is {state}; its deadline is {}.",
            stamp(handoff.deadline)
        ),
    };
    let place = match handoff.state {
        HandoffState::Offered => "It carries the changes in",
        _ => "The work is in",
    };
    text.extend(
        worktree
            .iter()
            .map(|path| format!(" {place} {}.", path.display())),
    );
    if handoff.state == HandoffState::Accepted && detail.task_state == Some(TaskState::Taken) {
        text += &format!(" When it is finished: hive handoff done {id}");
    }
    text
}

pub fn list(handoffs: &[HandoffDetail]) -> String {
    if handoffs.is_empty() {
        return "No handoffs.".into();
    }
    let row = |detail: &HandoffDetail| {
        let handoff = &detail.handoff;
        let to = handoff
            .answered_by
            .as_ref()
            .map_or(handoff.to.to_string(), ToString::to_string);
        [
            handoff.id.to_string(),
            state(detail).into(),
            handoff.from.to_string(),
            to,
            handoff.summary.chars().take(SUMMARY_SHOWN).collect(),
        ]
    };
    table(
        ["ID", "STATE", "FROM", "TO", "SUMMARY"],
        handoffs.iter().map(row),
    )
}
