//! What the conflict radar and the guard cost, and how soon a warning comes.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hive_tests::{Project, Relay, Run, Workstation, eventually, replace_line};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{idle::share_of_core, millis_since, time_runs};
use crate::{
    plan::Plan,
    report::{Figure, Unit, grouped, quantile},
};

const SMALL_CHECKOUT: usize = 1_000;
const FILES_A_FOLDER: usize = 10;
const CHANGED_FILES: usize = 200;
const LEASES: usize = 100;
const WORKTREES_A_MACHINE: usize = 50;
/// Lets both connectors fall idle before each edit.
const PAUSE: Duration = Duration::from_millis(700);

fn path(file: usize) -> String {
    let folder = file / FILES_A_FOLDER;
    format!("src/part{}/module{folder}/file{file}.txt", folder / 100)
}

pub fn measure(plan: &Plan) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for files in [SMALL_CHECKOUT, plan.checkout_files] {
        let relay = Relay::builder().private().start();
        let project = Project::with_files((0..files).map(path));
        let [laptop, desk] = ["laptop", "desk"].map(|name| project.workstation(&relay, name));
        let size = format!("{} files", grouped(files as f64));
        let delays = warning_delays(plan, &laptop, &desk)?;
        let label = format!("Saved edit to a warning on the other machine, {size}");
        figures.push(Figure::new("warning", &label, Unit::Millis, delays));
        if files == plan.checkout_files {
            figures.extend(guard(plan, &laptop, &desk)?);
            let connector = desk
                .connector_pid()
                .context("the connector is not running")?;
            // Long enough to take in the captures that back up the file events.
            let shares = plan.repeat(|| share_of_core(plan, connector))?;
            let mean = shares.iter().sum::<f64>() / shares.len() as f64;
            let label = format!("Connector with an idle agent, {size}, share of a core");
            figures.push(Figure::new("idle", &label, Unit::Percent, [mean]));
        }
    }
    Ok([figures, comparing(plan)?].concat())
}

/// No hook reports these edits, so the connector has to notice them.
fn warning_delays(plan: &Plan, laptop: &Workstation, desk: &Workstation) -> Result<Vec<f64>> {
    let samples = plan.samples.div_ceil(20);
    (0..samples * plan.runs).for_each(|file| replace_line(&desk.checkout, &path(file), 10, "desk"));
    desk.overlap(&["--as", "reader"]);
    let mut files = 0..;
    plan.repeat(|| {
        let mut delays = Vec::new();
        for file in files.by_ref().take(samples) {
            std::thread::sleep(PAUSE);
            let started = Instant::now();
            replace_line(&laptop.checkout, &path(file), 10, "laptop");
            let warning = desk.receive("reader", 1).concat();
            delays.push(millis_since(started));
            ensure!(
                warning.contains(&path(file)),
                "the wrong warning came: {warning}"
            );
        }
        Ok(quantile(&delays, 0.5))
    })
}

fn guard(plan: &Plan, laptop: &Workstation, desk: &Workstation) -> Result<Vec<Figure>> {
    let leased: Vec<String> = (0..LEASES).map(path).collect();
    laptop
        .command()
        .args(["lease", "acquire", "--ttl", "1h"])
        .args(&leased)
        .run()
        .ok();
    desk.hive(&["link", hive_tests::VAULT, "--guard", "deny"])
        .ok();
    let hook = |file: usize| {
        let input = json!({
            "hook_event_name": "PreToolUse", "session_id": "bench", "cwd": desk.checkout,
            "tool_name": "Edit", "tool_input": {"file_path": desk.checkout.join(path(file))},
        });
        desk.command()
            .args(["hook", "claude-code"])
            .run_with_input(input.to_string())
            .ok()
    };
    eventually("the guard knows the leases", || {
        hook(0).contains("deny").then_some(())
    });
    let cases = [("free", LEASES, false), ("leased", LEASES - 1, true)];
    let figure = |(id, file, is_denied): (&str, usize, bool)| {
        let runs = time_runs(plan, plan.samples / 4, || {
            ensure!(
                hook(file).contains("deny") == is_denied,
                "the guard ruled wrongly"
            );
            Ok(())
        })?;
        let label = format!("Hook before an edit of a {id} file, {LEASES} leases");
        Ok(Figure::new(
            &format!("hook.{id}"),
            &label,
            Unit::Millis,
            runs,
        ))
    };
    cases.into_iter().map(figure).collect()
}

/// The other worktrees' summaries are cut from a real one that changes every file.
fn comparing(plan: &Plan) -> Result<Vec<Figure>> {
    let relay = Relay::builder()
        .private()
        .args(&["--rate-limit", "0"])
        .start();
    let project = Project::with_files((0..SMALL_CHECKOUT).map(path));
    let [mut laptop, mut desk] = ["laptop", "desk"].map(|name| project.workstation(&relay, name));
    laptop.stop();
    desk.stop();
    for file in 0..SMALL_CHECKOUT {
        for line in [5, 20, 35] {
            replace_line(&laptop.checkout, &path(file), line, "laptop");
        }
    }
    (0..CHANGED_FILES)
        .for_each(|file| replace_line(&desk.checkout, &path(file), 18 + file % 10, "desk"));
    laptop.overlap(&[]);
    let mut sender = relay.machine("sender");
    let mut page = sender.api.get(&sender.path("worktrees")).ok();
    let mut shared = page["worktrees"].as_array_mut().into_iter().flatten();
    let whole = shared
        .find(|it| it["machine"] == "laptop")
        .context("the laptop shared nothing")?["summary"]
        .take();
    let files = whole["files"]
        .as_array()
        .context("the summary has no files")?;
    laptop.hive(&["leave"]).ok();

    let mut figures: Vec<Figure> = Vec::new();
    let mut made = 0;
    for count in [0, plan.worktrees / 10, plan.worktrees] {
        for worktree in made..count {
            if worktree % WORKTREES_A_MACHINE == 0 {
                sender = relay.machine(&format!("sender-{worktree}"));
            }
            let mut summary = whole.clone();
            let own = files
                .iter()
                .cycle()
                .skip(worktree)
                .step_by(7)
                .take(CHANGED_FILES);
            summary["files"] = Value::from_iter(own.cloned());
            sender
                .api
                .put(
                    &sender.path(&format!("worktrees/{}", Uuid::new_v4())),
                    summary,
                )
                .ok();
        }
        made = count;
        let found = desk.overlap(&[])["overlaps"].as_array().map_or(0, Vec::len);
        ensure!(
            found >= count && (found == 0) == (count == 0),
            "{found} overlaps with {count} worktrees"
        );
        let runs = time_runs(plan, plan.samples / 20, || {
            let code = desk.hive(&["overlap", "--json"]).code;
            ensure!(matches!(code, Some(0 | 3)), "`hive overlap` failed");
            Ok(())
        })?;
        let label =
            format!("`hive overlap` against {count} worktrees of {CHANGED_FILES} changed files");
        let figure = Figure::new("overlap", &label, Unit::Millis, runs);
        let comparing = figures.first().map(|alone| {
            Figure::new(
                "comparing",
                "Of that, reading and comparing the others",
                Unit::Millis,
                [figure.value - alone.value],
            )
        });
        figures.push(figure);
        figures.extend(comparing);
    }
    Ok(figures)
}
