//! Reads the parts of a request within the limits, failing with problem documents.

use std::{
    net::{IpAddr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use axum::{
    body::HttpBody,
    extract::{FromRequest, FromRequestParts, RawPathParams, Request},
    http::request::Parts,
};
use bytes::{Bytes, BytesMut};
use hive_protocol::{limits, problem::Code};
use http_body_util::BodyExt;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::{Instant, timeout_at};
use uuid::Uuid;

use crate::{
    error::{Error, Result},
    limits::Permit,
    state::App,
};

/// Routes that need no token take only small bodies.
const ANONYMOUS_BYTES: usize = 4 * 1024;
const GRACE: Duration = Duration::from_secs(10);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

/// How long the slowest link that is served takes to carry this much.
pub fn time_to_carry(bytes: u64) -> Duration {
    Duration::from_secs(bytes / limits::SLOWEST_BYTES_PER_SECOND)
}

/// Left on an admitted request, so that its body is charged to its caller.
#[derive(Clone, Copy)]
pub struct CallerId(pub Uuid);

/// A request body, and its share of the memory that all bodies may take together.
pub struct RawBody {
    pub bytes: Bytes,
    _permit: Option<Permit<Uuid>>,
}

impl RawBody {
    pub async fn read(request: Request, app: &App, max_bytes: usize) -> Result<Self> {
        let mut body = BodyReader::open(request, app, max_bytes, max_bytes)?;
        Ok(Self {
            bytes: body.read(usize::MAX).await?,
            _permit: body.permit,
        })
    }
}

/// A request body that is read a part at a time.
pub struct BodyReader {
    body: axum::body::Body,
    limit: usize,
    received: usize,
    started: Instant,
    permit: Option<Permit<Uuid>>,
}

impl BodyReader {
    /// `held_bytes` is the most of it that the caller keeps in memory at once.
    pub fn open(request: Request, app: &App, max_bytes: usize, held_bytes: usize) -> Result<Self> {
        let caller = request.extensions().get::<CallerId>().copied();
        let mut reader = Self {
            body: request.into_body(),
            limit: caller.map_or(ANONYMOUS_BYTES, |_| max_bytes),
            received: 0,
            started: Instant::now(),
            permit: None,
        };
        let expected = reader.length().map_or(reader.limit, |bytes| {
            usize::try_from(bytes).unwrap_or(usize::MAX)
        });
        reader.check_size(expected)?;
        if let Some(CallerId(caller)) = caller {
            let permit = app.limits.body_bytes.take(caller, expected.min(held_bytes));
            reader.permit = Some(permit.ok_or_else(|| {
                Error::new(Code::RateLimited, "Too many large requests are under way")
                    .retry_after(Duration::from_secs(1))
            })?);
        }
        Ok(reader)
    }

    /// What is left, if the request has said.
    pub fn length(&self) -> Option<u64> {
        self.body.size_hint().exact()
    }

    /// Reads all of it into memory to learn its length. It can then be read as before.
    pub async fn buffer(&mut self) -> Result<u64> {
        self.body = self.read(usize::MAX).await?.into();
        Ok(std::mem::take(&mut self.received) as u64)
    }

    fn check_size(&self, bytes: usize) -> Result<()> {
        if bytes <= self.limit {
            return Ok(());
        }
        let detail = format!(
            "The body is over this route's limit of {} bytes",
            self.limit
        );
        Err(Error::new(Code::TooLarge, detail))
    }

    /// At least `wanted` bytes, or all that is left.
    pub async fn read(&mut self, wanted: usize) -> Result<Bytes> {
        let left = self.body.size_hint().lower() as usize;
        let mut bytes = BytesMut::with_capacity(left.min(wanted));
        while bytes.len() < wanted {
            // Progress extends the deadline.
            let deadline = self.started + GRACE + time_to_carry(self.received as u64);
            let deadline = deadline.min(Instant::now() + LONGEST_SILENCE);
            let frame = timeout_at(deadline, self.body.frame()).await;
            let Some(frame) = frame.map_err(|_| Code::RequestTimeout)? else {
                break;
            };
            let frame = frame.map_err(|_| Error::invalid("The body ended early"))?;
            let data = frame.into_data().unwrap_or_default();
            self.received += data.len();
            self.check_size(self.received)?;
            bytes.extend_from_slice(&data);
        }
        Ok(bytes.freeze())
    }
}

impl FromRequest<App> for RawBody {
    type Rejection = Error;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        Self::read(request, app, limits::BATCH_BYTES).await
    }
}

/// A JSON body, whatever its content type, since `curl -d` sends the wrong one.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest<App> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        parse_json(&RawBody::from_request(request, app).await?.bytes)
            .map(Self)
            .map_err(Error::invalid)
    }
}

/// The error names the field at fault.
pub fn parse_json<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, String> {
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    serde_json::from_slice(bytes).map_err(|plain| {
        // Tracking the path is slow, so it is done only for a body that has already failed.
        match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(
            bytes,
        )) {
            Err(error) if plain.is_data() => explain(error),
            _ => format!("The body is not valid JSON: {plain}"),
        }
    })
}

fn explain<E: std::fmt::Display>(error: serde_path_to_error::Error<E>) -> String {
    // serde quotes the offending value, which can be megabytes long.
    error.to_string().chars().take(300).collect()
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<App> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self> {
        let pairs = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs))
            .map(Self)
            .map_err(|error| Error::invalid(explain(error)))
    }
}

/// The last parameter in the route's path.
pub struct PathValue<T>(pub T);

impl<T: std::str::FromStr> FromRequestParts<App> for PathValue<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let parameters = RawPathParams::from_request_parts(parts, app).await.ok();
        let value = parameters.and_then(|parameters| parameters.iter().last()?.1.parse().ok());
        value
            .map(Self)
            .ok_or_else(|| Error::new(Code::NotFound, "The path does not hold a valid name or id"))
    }
}

/// The address that limits on anonymous callers are kept under.
pub struct ClientAddress(pub IpAddr);

impl FromRequestParts<App> for ClientAddress {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        // Only the last hop was written by the proxy; the client can invent the rest.
        let forwarded = parts
            .headers
            .get_all("x-forwarded-for")
            .iter()
            .next_back()
            .filter(|_| app.settings.behind_proxy);
        let forwarded =
            forwarded.and_then(|hops| hops.to_str().ok()?.rsplit(',').next()?.trim().parse().ok());
        let address: IpAddr = forwarded
            .or(parts.extensions.get::<SocketAddr>().map(SocketAddr::ip))
            .ok_or(Code::Internal)?;
        Ok(Self(match address.to_canonical() {
            // One subscriber has a whole /64.
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        }))
    }
}
