//! HTTP to one relay, with every answer checked for who gave it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use hive_protocol::{
    capability::Capabilities,
    encryption::api::{EnrolRequestDetail, EnrolmentDetail},
    enrolment::{Health, RELAY_ID_HEADER, Token, TokenRequest, is_loopback},
    limits,
    problem::{Code, Problem},
    raw,
};
use reqwest::{Body, Method, RequestBuilder, Response, StatusCode, header::RETRY_AFTER};
use serde::de::DeserializeOwned;
use url::Url;
use uuid::Uuid;

use super::{failure::Failure, pace::Pace, tls};
use crate::{home::credentials::Endpoint, platform::advice};

/// Under the 15 seconds after which the relay closes an idle connection.
const IDLE: Duration = Duration::from_secs(10);
const SILENT: &str = "the link has gone silent";
const MAX_RETRY_AFTER_SECONDS: u64 = 3_600;
/// Bounds what a faulty relay can make this machine hold.
pub const MAX_RESPONSE_BYTES: usize = 4 * limits::BATCH_BYTES;

#[derive(Clone)]
pub struct Transport {
    pub url: Url,
    pub(super) pace: Arc<Pace>,
    /// How long the relay may be silent. Any progress starts it again.
    timeout: Duration,
    http: reqwest::Client,
    relay_id: Option<Uuid>,
}

