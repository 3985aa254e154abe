//! Requests to one relay as this machine: tokens, timeouts and what the relay can do.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use hive_protocol::enrolment::Token;
use reqwest::{Method, RequestBuilder, Response};
use serde::de::DeserializeOwned;

use super::{
    failure::Failure,
    token::{self, Tokens},
    transport::Transport,
};
use crate::home::{Home, credentials::Credentials};

/// How long a command waits on a silent relay before it gives up.
pub const SHORT_TIMEOUT: Duration = Duration::from_millis(1_700);
pub const LONG_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Client {
    pub transport: Transport,
    tokens: Tokens,
    /// The last request met an outage, after which a different relay may be at the address.
    is_uncertain: AtomicBool,
}

impl Client {
    pub fn new(
        home: &Home,
        credentials: &Credentials,
        purpose: token::Purpose,
        poll: Duration,
    ) -> anyhow::Result<Self> {
        let transport = Transport::new(&credentials.relay, Some(credentials.relay_id), poll)?;
        Ok(Self {
            tokens: Tokens::new(home, credentials, purpose, &transport),
            transport,
            is_uncertain: AtomicBool::new(false),
        })
    }

    /// Sends a request as this machine. `build` runs again if the token has to be renewed.
    pub(super) async fn send(
        &self,
        transport: &Transport,
        method: Method,
        path: &str,
        build: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Failure> {
        let attempt = async |token: &str| {
            transport
                .send(build(transport.request(method.clone(), path)).bearer_auth(token))
                .await
        };
        if self.is_uncertain.load(Ordering::Relaxed) {
            transport.health().await?;
        }
        let token = self.tokens.current(transport, None).await?;
        let outcome = match attempt(&token).await {
            Err(Failure::Refused { problem, .. }) if problem.status == 401 => {
                attempt(&self.tokens.current(transport, Some(&token)).await?).await
            }
            outcome => outcome,
        };
        self.is_uncertain.store(
            outcome.as_ref().is_err_and(Failure::is_outage),
            Ordering::Relaxed,
        );
        outcome
    }

    /// `T` is `()` for a route that answers with no body.
    pub(super) async fn json<T: DeserializeOwned>(
        &self,
        timeout: Duration,
        method: Method,
        path: &str,
        build: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<T, Failure> {
        let transport = self.transport.within(timeout);
        transport
            .json(self.send(&transport, method, path, build).await?)
            .await
    }

    /// Asked each time, since the relay may have been upgraded or rolled back.
    pub(super) async fn has(&self, timeout: Duration, capability: &str) -> Result<bool, Failure> {
        let capabilities = self.transport.within(timeout).capabilities().await?;
        Ok(capabilities.has(capability))
    }

    pub(super) async fn require(&self, timeout: Duration, capability: &str) -> Result<(), Failure> {
        if self.has(timeout, capability).await? {
            return Ok(());
        }
        Err(Failure::Local(format!(
            "The relay is too old for this: it lacks {capability}. Upgrade hive-relay."
        )))
    }

    /// A token with its whole lifetime ahead of it.
    pub async fn fresh_token(&self) -> Result<Token, Failure> {
        Ok(self
            .tokens
            .fetch(&self.transport.within(LONG_TIMEOUT))
            .await?
            .0)
    }

    /// The time that a new token takes to come is kept with it, where commands find it.
    pub async fn measure_round_trip(&self) -> Result<(), Failure> {
        let old = self.tokens.current(&self.transport, None).await?;
        self.tokens
            .current(&self.transport, Some(&old))
            .await
            .map(drop)
    }
}
