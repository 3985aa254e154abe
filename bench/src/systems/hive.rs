//! A relay with its own Postgres, set up as it ships but for the rate limit.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use hive_tests::{Relay, RelayBuilder, VAULT, Workstation};
use serde_json::json;
use tokio_rustls::{
    TlsConnector,
    rustls::{
        ClientConfig, RootCertStore,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, pem::PemObject},
    },
};

use super::{
    System,
    http::{Client, Identity},
};
use crate::{usage, wire::block_on, workload};

pub struct Hive {
    pub relay: Relay,
    /// The members of [`VAULT`], named by [`machine_name`].
    pub machines: Vec<Identity>,
    pub admin: Identity,
}

pub fn machine_name(vault: &str, index: usize) -> String {
    format!("{vault}-{index}")
}

/// One that runs the connector of the relay's own build, and has not joined yet.
pub fn workstation_for(relay: &Relay, name: &str) -> Workstation {
    let mut workstation = Workstation::new(name);
    workstation.binary = relay.binary.with_file_name("hive");
    workstation
}

fn trusting(relay: &Relay) -> Result<TlsConnector> {
    let pem = relay.sql("select certificate_pem from relay").join("\n");
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(pem.as_bytes())?)?;
    let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    Ok(Arc::new(config.with_no_client_auth()).into())
}

impl Hive {
    pub fn with_tls() -> Result<Self> {
        Self::launch(Relay::builder().args(&["--tls-self-signed"]), 0)
    }

    /// With the relay in a folder of programs.
    pub fn of_build(build: &Path, writers: usize) -> Result<Self> {
        Self::launch(Relay::builder().binary(build.join("hive-relay")), writers)
    }

    fn launch(relay: RelayBuilder, writers: usize) -> Result<Self> {
        let relay = relay.private().args(&["--rate-limit", "0"]).start();
        let token = relay
            .admin()
            .token
            .context("the relay issued no admin token")?;
        let has_tls = relay.url.starts_with("https:");
        let admin = Identity {
            address: relay.address().into(),
            tls: has_tls.then(|| trusting(&relay)).transpose()?,
            vault: VAULT.into(),
            token,
        };
        let mut hive = Self {
            relay,
            machines: Vec::new(),
            admin,
        };
        hive.machines = hive.enrol(VAULT, writers)?;
        Ok(hive)
    }

    /// Creates the vault if needed.
    pub fn enrol(&self, vault: &str, machines: usize) -> Result<Vec<Identity>> {
        let anonymous = Identity {
            token: String::new(),
            vault: vault.into(),
            ..self.admin.clone()
        };
        block_on(async {
            let invite = json!({"vault": vault, "uses": machines.max(1)});
            let invite = self
                .admin
                .connect()
                .await?
                .post("/v1/admin/invites", &invite)
                .await?;
            let mut client = anonymous.connect().await?;
            let mut identities = Vec::new();
            for index in 0..machines {
                let request = json!({"invite": invite["code"], "name": machine_name(vault, index)});
                let enrolment = client.post("/v1/machines", &request).await?;
                let issued = client.post("/v1/tokens", &enrolment).await?;
                let token = issued["token"]
                    .as_str()
                    .context("the relay issued no token")?
                    .into();
                identities.push(Identity {
                    token,
                    ..anonymous.clone()
                });
            }
            Ok(identities)
        })
    }
}

impl System for Hive {
    type Writer = Client;

    fn start(writers: usize) -> Result<Self> {
        Self::launch(Relay::builder(), writers)
    }

    async fn connect(&self, writer: usize, _: u64) -> Result<Client> {
        self.machines[writer].connect().await
    }

    fn cpu(&self) -> Result<Vec<(&'static str, Duration)>> {
        let postgres = self
            .relay
            .postgres_pid()
            .context("Postgres is not running")?;
        Ok(vec![
            ("relay", usage::cpu(self.relay.process.pid())?),
            ("postgres", usage::cpu_with_children(postgres)?),
        ])
    }

    /// Reads the whole log back, and checks that it is gapless and has each key once.
    fn count_stored(&self) -> Result<u64> {
        block_on(async {
            let mut client = self.machines[0].connect().await?;
            let mut count = 0;
            let mut difference = 0_u64;
            loop {
                let page = client.read(&format!("after={count}&limit=1000")).await?;
                for entry in &page.entries {
                    difference = difference
                        .wrapping_add(entry.key()?)
                        .wrapping_sub(workload::scatter(count));
                    count += 1;
                    ensure!(
                        entry.seq == count,
                        "the log has seq {} in place {count}",
                        entry.seq
                    );
                }
                if page.entries.is_empty() {
                    ensure!(
                        count == page.head && difference == 0,
                        "the log's keys are not the keys that were sent"
                    );
                    return Ok(count);
                }
            }
        })
    }
}
