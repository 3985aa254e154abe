//! Checks everything that this machine depends on, and names the fix for each finding.

use std::{fs::File, io::Write, path::Path};

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use hive_protocol::{
    admin::Vaults, capability, enrolment::is_loopback, terminal::pluralize, time::format_age,
};

use super::{
    findings::{Findings, Verdict},
    hosts,
    status::Status,
};
use crate::{
    home::{
        Home,
        config::{Guard, Radar},
    },
    leanctx::{Adapter, Install},
    relay::{Failure, Remote},
    runs::{Definitions, Sandbox},
    store::recovery,
    workstation::Workstation,
};

const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(5);
const NOTICEABLE_SKEW: TimeDelta = TimeDelta::seconds(60);
const ROOM_TO_WORK: usize = 256 * 1024;
/// More than one page behind.
const NOTICEABLE_BACKLOG: u64 = 1_000;

pub async fn examine(workstation: &Workstation, folder: &Path) -> Result<Findings> {
    let mut found = Findings::default();
    for remote in &workstation.remotes {
        check_relay(remote, &mut found).await?;
        check_radar(workstation, remote, &mut found).await?;
    }
    check_disk(&workstation.home, &mut found);
    check_bus(workstation, &mut found);
    check_state(&Status::of(workstation, None)?, &mut found);
    hosts::check(&workstation.home, folder, &mut found).await?;
    check_sandboxes(workstation, &mut found).await;
    Ok(found)
}

async fn check_relay(remote: &Remote, found: &mut Findings) -> Result<()> {
    let client = remote.client()?;
    let relay = &remote.credentials.relay;
    let health = match client.transport.within(TIMEOUT).health().await {
        Ok(health) => health,
        Err(failure) => {
            let is_tls = matches!(failure, Failure::Certificate(_));
            found.add(
                if is_tls { "tls" } else { "relay" },
                Verdict::Failed,
                failure,
            );
            return Ok(());
        }
    };
    let skew = Utc::now() - health.now;
    found.add("relay", Verdict::Ok, format!("{} answers.", relay.url));
    match (relay.url.scheme(), &relay.fingerprint) {
        ("https", Some(_)) => found.add(
            "tls",
            Verdict::Ok,
            "The certificate's key is the one that the invite named.",
        ),
        ("https", None) => found.add(
            "tls",
            Verdict::Ok,
            "A trusted authority signed the certificate.",
        ),
        _ if is_loopback(&relay.url) => found.add(
            "tls",
            Verdict::Ok,
            "Not needed, since the relay is on this machine.",
        ),
        _ => found.add(
            "tls",
            Verdict::Warning,
            "Traffic is not encrypted. Start the relay with --tls-self-signed, and join again \
             with a new invite.",
        ),
    }
    if skew.abs() > NOTICEABLE_SKEW {
        let direction = if skew > TimeDelta::zero() {
            "ahead of"
        } else {
            "behind"
        };
        let message = format!(
            "This machine's clock is {} {direction} the relay's. Order and expiry do not depend \
             on it, but shown times do; turn on time synchronisation.",
            format_age(skew)
        );
        found.add("clock", Verdict::Warning, message);
    } else {
        found.add("clock", Verdict::Ok, "It agrees with the relay's.");
    }
    match client.vaults(TIMEOUT).await {
        Err(failure) => found.add("credential", Verdict::Failed, failure),
        Ok(Vaults { vaults }) => {
            found.add(
                "credential",
                Verdict::Ok,
                format!(
                    "The relay knows this machine as {}.",
                    remote.credentials.name
                ),
            );
            for vault in remote
                .credentials
                .vaults
                .keys()
                .filter(|vault| vaults.iter().all(|listed| listed.name != **vault))
            {
                found.add(
                    "credential",
                    Verdict::Failed,
                    format!(
                        "This machine is no longer a member of {vault}. Run `hive join` with a \
                         new invite to it, or `hive leave --only {vault}`."
                    ),
                );
            }
        }
    }
    Ok(())
}

/// An older relay takes no summaries and announces no leases, and nothing else would say so.
async fn check_radar(
    workstation: &Workstation,
    remote: &Remote,
    found: &mut Findings,
) -> Result<()> {
    let mut links = workstation
        .config
        .links
        .iter()
        .filter(|link| link.vault.relay() == remote.number);
    if !links.any(|link| link.radar == Radar::On || link.guard != Some(Guard::Off)) {
        return Ok(());
    }
    let capabilities = remote
        .client()?
        .transport
        .within(TIMEOUT)
        .capabilities()
        .await;
    if capabilities.is_ok_and(|all| !all.has(capability::WORKTREES)) {
        let message = format!(
            "{} is too old for the conflict radar and the guard. Upgrade hive-relay.",
            remote.url()
        );
        found.add("relay", Verdict::Warning, message);
    }
    Ok(())
}

