//! What a waiting machine costs the relay, with TLS, and whom a revocation disturbs.

use std::{cell::Cell, rc::Rc, time::Duration};

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{Resource, getrlimit};
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::sleep};

use super::fleet::MACHINES_A_VAULT;
use crate::{
    plan::Plan,
    report::{Figure, Unit, grouped},
    systems::{
        Writer,
        hive::{Hive, machine_name},
        http::{Client, Identity, Place},
    },
    usage,
    wire::block_on,
};

/// For the database, the log and the benchmark's own requests.
const SPARE_FILES: usize = 100;
const SHARED_VAULTS: usize = 10;
/// Longer than a relay takes to notice a revocation.
const NOTICE_TIME: Duration = Duration::from_secs(2);

pub fn measure(plan: &Plan) -> Result<Vec<Figure>> {
    let (open_files, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let most = (open_files as usize).saturating_sub(SPARE_FILES);
    let mut hive = Hive::with_tls()?;
    let vaults = 0..plan.waiting_machines.min(most) / MACHINES_A_VAULT;
    let vaults = vaults.map(|vault| hive.enrol(&format!("v{vault}"), MACHINES_A_VAULT));
    let vaults = vaults.collect::<Result<Vec<_>>>()?;
    let mut figures = in_one_vault_each(&hive, &vaults)?;
    // The first vault has lost a machine.
    figures.push(in_several_vaults(&mut hive, &vaults[1..])?);
    Ok(figures)
}

fn in_one_vault_each(hive: &Hive, vaults: &[Vec<Identity>]) -> Result<Vec<Figure>> {
    let machines = vaults.concat();
    let before = usage::resident_megabytes(hive.relay.process.pid())?;
    let (after, in_vault, elsewhere) = block_on(async {
        let mut tasks = JoinSet::new();
        let entries = Rc::new(Cell::new(0));
        let answers: Vec<Rc<Cell<usize>>> = vaults.iter().map(|_| Rc::default()).collect();
        for (vault, answers) in vaults.iter().zip(&answers) {
            for machine in vault {
                let mut client = machine.connect().await?;
                let place = client.head().await?;
                tasks.spawn_local(follow(client, place, entries.clone(), answers.clone()));
            }
        }
        // Buffers that have carried an entry take more memory than fresh ones.
        let mut writer = machines[0].connect().await?;
        for vault in vaults {
            writer.act_as(&vault[0]);
            writer.append_new(0..1).await?;
        }
        until_waiting(hive, &mut tasks, &entries).await?;
        let after = usage::resident_megabytes(hive.relay.process.pid())?;

        answers.iter().for_each(|it| it.set(0));
        let revoked = format!("/v1/admin/machines/{}", machine_name("v0", 0));
        writer.act_as(&hive.admin);
        writer.request("DELETE", &revoked, b"").await?;
        sleep(NOTICE_TIME).await;
        ensure!(
            tasks.try_join_next().is_some() && tasks.try_join_next().is_none(),
            "the revocation should end exactly one machine's reading"
        );
        let elsewhere: usize = answers[1..].iter().map(|it| it.get()).sum();
        Ok((after, answers[0].get(), elsewhere))
    })?;
    let count = grouped(machines.len() as f64);
    let peak = usage::peak_megabytes(hive.relay.process.pid())?;
    Ok(vec![
        Figure::new(
            "memory",
            &format!("The relay's peak memory with {count} waiting machines"),
            Unit::Megabytes,
            [peak],
        ),
        Figure::new(
            "woken.vault",
            "Other waits that one revocation ends, in the machine's vault",
            Unit::Count,
            [in_vault as f64],
        ),
        Figure::new(
            "woken.elsewhere",
            "The same in all other vaults",
            Unit::Count,
            [elsewhere as f64],
        ),
        Figure::new(
            "machine",
            "A machine that waits in one vault",
            Unit::Kilobytes,
            [(after - before) * 1e3 / machines.len() as f64],
        ),
    ])
}

/// It ends when it is refused.
async fn follow(
    mut client: Client,
    mut place: Place,
    entries: Rc<Cell<usize>>,
    early_answers: Rc<Cell<usize>>,
) -> Result<()> {
    loop {
        let asked = std::time::Instant::now();
        let page = client.follow(&place).await?;
        entries.update(|count| count + page.entries.len());
        place = page.place();
        if asked.elapsed().as_secs() < Place::WAIT_SECONDS {
            early_answers.update(|count| count + 1);
        }
    }
}

/// The vaults are put in groups, and each machine joins the rest of its group.
fn in_several_vaults(hive: &mut Hive, vaults: &[Vec<Identity>]) -> Result<Figure> {
    let size = SHARED_VAULTS.min(vaults.len());
    hive.relay.sql(&format!(
        "with grouped as (
             select id, (substr(name, 2)::integer - 1) / {size} as team
             from vaults where name ~ '^v[1-9]'
         )
         insert into memberships (vault_id, machine_id, joined_seq, fetched_seq)
         select other.id, machine_id, 0, 0
         from memberships join grouped own on own.id = vault_id join grouped other using (team)
         on conflict do nothing"
    ));
    hive.relay.stop();
    hive.relay.resume();
    let groups = vaults.chunks_exact(size);
    let machines = groups.len() * size * MACHINES_A_VAULT;
    let before = usage::resident_megabytes(hive.relay.process.pid())?;
    let after = block_on(async {
        let mut tasks = JoinSet::new();
        let entries = Rc::new(Cell::new(0));
        for group in groups {
            let names = Vec::from_iter(group.iter().map(|vault| vault[0].vault.clone()));
            let reads = start_reads(&group[0][0], &names).await?;
            for machine in group.concat() {
                let client = machine.connect().await?;
                tasks.spawn_local(follow_all(client, reads.clone(), entries.clone()));
            }
            group[0][0].connect().await?.append_new(1..2).await?;
        }
        until_waiting(hive, &mut tasks, &entries).await?;
        usage::resident_megabytes(hive.relay.process.pid())
    })?;
    Ok(Figure::new(
        "machine.several",
        &format!("A machine that waits in {size} vaults"),
        Unit::Kilobytes,
        [(after - before) * 1e3 / machines as f64],
    ))
}

