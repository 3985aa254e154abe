//! Serves the dashboard of an encrypted vault on loopback.
//!
//! Its pages are this program's own copy, since a script from the relay could send back what it
//! sees. Every address begins with a random token, which other users and other sites cannot know.

mod routes;

use std::{net::Ipv4Addr, sync::Arc};

use anyhow::Result;
use axum::{
    Json, Router,
    extract::Path,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use chrono::{DateTime, TimeDelta, Utc};
use hive_protocol::{
    dashboard::PAGE_HEADERS,
    problem::{Code, Problem},
};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{home::vault_id::VaultId, relay::Failure, workstation::Workstation};

const LIFETIME: TimeDelta = TimeDelta::hours(12);

#[derive(rust_embed::Embed)]
#[cfg_attr(linked_dashboard, folder = "dashboard")]
#[cfg_attr(not(linked_dashboard), folder = "../relay/dashboard")]
struct Pages;

struct Served {
    workstation: Workstation,
    vault: VaultId,
    expires_at: DateTime<Utc>,
    signed_out: CancellationToken,
}

pub struct Dashboard {
    pub url: String,
    pub expires_at: DateTime<Utc>,
    listener: TcpListener,
    router: Router,
    signed_out: CancellationToken,
}

impl Dashboard {
    pub async fn bind(workstation: Workstation, vault: VaultId) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let prefix = format!("/{}", hex::encode(rand::random::<[u8; 16]>()));
        let url = format!(
            "http://{}{prefix}/dashboard/#/vaults/{vault}",
            listener.local_addr()?
        );
        let (expires_at, signed_out) = (Utc::now() + LIFETIME, CancellationToken::new());
        let pages = routes::router(&vault)
            .route("/dashboard/", get(async || page("index.html")))
            .route(
                "/dashboard/{*file}",
                get(async |Path(name): Path<String>| page(&name)),
            )
            .with_state(Arc::new(Served {
                workstation,
                vault,
                expires_at,
                signed_out: signed_out.clone(),
            }));
        let missing = async || Refusal::of(Code::NotFound);
        let router = Router::new().nest(&prefix, pages).fallback(missing);
        Ok(Self {
            url,
            expires_at,
            listener,
            router,
            signed_out,
        })
    }

    /// Returns when the viewer signs out, or the time is up.
    pub async fn serve(self) -> Result<()> {
        let ending = self.signed_out.clone().cancelled_owned();
        let serving = axum::serve(self.listener, self.router).with_graceful_shutdown(ending);
        Ok(tokio::time::timeout(LIFETIME.to_std()?, serving)
            .await
            .unwrap_or(Ok(()))?)
    }
}

fn page(name: &str) -> Result<Response, Refusal> {
    let file = Pages::get(name).ok_or_else(|| Refusal::of(Code::NotFound))?;
    let content_type = format!("{}; charset=utf-8", file.metadata.mimetype());
    Ok((
        PAGE_HEADERS,
        [(header::CONTENT_TYPE, content_type)],
        file.data,
    )
        .into_response())
}

/// A failure in the form that the pages expect of the relay.
struct Refusal(Box<Problem>);

impl Refusal {
    fn of(code: Code) -> Self {
        Self(Box::new(code.into()))
    }
}

impl<E: Into<anyhow::Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        let error = error.into();
        let code = match error.downcast_ref() {
            Some(Failure::Refused { problem, .. }) => return Self(problem.clone()),
            Some(failure) if failure.is_outage() => Code::Unavailable,
            _ => Code::InvalidRequest,
        };
        Self(
            Problem {
                next_step: String::new(),
                ..Problem::new(code, format!("{error:#}"))
            }
            .into(),
        )
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0.code.status()).unwrap_or(StatusCode::BAD_GATEWAY);
        (status, Json(self.0)).into_response()
    }
}
