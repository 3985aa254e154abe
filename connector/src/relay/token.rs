//! Keeps a token at hand, and with it the connector's claim to be the only copy of this machine.

use std::time::{Duration, Instant};

use hive_protocol::{
    enrolment::{Claim, Token, TokenRequest},
    limits,
    problem::Code,
};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use uuid::Uuid;

use super::{failure::Failure, transport::Transport};
use crate::{
    home::{Home, credentials::Credentials},
    platform::{
        clock::{Millis, uptime},
        files::RealPath,
        machine,
    },
};

const TOKEN_FILE: &str = "token.json";
const CLAIM_FILE: &str = "claim.json";
/// If a restart of the machine hides that this has passed, the relay says so.
const RENEW_AFTER: Millis = (limits::MACHINE_TOKEN_SECONDS as Millis - 120) * 1_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Claims the machine's identity with each token.
    Connector,
    /// Borrows the connector's token if there is one.
    Command,
}

#[derive(Clone, Serialize, Deserialize)]
struct CachedToken {
    token: String,
    /// The uptime.
    received_at: Millis,
    #[serde(default)]
    round_trip_millis: u64,
}

#[derive(Serialize, Deserialize)]
struct SavedClaim {
    number: u32,
    nonce: Uuid,
    standing: ClaimState,
    /// The host that it was made from, and the fingerprint of the home that this file was in.
    #[serde(default)]
    made_in: Option<(Uuid, String)>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ClaimState {
    /// Written before it is sent, and sent unchanged until it is answered.
    Offered,
    Accepted,
    Refused,
}

pub struct Tokens {
    home: Home,
    request: TokenRequest,
    purpose: Purpose,
    held: Mutex<Option<CachedToken>>,
}

/// For a machine whose identity or secret has changed.
pub fn forget(home: &Home) {
    std::fs::remove_file(home.path(TOKEN_FILE)).ok();
    // Any other claim stays, since the old identity needs it if the change is cut short.
    if home
        .read_json(CLAIM_FILE)
        .is_some_and(|last: SavedClaim| last.standing == ClaimState::Refused)
    {
        std::fs::remove_file(home.path(CLAIM_FILE)).ok();
    }
}

impl Tokens {
    pub fn new(
        home: &Home,
        credentials: &Credentials,
        purpose: Purpose,
        transport: &Transport,
    ) -> Self {
        let request = TokenRequest {
            machine_id: credentials.machine_id,
            secret: credentials.secret.clone(),
            claim: None,
        };
        let held: Option<CachedToken> = (purpose == Purpose::Command)
            .then(|| home.read_json(TOKEN_FILE))
            .flatten();
        transport
            .pace
            .set_round_trip(held.as_ref().map_or(0, |it| it.round_trip_millis));
        Self {
            home: home.clone(),
            request,
            purpose,
            held: Mutex::new(held),
        }
    }

    /// A token other than `refused`.
    pub async fn current(
        &self,
        transport: &Transport,
        refused: Option<&str>,
    ) -> Result<String, Failure> {
        let mut held = self.held.lock().await;
        if let Some(CachedToken {
            token, received_at, ..
        }) = &*held
            && refused != Some(token)
            && (0..RENEW_AFTER).contains(&(uptime() - received_at))
        {
            return Ok(token.clone());
        }
        *held = None;
        let (Token { token, .. }, round_trip) = self.fetch(transport).await?;
        let fresh = CachedToken {
            token,
            received_at: uptime(),
            round_trip_millis: round_trip.as_millis() as u64,
        };
        transport.pace.set_round_trip(fresh.round_trip_millis);
        // Only a convenience for the next command.
        self.home.write_json(TOKEN_FILE, &fresh).ok();
        Ok(held.insert(fresh).token.clone())
    }

    /// Also returns how long the relay took to answer.
    pub async fn fetch(&self, transport: &Transport) -> Result<(Token, Duration), Failure> {
        // Asked first, so that the secret never goes to a different relay.
        let relay_time = transport.health().await?.now;
        let last: Option<SavedClaim> = self.home.read_json(CLAIM_FILE);
        let folder = machine::folder_fingerprint(self.home.folder());
        // Only one connector runs in a home, so one that ran in this very folder, in whatever
        // container, was no copy.
        let same_home = last
            .as_ref()
            .and_then(|last| last.made_in.as_ref())
            .filter(|(_, it)| Some(it) == folder.as_ref());
        let host = same_home.map_or_else(|| host(&self.home), |(host, _)| *host);
        let claimed = match (self.purpose, last) {
            (
                Purpose::Command,
                Some(SavedClaim {
                    standing: ClaimState::Refused,
                    ..
                }),
            ) => {
                return Err(Failure::Refused {
                    problem: Box::new(Code::MachineCloned.into()),
                    retry_after: None,
                });
            }
            (Purpose::Command, _) => None,
            (Purpose::Connector, Some(last)) if last.standing != ClaimState::Accepted => Some(last),
            // Starting from the relay's clock puts a machine that has lost this file ahead of its
            // earlier claims.
            (Purpose::Connector, last) => {
                let number = last.map_or(relay_time.timestamp() as u32, |last| {
                    last.number.saturating_add(1)
                });
                Some(self.save(SavedClaim {
                    number,
                    nonce: Uuid::new_v4(),
                    standing: ClaimState::Offered,
                    made_in: folder.map(|folder| (host, folder)),
                })?)
            }
        };
        let claim = claimed
            .as_ref()
            .map(|&SavedClaim { number, nonce, .. }| Claim {
                number,
                nonce,
                host,
            });
        let started = Instant::now();
        let answer = transport
            .issue_token(&TokenRequest {
                claim,
                ..self.request.clone()
            })
            .await;
        let round_trip = started.elapsed();
        match (claimed, &answer) {
            (Some(claimed), Ok(_)) => {
                _ = self.save(SavedClaim {
                    standing: ClaimState::Accepted,
                    ..claimed
                })?
            }
            (Some(claimed), Err(failure)) if failure.code() == Some(Code::MachineCloned) => {
                self.save(SavedClaim {
                    standing: ClaimState::Refused,
                    ..claimed
                })?;
                std::fs::remove_file(self.home.path(TOKEN_FILE)).ok();
            }
            _ => {}
        }
        Ok((answer?, round_trip))
    }

    fn save(&self, claimed: SavedClaim) -> Result<SavedClaim, Failure> {
        self.home
            .write_json(CLAIM_FILE, &claimed)
            .map_err(|error| Failure::Local(format!("{error:#}")))?;
        Ok(claimed)
    }
}

/// Where this connector runs, hashed so that no path leaves the machine.
fn host(home: &Home) -> Uuid {
    let place = format!(
        "{}{:?}",
        machine::fingerprint(),
        home.folder().real_path().ok()
    );
    Uuid::new_v5(&Uuid::NAMESPACE_OID, place.as_bytes())
}
