//! Just enough HTTP/1.1 to talk to the relay over one connection.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use tokio_rustls::TlsConnector;
use uuid::Uuid;

use super::Writer;
use crate::{wire::Wire, workload};

/// All that is needed to connect as one machine.
#[derive(Clone)]
pub struct Identity {
    pub address: String,
    pub tls: Option<TlsConnector>,
    pub vault: String,
    pub token: String,
}

pub struct Client {
    wire: Wire,
    headers: String,
    entries_path: String,
    request_body: Vec<u8>,
    /// The `to` of the entries that it appends.
    pub recipient: Option<String>,
}

#[derive(Deserialize)]
pub struct Page<'a> {
    #[serde(borrow)]
    pub entries: Vec<Entry<'a>>,
    pub cursor: &'a str,
    pub head: u64,
    access_epoch: Option<Uuid>,
    live_epoch: Option<Uuid>,
}

/// What a connector sends back with its next read.
#[derive(Clone)]
pub struct Place {
    pub cursor: String,
    pub access_epoch: Uuid,
    pub live_epoch: Uuid,
}

impl Place {
    pub const WAIT_SECONDS: u64 = 60;
}

impl Page<'_> {
    pub fn place(&self) -> Place {
        Place {
            cursor: self.cursor.into(),
            access_epoch: self.access_epoch.unwrap_or_default(),
            live_epoch: self.live_epoch.unwrap_or_default(),
        }
    }
}

#[derive(Deserialize)]
pub struct Entry<'a> {
    pub seq: u64,
    key: &'a str,
}

impl Entry<'_> {
    /// What [`workload::scatter`] made of its number.
    pub fn key(&self) -> Result<u64> {
        Ok(u64::from_str_radix(self.key, 16)?)
    }
}

impl Identity {
    pub async fn connect(&self) -> Result<Client> {
        let wire = match &self.tls {
            Some(tls) => Wire::tls(&self.address, tls).await?,
            None => Wire::tcp(&self.address).await?,
        };
        let mut client = Client {
            wire,
            headers: String::new(),
            entries_path: String::new(),
            request_body: Vec::new(),
            recipient: None,
        };
        client.act_as(self);
        Ok(client)
    }
}

impl Client {
    pub fn act_as(&mut self, identity: &Identity) {
        let Identity {
            address,
            vault,
            token,
            ..
        } = identity;
        let authorization = if token.is_empty() {
            String::new()
        } else {
            format!("authorization: Bearer {token}\r\n")
        };
        self.headers = format!(" HTTP/1.1\r\nhost: {address}\r\n{authorization}content-length: ");
        self.entries_path = format!("/v1/vaults/{vault}/entries");
    }

    pub async fn request(&mut self, method: &str, path: &str, body: &[u8]) -> Result<&[u8]> {
        self.wire
            .put(method)
            .put(" ")
            .put(path)
            .put(&self.headers)
            .put(body.len().to_string())
            .put("\r\n\r\n")
            .put(body);
        answer(&mut self.wire).await
    }

    pub async fn post(&mut self, path: &str, body: &Value) -> Result<Value> {
        Ok(serde_json::from_slice(
            self.request("POST", path, body.to_string().as_bytes())
                .await?,
        )?)
    }

    pub async fn read(&mut self, query: &str) -> Result<Page<'_>> {
        let path = format!("{}?{query}", self.entries_path);
        Ok(serde_json::from_slice(
            self.request("GET", &path, b"").await?,
        )?)
    }

    /// Waits for entries after `place`, as a connector does.
    pub async fn follow(&mut self, place: &Place) -> Result<Page<'_>> {
        let Place {
            cursor,
            access_epoch,
            live_epoch,
        } = place;
        self.read(&format!(
            "cursor={cursor}&limit=1000&wait={}&ack=true\
             &access_epoch={access_epoch}&live_epoch={live_epoch}",
            Place::WAIT_SECONDS
        ))
        .await
    }

    pub async fn head(&mut self) -> Result<Place> {
        let nil = Uuid::nil();
        let query = format!("last=0&access_epoch={nil}&live_epoch={nil}");
        Ok(self.read(&query).await?.place())
    }
}

async fn answer(wire: &mut Wire) -> Result<&[u8]> {
    wire.send().await?;
    let status = wire.line().await?;
    let succeeded = status.starts_with("HTTP/1.1 2");
    let mut length = status.starts_with("HTTP/1.1 204").then_some(0);
    loop {
        match wire.line().await? {
            "" => break,
            header => {
                length = length.or(header
                    .strip_prefix("content-length: ")
                    .and_then(|text| text.parse().ok()))
            }
        }
    }
    let body = wire
        .bytes(length.context("the relay's answer has no content-length")?)
        .await?;
    ensure!(
        succeeded,
        "the relay refused: {}",
        String::from_utf8_lossy(body)
    );
    Ok(body)
}

impl Writer for Client {
    async fn append(&mut self, numbers: Range<u64>) -> Result<u64> {
        let mut body = std::mem::take(&mut self.request_body);
        let path = self.entries_path.clone();
        let to = self
            .recipient
            .as_ref()
            .map(|to| format!(r#","to":"{to}""#))
            .unwrap_or_default();
        body.clear();
        body.extend_from_slice(br#"{"entries":["#);
        for number in numbers {
            let key = workload::key(number);
            let text = workload::body(number).json.as_bytes();
            for part in [
                br#"{"worker":"writer","key":""#.as_slice(),
                &key,
                br#"","body":"#,
                text,
                to.as_bytes(),
                b"},",
            ] {
                body.extend_from_slice(part);
            }
        }
        body.pop();
        body.extend_from_slice(b"]}");
        let results = self.request("POST", &path, &body).await?;
        let stored = memchr::memmem::find_iter(results, br#""status":"stored""#).count();
        self.request_body = body;
        Ok(stored as u64)
    }
}
