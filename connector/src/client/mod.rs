//! Talks to the relay.

mod failure;
mod tls;
pub mod token;
mod transport;

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use hive_protocol::{admin::SignInLink, names::VaultName};
use reqwest::{Method, RequestBuilder, Response};
use serde::{Serialize, de::DeserializeOwned};

use self::token::Tokens;
pub use self::{failure::Failure, transport::Transport};
use crate::home::{Home, credentials::Credentials};

/// How long a command waits for the relay before it says that it cannot.
pub const BRIEFLY: Duration = Duration::from_millis(1_700);
pub const PATIENTLY: Duration = Duration::from_secs(15);

pub struct Client {
    pub transport: Transport,
    tokens: Tokens,
    /// The last request met an outage, after which a different relay may be at the address.
    in_doubt: AtomicBool,
}

/// The path of something in a vault.
pub fn in_vault(vault: &VaultName, rest: impl std::fmt::Display) -> String {
    format!("v1/vaults/{vault}/{rest}")
}

impl Client {
    pub fn new(home: &Home, credentials: &Credentials, purpose: token::Purpose) -> anyhow::Result<Self> {
        Ok(Self {
            transport: Transport::new(&credentials.relay, Some(credentials.relay_id))?,
            tokens: Tokens::new(home, credentials, purpose),
            in_doubt: AtomicBool::new(false),
        })
    }

    /// Sends a request as this machine. `build` runs again if the token has to be renewed.
    pub async fn send(
        &self,
        method: Method,
        path: &str,
        build: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Failure> {
        let attempt = async |token: &str| {
            self.transport.send(build(self.transport.request(method.clone(), path)).bearer_auth(token)).await
        };
        if self.in_doubt.load(Ordering::Relaxed) {
            self.transport.health().await?;
        }
        let token = self.tokens.current(&self.transport, None).await?;
        let outcome = match attempt(&token).await {
            Err(Failure::Refused { problem, .. }) if problem.status == 401 => {
                attempt(&self.tokens.current(&self.transport, Some(&token)).await?).await
            }
            outcome => outcome,
        };
        self.in_doubt.store(outcome.as_ref().is_err_and(Failure::is_outage), Ordering::Relaxed);
        outcome
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<T, Failure> {
        self.transport.json(self.send(Method::GET, path, |request| request.query(query)).await?).await
    }

    /// `T` is `()` for a route that answers with no body.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Failure> {
        self.transport.json(self.send(method, path, |request| request.json(body)).await?).await
    }

    /// Gives up on `work` after `patience`.
    pub async fn within<T>(
        &self,
        patience: Duration,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        tokio::time::timeout(patience, work)
            .await
            .unwrap_or_else(|_| Err(self.transport.unreachable("no answer in time")))
    }

    /// A link that signs a browser in as this machine.
    pub async fn sign_in_link(&self, credentials: &Credentials) -> Result<SignInLink, Failure> {
        // Asked first, so that the secret never goes to a different relay.
        self.transport.health().await?;
        // With the token alone, the session would end when the token does, within 15 minutes.
        self.call(Method::POST, "v1/sign-in-links", &serde_json::json!({"secret": credentials.secret})).await
    }

    /// A `GET` in a vault, for a command that someone is waiting on.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        vault: &VaultName,
        rest: impl std::fmt::Display,
    ) -> Result<T, Failure> {
        self.within(PATIENTLY, self.get(&in_vault(vault, rest), &())).await
    }
}
