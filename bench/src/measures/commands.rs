//! Whole `hive` processes, before and after the history on their machine grows tenfold.

use anyhow::{Result, ensure};
use hive_tests::{Run, VAULT, Workstation};
use serde_json::json;

use super::{MOST_GROWTH, catch_up::wait_until_fetched, time_runs};
use crate::{
    plan::Plan,
    report::{Figure, Unit, grouped},
    systems::{
        System, Writer,
        hive::{Hive, machine_name},
    },
    wire::block_on,
    workload::Numbers,
};

const UNREAD: u64 = 10;
const HISTORY_BATCH: u64 = 1_000;

pub fn measure(plan: &Plan) -> Result<Vec<Figure>> {
    let (hive, numbers) = (Hive::start(1)?, Numbers::default());
    let desk = Workstation::joined(&hive.relay, "desk");
    let send = |to: String, requests: u64, batch: u64| {
        let mut client = block_on(hive.connect(0, batch))?;
        client.recipient = Some(to);
        (0..requests).try_for_each(|_| block_on(client.append_new(numbers.take(batch))))?;
        wait_until_fetched(&desk, numbers.taken())
    };
    let input =
        json!({"hook_event_name": "PostToolUse", "session_id": "bench", "cwd": desk.checkout, "tool_name": "Read"});
    let hook = || desk.command().args(["hook", "claude-code"]).run_with_input(input.to_string()).ok();

    // A hook is silent when it fails too, so first see it deliver.
    hook();
    send("@desk".into(), 1, 1)?;
    ensure!(!hook().trim().is_empty(), "the hook did not deliver a waiting entry");
    send("@desk/reader".into(), 1, UNREAD)?;

    let costs = |size: u64| -> Result<[Figure; 2]> {
        // Addressed elsewhere, so that it is stored here and nobody has to read it.
        let requests = size.saturating_sub(numbers.taken()).div_ceil(HISTORY_BATCH);
        send(format!("@{}", machine_name(VAULT, 0)), requests, HISTORY_BATCH)?;
        let hooks = time_runs(plan, plan.samples / 4, || {
            ensure!(hook().trim().is_empty(), "the hook spoke with nothing waiting");
            Ok(())
        })?;
        let inboxes = time_runs(plan, plan.samples / 4, || {
            let page = desk.json(&["inbox", "--as", "reader", "--peek"]);
            ensure!(page["entries"].as_array().map(Vec::len) == Some(UNREAD as usize), "the inbox is not as sent");
            Ok(())
        })?;
        let stored = grouped(size as f64);
        Ok([
            Figure::new("hook", &format!("`hive hook` with nothing waiting, {stored} stored"), Unit::Millis, hooks),
            Figure::new("inbox", &format!("`hive inbox` with {UNREAD} unread, {stored} stored"), Unit::Millis, inboxes),
        ])
    };
    let ([small_hook, small_inbox], [hook, inbox]) = (costs(plan.local_history / 10)?, costs(plan.local_history)?);
    let hooks = Figure::growth(small_hook, hook.at_most(10.0).aiming_at(3.0), MOST_GROWTH);
    Ok([hooks, Figure::growth(small_inbox, inbox, MOST_GROWTH)].concat())
}
