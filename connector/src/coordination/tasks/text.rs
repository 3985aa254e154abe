//! How tasks read. Their texts and paths are other machines' text, and stand inside a fence.

use std::path::Path;

use hive_protocol::{
    task::{Task, TaskState, Tasks},
    terminal::{pluralize, table},
};

use super::{Next, Outcome};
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
        None if task.state == TaskState::Blocked => {
            format!("Finish what it waits for, or drop it with `hive task cancel {id}`.")
        }
        None => format!("Take it with `hive task next`, or drop it with `hive task cancel {id}`."),
    };
    format!("{} Nobody has taken it. {next_step}", state(task))
}

pub fn next(Outcome { next, obstacles }: &Outcome) -> String {
    let text = match next {
        Next::Taken {
            task,
            worktree,
            original,
        } => taken(task, worktree.as_deref(), original.as_deref()),
        Next::None => "No task is ready for you. An open task is passed over if it is for another \
            role, or if another worker has leased its paths."
            .into(),
        Next::Paused => "The relay was restored, and the queue waits for the machines to say what \
            they have taken. Try again in a minute."
            .into(),
    };
    obstacles
        .iter()
        .fold(text, |text, obstacle| text + "\n" + obstacle)
}

fn taken(task: &Task, worktree: Option<&Path>, original: Option<&Task>) -> String {
    let id = task.id;
    let mut lines: String = task
        .paths
        .iter()
        .map(|path| format!("leased to you: {path}\n"))
        .collect();
    if let Some(terms) = task.handoff.as_ref().filter(|_| worktree.is_none()) {
        lines.extend(
            terms
                .branch
                .iter()
                .map(|branch| format!("branch: {branch}\n")),
        );
        lines.extend(
            terms
                .commit
                .iter()
                .map(|commit| format!("commit: {commit}\n")),
        );
    }
    let mut text = fenced(task, lines);
    text.extend(
        original.map(|it| format!("\nIt continues this task:\n{}", fenced(it, String::new()))),
    );
    text += "\nThe task is yours.";
    text.extend(worktree.map(|path| format!(" The work is in {}.", path.display())));
    text + &format!(
        " When you have finished: hive task done {id}. To give it back: hive task release {id}."
    )
}

fn fenced(task: &Task, lines: String) -> String {
    let origin = format!("a task from {}, id {}", task.from, task.id);
    let text = lines + &fence::file_lines(&task.files) + &task.text;
    fence::around(&text, &origin, &fence::saving_hint(&task.files, task.id))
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