/// Found by writing, since a quota or a reserve does not show in a disk's free space.
fn check_disk(home: &Home, found: &mut Findings) {
    let write = |mut file: File| {
        file.write_all(&vec![1; ROOM_TO_WORK])
            .and_then(|()| file.sync_data())
    };
    if let Err(error) = tempfile::tempfile_in(home.folder()).and_then(write) {
        let error = anyhow::Error::new(error).context("Nothing can be sent or fetched");
        found.add("state", Verdict::Failed, recovery::explain(&error, home));
    }
}

fn check_bus(workstation: &Workstation, found: &mut Findings) {
    let install = Install::find(&workstation.config);
    let folder = install.agents_dir();
    match Adapter::examine(&install) {
        Err(error) => found.add("bus", Verdict::Failed, error),
        Ok(_) if !folder.exists() => {
            let message = format!(
                "There is no LeanCTX bus at {}. Hive will use one if it appears; other agents \
                 take part through `hive setup`.",
                folder.display()
            );
            found.add("bus", Verdict::Ok, message);
        }
        Ok(agents) if agents.has_older_version => {
            let message = "Some agents here run a LeanCTX older than 3.12, which does not say \
                whether an agent chose its role, so entries for a role do not reach them. Upgrade \
                LeanCTX and restart them.";
            found.add("bus", Verdict::Warning, message);
        }
        Ok(agents) => found.add(
            "bus",
            Verdict::Ok,
            format!(
                "LeanCTX's bus at {} has {}.",
                folder.display(),
                pluralize(agents.count as u64, "live agent", "live agents")
            ),
        ),
    }
    for link in workstation
        .config
        .links
        .iter()
        .filter(|link| install.withholds_in(&link.path))
    {
        let message = format!(
            "A LeanCTX policy or governed mode applies in {}, so LeanCTX marks Hive's entries \
             read without showing them. Give these agents `hive mcp` and the hooks, with `hive \
             setup`.",
            link.path.display()
        );
        found.add("bus", Verdict::Warning, message);
    }
}

fn check_state(status: &Status, found: &mut Findings) {
    match status.connector.pid {
        Some(pid) => found.add(
            "connector",
            Verdict::Ok,
            format!("It runs as process {pid}."),
        ),
        None => found.add(
            "connector",
            Verdict::Warning,
            "It is not running. `hive service install` keeps it running, and `hive connect` runs \
             it now.",
        ),
    }
    for vault in &status.vaults {
        let name = &vault.name;
        let behind = vault.head.saturating_sub(vault.fetched_seq);
        if vault.links.is_empty() {
            found.add(
                "links",
                Verdict::Warning,
                format!("No checkout is linked to {name}. Run `hive link {name}` in one."),
            );
        }
        for link in vault.links.iter().filter(|link| !link.is_missing()) {
            found.add(
                "links",
                Verdict::Ok,
                format!("{} is linked to {name}.", link.path.display()),
            );
        }
        let figures = format!(
            "{name} has {} to send and {behind} to fetch.",
            pluralize(vault.queued, "entry", "entries")
        );
        if (vault.queued > 0 && !status.is_connected(vault))
            || vault.queued.max(behind) > NOTICEABLE_BACKLOG
        {
            found.add(
                "backlog",
                Verdict::Warning,
                format!(
                    "{figures} They move once the connector reaches the relay; `hive flush` waits \
                     for that."
                ),
            );
        } else {
            found.add("backlog", Verdict::Ok, figures);
        }
    }
    for problem in &status.problems {
        let is_link = problem.topic == "link";
        found.add(
            if is_link { "links" } else { "connector" },
            if is_link {
                Verdict::Failed
            } else {
                Verdict::Warning
            },
            &problem.message,
        );
    }
    if !status.undelivered.is_empty() {
        found.add(
            "backlog",
            Verdict::Warning,
            "Some entries did not get through. `hive status` says which, and why.",
        );
    }
}

async fn check_sandboxes(workstation: &Workstation, found: &mut Findings) {
    let definitions = match Definitions::load(&workstation.home) {
        Ok(definitions) => definitions,
        Err(error) => return found.add("checks", Verdict::Failed, format!("{error:#}")),
    };
    for (vault, checks) in &definitions.vaults {
        for (name, definition) in checks {
            let subject = format!("The check {name} of {vault}");
            match Sandbox::prove(definition, &workstation.home).await {
                Ok(_) => found.add(
                    "checks",
                    Verdict::Ok,
                    format!("{subject} starts in its sandbox."),
                ),
                Err(error) => found.add(
                    "checks",
                    Verdict::Failed,
                    format!("{subject} cannot run: {error:#}"),
                ),
            }
        }
    }
}
