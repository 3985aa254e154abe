//! What sealing and opening cost, and a catch-up in an encrypted vault beside one in a plain vault.

use anyhow::{Result, ensure};
use chrono::Utc;
use hive_protocol::{
    entry::{NewEntry, Privacy},
    limits,
    raw::RawEntry,
};
use hive_tests::{Relay, VAULT, Workstation};
use serde_json::json;

use super::{catch_up, time_runs};
use crate::{
    plan::Plan,
    report::{Figure, Unit, grouped},
    workload,
};

fn entry(number: u64) -> Result<NewEntry> {
    let key = str::from_utf8(&workload::key(number))?.parse()?;
    Ok(NewEntry::message(
        key,
        "writer".parse()?,
        &workload::body(number).text,
    ))
}

/// Stopped readers behind a backlog. The machines are dropped first.
struct Vault {
    readers: Vec<Workstation>,
    sender: Workstation,
    _relay: Relay,
}

impl Vault {
    fn fill(plan: &Plan, is_encrypted: bool) -> Result<Self> {
        let relay = Relay::builder()
            .private()
            .encrypted(is_encrypted)
            .args(&["--rate-limit", "0"])
            .start();
        let join = |name: &str| {
            let mut machine = Workstation::joined(&relay, name);
            machine.settle();
            machine.stop();
            machine
        };
        let readers = (0..plan.runs)
            .map(|run| join(&format!("desk-{run}")))
            .collect();
        let sender = join("sender");
        let keyring = is_encrypted.then(|| sender.keyring());
        let api = relay
            .anonymous()
            .with_token(sender.hive(&["token"]).ok().trim());
        for numbers in Vec::from_iter(0..plan.backlog).chunks(limits::BATCH_ENTRIES) {
            let mut entries = Vec::new();
            for number in numbers {
                let plain = RawEntry::from(entry(*number)?);
                entries.push(match &keyring {
                    Some(keyring) => keyring.seal_entry(&plain, Vec::new(), Utc::now())?,
                    None => plain,
                });
            }
            api.post(
                &format!("/v1/vaults/{VAULT}/entries"),
                json!({"entries": entries}),
            )
            .ok();
        }
        Ok(Self {
            readers,
            sender,
            _relay: relay,
        })
    }
}

fn costs(plan: &Plan, sender: &Workstation) -> Result<Vec<Figure>> {
    let keyring = sender.keyring();
    let mut private = RawEntry::from(NewEntry {
        to: Some("@desk-0".parse()?),
        privacy: Some(Privacy::Private),
        ..entry(0)?
    });
    let recipient = keyring.log().machines().next();
    recipient
        .into_iter()
        .for_each(|(id, _)| private.bind_to(id));
    let mut figures = Vec::new();
    for (id, name, entry) in [
        ("team", "an entry", entry(0)?.into()),
        ("private", "a private entry", private),
    ] {
        let seal = || keyring.seal_entry(&entry, Vec::new(), Utc::now());
        let sealed = seal()?;
        let sealing = time_runs(plan, plan.samples, || Ok(seal().map(drop)?))?;
        let opening = time_runs(plan, plan.samples, || {
            ensure!(
                keyring.open_body(&sealed.body)?.sent.body == entry.body,
                "it opened as another text"
            );
            Ok(())
        })?;
        for (verb, millis) in [("Sealing", sealing), ("Opening", opening)] {
            let id = format!("{}.{id}", verb.to_lowercase());
            figures.push(Figure::new(
                &id,
                &format!("{verb} {name}"),
                Unit::Micros,
                millis.iter().map(|it| it * 1e3),
            ));
        }
    }
    Ok(figures)
}

pub fn measure(plan: &Plan) -> Result<Vec<Figure>> {
    let (mut plain, mut encrypted) = (Vault::fill(plan, false)?, Vault::fill(plan, true)?);
    let mut figures = costs(plan, &encrypted.sender)?;
    let mut rates = [Vec::new(), Vec::new()];
    for pair in plain.readers.iter_mut().zip(&mut encrypted.readers) {
        for (reader, rates) in [pair.0, pair.1].into_iter().zip(&mut rates) {
            rates.push(catch_up::rate(reader, plan.backlog)?);
            reader.stop();
        }
    }
    let size = grouped(plan.backlog as f64);
    let [plain, encrypted] = rates;
    let rate = |id, rates| {
        Figure::new(
            id,
            &format!("Catching up on {size} entries, {id}"),
            Unit::PerSecond,
            rates,
        )
    };
    let (plain, encrypted) = (rate("plain", plain), rate("encrypted", encrypted));
    let ratio = Figure::ratio(
        "ratio",
        "The time for encrypted against plain",
        &plain,
        &encrypted,
    );
    figures.extend([plain, encrypted, ratio]);
    Ok(figures)
}
