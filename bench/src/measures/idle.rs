//! A connected connector with a linked checkout, a full bus, a live agent and nothing to do.

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;

use super::bus::with_full_bus;
use crate::{
    plan::Plan,
    report::{Figure, Unit},
    systems::{System, hive::Hive},
    usage,
};

/// In percent, with the programs that it has run.
pub fn share_of_core(plan: &Plan, connector: Pid) -> Result<f64> {
    std::thread::sleep(plan.idle_time / 20);
    let before = usage::cpu(connector)?;
    std::thread::sleep(plan.idle_time);
    Ok((usage::cpu(connector)? - before).div_duration_f64(plan.idle_time) * 100.0)
}

pub fn measure(plan: &Plan) -> Result<Vec<Figure>> {
    let hive = Hive::start(0)?;
    let (desk, _agent) = with_full_bus(&hive.relay, "desk");
    let connector = desk
        .connector_pid()
        .context("the connector is not running")?;
    let percent = share_of_core(plan, connector)?;
    let peak = usage::peak_megabytes(connector)?;
    ensure!(
        desk.json(&["status"])["connected"] == true,
        "the connector was not connected"
    );
    Ok(vec![
        Figure::new(
            "memory",
            "Idle connector, peak memory",
            Unit::Megabytes,
            [peak],
        ),
        Figure::new(
            "cpu",
            "Idle connector, share of a core",
            Unit::Percent,
            [percent],
        ),
    ])
}