impl Transport {
    /// With a `relay_id`, answers from any other relay are refused.
    pub fn new(
        endpoint: &Endpoint,
        relay_id: Option<Uuid>,
        poll: Duration,
    ) -> anyhow::Result<Self> {
        let mut http = reqwest::Client::builder()
            .user_agent(concat!("hive/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(tls::config(endpoint)?)
            // A redirect would carry the machine's secret to wherever it points.
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .pool_idle_timeout(IDLE);
        if endpoint.url.scheme() == "http" && is_loopback(&endpoint.url) {
            http = http.no_proxy();
        }
        Ok(Self {
            url: endpoint.url.clone(),
            pace: Arc::default(),
            // A link is dead once it has been silent for longer than a poll lasts.
            timeout: poll + poll * 2 / 5,
            http: http.build()?,
            relay_id,
        })
    }

    /// The same, giving up after a shorter silence.
    pub fn within(&self, timeout: Duration) -> Self {
        Self {
            timeout: self.timeout.min(timeout),
            ..self.clone()
        }
    }

    pub(super) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url))
    }

    pub async fn health(&self) -> Result<Health, Failure> {
        self.json(self.send(self.request(Method::GET, "healthz")).await?)
            .await
    }

    pub async fn capabilities(&self) -> Result<Capabilities, Failure> {
        self.json(self.send(self.request(Method::GET, "healthz")).await?)
            .await
    }

    pub async fn enrol(&self, request: &EnrolRequestDetail) -> Result<EnrolmentDetail, Failure> {
        self.json(
            self.send(self.request(Method::POST, "v1/machines").json(request))
                .await?,
        )
        .await
    }

    pub(super) async fn issue_token(&self, request: &TokenRequest) -> Result<Token, Failure> {
        self.json(
            self.send(self.request(Method::POST, "v1/tokens").json(request))
                .await?,
        )
        .await
    }

    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let response = self.upload(request).await?;
        let header = |name: &str| {
            response
                .headers()
                .get(name)
                .and_then(|value| value.to_str().ok())
        };
        if let Some((expected, found)) = self
            .relay_id
            .zip(header(RELAY_ID_HEADER).and_then(|id| id.parse::<Uuid>().ok()))
            && expected != found
        {
            return Err(Failure::OtherRelay {
                url: self.url.to_string(),
            });
        }
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let retry_after =
            header(RETRY_AFTER.as_str()).and_then(|seconds| seconds.parse::<u64>().ok());
        let retry_after =
            retry_after.map(|seconds| Duration::from_secs(seconds.min(MAX_RETRY_AFTER_SECONDS)));
        let problem = match (self.json::<Problem>(response).await, status) {
            (Ok(problem), _) => problem,
            (_, StatusCode::PAYLOAD_TOO_LARGE) => {
                Problem::new(Code::TooLarge, "A proxy refused the request as too large")
            }
            (_, StatusCode::TOO_MANY_REQUESTS) => Problem::new(
                Code::RateLimited,
                "A proxy is limiting this machine's requests",
            ),
            _ => {
                return Err(
                    self.unreachable(&format!("something in front of it answered {status}"))
                );
            }
        };
        Err(Failure::Refused {
            problem: Box::new(problem),
            retry_after,
        })
    }

    /// Returns once the answer has begun.
    async fn upload(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let request = request.build().map_err(|error| self.explain(&error))?;
        let bytes = request
            .body()
            .and_then(Body::as_bytes)
            .map_or(0, |body| body.len() as u64);
        let started = Instant::now();
        let answer = self.unless_silent(bytes, self.http.execute(request)).await;
        match &answer {
            _ if bytes == 0 => {}
            Ok(answer) if answer.status().is_success() => {
                self.pace.record_upload(bytes, started.elapsed())
            }
            _ if started.elapsed() >= self.timeout.min(IDLE) => self.pace.record_timeout(),
            _ => {}
        }
        answer
    }

    async fn unless_silent<T>(
        &self,
        sent_bytes: u64,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, Failure> {
        let outcome =
            tokio::time::timeout(self.timeout + self.pace.time_for(sent_bytes), step).await;
        outcome
            .map_err(|_| self.unreachable(SILENT))?
            .map_err(|error| self.explain(&error))
    }

    pub(super) async fn read_body(
        &self,
        mut response: Response,
        mut keep: impl FnMut(&[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        while let Some(chunk) = self.unless_silent(0, response.chunk()).await? {
            keep(&chunk)?;
        }
        Ok(())
    }

    pub(super) async fn bytes(
        &self,
        response: Response,
        max_bytes: usize,
    ) -> Result<Vec<u8>, Failure> {
        let mut body = Vec::with_capacity(
            response
                .content_length()
                .map_or(0, |length| max_bytes.min(length as usize)),
        );
        self.read_body(response, |chunk| {
            if body.len() + chunk.len() > max_bytes {
                return Err(self.unreachable("its answer is too large"));
            }
            body.extend_from_slice(chunk);
            Ok(())
        })
        .await?;
        Ok(body)
    }

    pub(super) async fn json<T: DeserializeOwned>(&self, response: Response) -> Result<T, Failure> {
        let is_empty = response.status() == StatusCode::NO_CONTENT;
        let body = if is_empty {
            b"null".to_vec()
        } else {
            self.bytes(response, MAX_RESPONSE_BYTES).await?
        };
        let answer = str::from_utf8(&body)
            .ok()
            .and_then(|text| serde_json::from_str(&raw::splittable(text)).ok());
        answer.ok_or_else(|| self.unreachable("what answered is not a Hive relay"))
    }

    pub fn unreachable(&self, cause: &str) -> Failure {
        Failure::Unreachable {
            url: self.url.as_str().trim_end_matches('/').into(),
            cause: cause.into(),
        }
    }

    fn explain(&self, error: &reqwest::Error) -> Failure {
        let innermost = std::iter::successors(Some(error as &dyn std::error::Error), |error| {
            error.source()
        })
        .last();
        let cause = innermost.map(ToString::to_string).unwrap_or_default();
        if cause.contains(tls::KEY_CHANGED) {
            Failure::Certificate(format!(
                "The certificate at {} is not the one that the invite named, so nothing was sent. \
                 If its operator changed it on purpose, run `hive join` again with a new invite; \
                 otherwise someone may be intercepting the connection.",
                self.url
            ))
        } else if cause.contains("certificate") {
            Failure::Certificate(format!(
                "The certificate at {} is not trusted ({cause}). If you are joining, check that \
                 you copied the whole invite code. If a private authority signed the certificate, \
                 run `hive join` with --ca-file.",
                self.url
            ))
        } else if let Some(mismatch) = scheme_mismatch(&cause) {
            self.unreachable(mismatch)
        } else if let Some(advice) =
            innermost.and_then(|it| advice::for_connection(it.downcast_ref()?))
        {
            self.unreachable(&format!("{cause} ({advice})"))
        } else {
            self.unreachable(if error.is_timeout() { SILENT } else { &cause })
        }
    }
}

/// What rustls and hyper say when the other one's protocol answers.
fn scheme_mismatch(cause: &str) -> Option<&'static str> {
    if cause.contains("InvalidContentType") {
        Some("it answers without TLS, so it may have been started without its --tls options")
    } else if cause.contains("invalid HTTP version") {
        Some("it does not answer in plain HTTP, so its address may start with https://")
    } else {
        None
    }
}
