//! How tasks read. Their texts and paths are other machines' text, and stand inside a fence.

use hive_protocol::{
    task::{Task, TaskState, Tasks},
    terminal::{pluralize, table},
};

use super::Next;
use crate::inbound::fence;

const TEXT_SHOWN: usize = 60;

/// Where a task stands, in Hive's own words only.
pub fn state(task: &Task) -> String {
    let noun = if task.handoff.is_some() {
        "Handoff"
    } else {
        "Task"
    };
    let detail = match task.state {
        TaskState::Blocked => {
            let count = task.waiting_for.len() as u64;
            format!(" until {} done", pluralize(count, "other is", "others are"))
        }
        _ => String::new(),
    };
    format!("{noun} {} is {}{detail}.", task.id, task.state.as_str())
}

pub(super) fn never_taken(task: &Task) -> String {
    let id = task.id;
    let next_step = match task.handoff {
        _ if task.state.has_ended() => "`hive task list` shows the others.".into(),
        Some(_) => format!("Accept it first, or withdraw it with `hive handoff cancel {id}`."),
        None => format!("Take it with `hive task next`, or drop it with `hive task cancel {id}`."),
    };
    format!("{} Nobody has taken it. {next_step}", state(task))
}

pub fn next(next: &Next) -> String {
    let (task, worktree) = match next {
        Next::Taken { task, worktree } => (task, worktree),
        Next::None => return "No task is ready for you.".into(),
        Next::Paused => {
            return "The relay was restored, and the queue waits for the machines to say what they \
                    have taken. Try again in a minute."
                .into();
        }
    };
    let id = task.id;
    let mut lines: String = task
        .paths
        .iter()
        .map(|path| format!("leased to you: {path}\n"))
        .collect();
    lines += &fence::file_lines(&task.files);
    let origin = format!("a task from {}, id {id}", task.from);
    let fenced = fence::around(
        &(lines + &task.text),
        &origin,
        &fence::saving_hint(&task.files, id),
    );
    let worktree = worktree
        .iter()
        .map(|path| format!(" Its changes are in {}.", path.display()));
    format!(
        "{fenced}\nThe task is yours.{} When you have finished: hive task done {id}. To give it \
         back: hive task release {id}.",
        worktree.collect::<String>()
    )
}

pub fn list(Tasks { tasks, total }: &Tasks) -> String {
    if tasks.is_empty() {
        return "No tasks.".into();
    }
    let row = |task: &Task| {
        let worker = task.worker.as_ref().map(ToString::to_string);
        let addressee = task.handoff.as_ref().map(|terms| terms.to.to_string());
        let role = task.role.as_ref().map(|role| format!("@*/{role}"));
        [
            task.id.to_string(),
            if task.is_stalled {
                "stalled"
            } else {
                task.state.as_str()
            }
            .into(),
            format!("{:?}", task.priority).to_lowercase(),
            worker
                .or(addressee)
                .or(role)
                .unwrap_or_else(|| "anybody".into()),
            task.text.chars().take(TEXT_SHOWN).collect(),
        ]
    };
    let mut text = table(
        ["ID", "STATE", "PRIORITY", "WORKER", "TEXT"],
        tasks.iter().map(row),
    );
    if let more @ 1.. = total.saturating_sub(tasks.len() as u64) {
        text += &format!("\n{more} more: hive task list --limit {total}");
    }
    text
}
