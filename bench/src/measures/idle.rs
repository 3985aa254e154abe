//! A connected connector with every feature on, a full bus, a live agent and nothing to do.

use anyhow::{Context, Result, ensure};
use hive_tests::{Relay, VAULT, WebhookServer};
use nix::unistd::Pid;

use super::bus::with_full_bus;
use crate::{
    plan::Plan,
    report::{Figure, Unit},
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
    let relay = Relay::builder().private().encrypted(true);
    let relay = relay.args(&["--tls-self-signed"]).start();
    let (desk, _agent) = with_full_bus(&relay, "desk");
    let webhook = WebhookServer::start();
    desk.hive(&["link", VAULT, "--knowledge", "on"]).ok();
    desk.hive(&["notify", "add", &webhook.url]).ok();
    desk.join_with_code(&relay.url, &relay.invite("second", &[]))
        .ok();
    std::fs::write(desk.checkout.join("changed.txt"), "for the radar\n")?;
    // It has reloaded its settings several times, which it seldom does in real use.
    desk.hive(&["stop"]).ok();
    desk.hive(&["send", "for screening and sealing"]).ok();
    desk.settle();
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
            "private",
            "Of that, its own data and not its program's file",
            Unit::Megabytes,
            [usage::private_megabytes(connector)?],
        ),
        Figure::new(
            "cpu",
            "Idle connector, share of a core",
            Unit::Percent,
            [percent],
        ),
    ])
}