async fn start_reads(member: &Identity, vaults: &[String]) -> Result<Vec<Value>> {
    let mut client = member.connect().await?;
    let mut reads = Vec::new();
    for vault in vaults {
        client.act_as(&Identity {
            vault: vault.clone(),
            ..member.clone()
        });
        let place = client.head().await?;
        reads.push(json!({
            "vault": vault, "cursor": place.cursor, "wait": Place::WAIT_SECONDS, "ack": true,
            "access_epoch": place.access_epoch, "live_epoch": place.live_epoch,
        }));
    }
    Ok(reads)
}

async fn follow_all(
    mut client: Client,
    mut reads: Vec<Value>,
    entries: Rc<Cell<usize>>,
) -> Result<()> {
    loop {
        let answer = client.post("/v1/reads", &json!({"reads": reads})).await?;
        for result in answer["results"].as_array().context("no results")? {
            let read = reads.iter_mut().find(|it| it["vault"] == result["vault"]);
            read.context("an answer for another vault")?["cursor"] =
                result["page"]["cursor"].clone();
            let page = result["page"]["entries"].as_array().context("no page")?;
            entries.update(|count| count + page.len());
        }
    }
}

/// Returns once every machine has had its entry and is waiting again.
async fn until_waiting(
    hive: &Hive,
    machines: &mut JoinSet<Result<()>>,
    entries: &Cell<usize>,
) -> Result<()> {
    let mut admin = hive.admin.connect().await?;
    let all_open = format!("hive_open_reads {}\n", machines.len());
    for _ in 0..600 {
        sleep(Duration::from_millis(100)).await;
        if let Some(ended) = machines.try_join_next() {
            ended?.context("a machine has stopped reading")?;
        }
        let metrics = str::from_utf8(admin.request("GET", "/metrics", b"").await?)?;
        if entries.get() == machines.len() && metrics.contains(&all_open) {
            return Ok(());
        }
    }
    anyhow::bail!(
        "{} of {} machines got their entry, or not all went on waiting",
        entries.get(),
        machines.len()
    )
}
