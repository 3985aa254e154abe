//! Joining a relay, and leaving it.

pub mod link;
mod succession;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use hive_protocol::{
    enrolment::{EnrolRequest, Enrolment, InviteCode},
    log::{Page, ReadQuery},
    names::{MachineName, VaultName},
    problem::Code,
    time::delta,
};
use reqwest::Method;
use url::Url;

use crate::{
    client::{
        Failure, PATIENTLY, Transport, in_vault,
        token::{self, Purpose},
    },
    home::{
        Home,
        config::Config,
        control,
        credentials::{self, Credentials, Endpoint},
    },
    station::Station,
    store::vaults,
};

/// Holds a new secret until the relay has answered, so that a lost answer does not cost the invite.
const UNCONFIRMED_SECRET: &str = "unconfirmed-secret.json";

pub struct Joining {
    pub url: String,
    pub code: InviteCode,
    pub name: Option<MachineName>,
    pub allow_http: bool,
    pub ca_pem: Option<String>,
    pub new_identity: bool,
    pub since: Option<Duration>,
    /// Where the command was run.
    pub folder: PathBuf,
}

pub async fn join(home: &Home, joining: Joining) -> Result<(Station, VaultName)> {
    let (url, existing) = (relay_url(&joining.url, joining.allow_http)?, Credentials::load(home)?);
    // Opened first, so that state which cannot be used does not cost the invite.
    Config::load(home)?;
    crate::store::Store::open(home)?;
    let ca_pem = joining.ca_pem.or_else(|| existing.as_ref()?.relay.ca_pem.clone());
    let relay = Endpoint { url, fingerprint: joining.code.fingerprint.clone(), ca_pem };
    let transport = Transport::new(&relay, None)?;
    let relay_id = transport.health().await?.relay_id;
    let kept = existing.as_ref().filter(|_| !joining.new_identity);
    if let Some(kept) = kept {
        ensure!(
            kept.relay_id == relay_id,
            "this machine belongs to a different relay, at {}. To use both, give each its own HIVE_HOME; to move, pass --new-identity",
            kept.relay.url
        );
    }
    let host_name = || MachineName::nearest(&nix::unistd::gethostname().unwrap_or_default().to_string_lossy());
    let name = joining.name.or_else(|| Some(existing.as_ref()?.name.clone())).unwrap_or_else(host_name);
    let enrol = async |secret: String| -> Result<(Enrolment, String), Failure> {
        let request =
            EnrolRequest { invite: joining.code.to_string(), name: Some(name.clone()), secret: Some(secret.clone()) };
        Ok((
            transport
                .json(transport.send(transport.request(Method::POST, "v1/machines").json(&request)).await?)
                .await?,
            secret,
        ))
    };
    // The same secret adds a vault, and also wins the same identity back from a restored relay.
    let (enrolment, secret) = match enrol(kept.map_or_else(|| new_secret(home), |kept| Ok(kept.secret.clone()))?).await
    {
        Err(failure) if failure.code() == Some(Code::MachineRevoked) => {
            std::fs::remove_file(home.path(UNCONFIRMED_SECRET)).ok();
            enrol(new_secret(home)?).await?
        }
        outcome => outcome?,
    };

    let same_machine =
        existing.as_ref().filter(|old| old.machine_id == enrolment.machine_id && old.relay_id == relay_id);
    let mut vaults = enrolment.starts_at.clone();
    vaults.extend(same_machine.map(|old| old.vaults.clone()).unwrap_or_default());
    let credentials = Credentials {
        format: credentials::FORMAT,
        relay,
        relay_id,
        machine_id: enrolment.machine_id,
        name: enrolment.name,
        secret,
        vaults,
    };
    if existing.as_ref().is_none_or(|old| old.secret != credentials.secret) {
        control::stop(home)?;
        token::forget(home);
    }
    credentials.save(home)?;
    std::fs::remove_file(home.path(UNCONFIRMED_SECRET)).ok();
    let mut station = Station::open(home, Purpose::Command)?;
    if same_machine.is_none() {
        succession::take_over(&mut station, existing.as_ref(), &enrolment.vault, &joining.folder).await?;
    }
    match joining.since.zip(enrolment.starts_at.get(&enrolment.vault)) {
        Some((since, start)) => link::reach_back(&mut station, &enrolment.vault, *start - delta(since))?,
        None => mark_place(&station, &enrolment.vault).await?,
    }
    Ok((station, enrolment.vault))
}

fn relay_url(text: &str, allow_http: bool) -> Result<Url> {
    let url = Url::parse(&format!("{}/", text.trim().trim_end_matches('/'))).ok();
    let url =
        url.filter(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none() && url.fragment().is_none());
    let url = url.context("the relay's address is not valid; write it as https://HOST:PORT")?;
    ensure!(
        url.scheme() == "https" || allow_http || hive_protocol::enrolment::is_loopback(&url),
        "{url} would carry this machine's secret and entries unencrypted. Use https (`hive-relay --tls-self-signed` needs no domain), or pass --allow-http on a network that you trust"
    );
    Ok(url)
}

fn new_secret(home: &Home) -> Result<String> {
    let secret = home
        .read_json(UNCONFIRMED_SECRET)
        .unwrap_or_else(|| format!("hive_secret_{}", hex::encode(rand::random::<[u8; 32]>())));
    home.write_json(UNCONFIRMED_SECRET, &secret)?;
    Ok(secret)
}

/// Takes a cursor at once, so that even a connector which starts much later learns what it has missed.
async fn mark_place(station: &Station, vault: &VaultName) -> Result<()> {
    let (client, query) = (
        station.client()?,
        ReadQuery { from: station.credentials.vaults.get(vault).copied(), limit: Some(1), ..ReadQuery::default() },
    );
    match client.within(PATIENTLY, client.get::<Page>(&in_vault(vault, "entries"), &query)).await {
        Ok(page) if page.entries.is_empty() => station.store.write(|db| match vaults::progress(db, vault)?.cursor {
            None => vaults::advance(db, vault, &page, None),
            Some(_) => Ok(()),
        }),
        _ => Ok(()),
    }
}

/// Retires the machine. What it has counted stays marked as counted, for a later join.
pub async fn leave(station: &Station) -> Result<()> {
    let client = station.client()?;
    match client.within(PATIENTLY, client.send(Method::DELETE, "v1/machines/self", |request| request)).await {
        Err(failure) if failure.code() != Some(Code::MachineRevoked) => return Err(failure.into()),
        _ => control::stop(&station.home)?,
    };
    token::forget(&station.home);
    Config::update(&station.home, |config| Ok(std::mem::take(&mut config.links)))?;
    Ok(std::fs::remove_file(station.home.path(credentials::FILE))?)
}
