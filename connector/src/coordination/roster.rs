//! Who is working in the vault.

use anyhow::Result;
use hive_protocol::{
    address::{Address, Author},
    presence::{DetailedRoster, MemberDetail, WorkerDetail},
    terminal::table,
    time::format_age,
};

use crate::{home::vault_id::VaultId, store::clock, workstation::Workstation};

/// The roster, and a table of it. Statuses and branches are other machines' text.
pub async fn fetch(workstation: &Workstation, vault: &VaultId) -> Result<(DetailedRoster, String)> {
    let roster = workstation.routes(vault)?.detailed_roster().await?;
    let relay_now = workstation
        .store
        .read(|db| clock::relay_now(db, vault.relay()))?;
    let ago = |time| format!("{} ago", format_age(relay_now - time));
    let cell = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let workers = roster.workers.iter().map(
        |WorkerDetail {
             worker,
             state,
             person,
         }| {
            let status = if worker.live {
                worker.status.clone()
            } else {
                Some("out of touch".into())
            };
            let role = worker.role.as_ref().map(ToString::to_string);
            [
                format!("@{}/{}", worker.machine, worker.worker),
                cell(role),
                cell(status),
                cell(worker.branch.clone()),
                ago(worker.last_seen_at),
                cell(state.filter(|_| worker.live).map(|it| it.as_str().into())),
                cell(person.as_ref().map(ToString::to_string)),
            ]
        },
    );
    let empty = roster
        .machines
        .iter()
        .filter(|MemberDetail { member, .. }| {
            roster
                .workers
                .iter()
                .all(|it| it.worker.machine != member.machine)
        });
    let empty = empty.map(|MemberDetail { member, person }| {
        [
            format!("@{}", member.machine),
            cell(None),
            "no workers".into(),
            cell(None),
            ago(member.last_seen_at),
            cell(None),
            cell(person.as_ref().map(ToString::to_string)),
        ]
    });
    let text = table(
        [
            "WORKER",
            "ROLE",
            "STATUS",
            "BRANCH",
            "LAST SEEN",
            "STATE",
            "PERSON",
        ],
        workers.chain(empty),
    );
    Ok((roster, text))
}

/// `None` if its machine has left the vault, and so cannot be addressed.
pub async fn address_of(
    workstation: &Workstation,
    vault: &VaultId,
    worker: &Author,
) -> Result<Option<Address>> {
    let machines = workstation.routes(vault)?.roster().await?.machines;
    let is_member = machines.iter().any(|it| it.machine == worker.machine);
    Ok(is_member.then(|| worker.address()))
}
