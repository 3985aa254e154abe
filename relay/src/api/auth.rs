//! Authorisation as argument types: a handler cannot name a vault without passing through one.

use std::{borrow::Cow, sync::Arc};

use axum::{
    extract::{FromRequestParts, OptionalFromRequestParts, RawPathParams},
    http::{header, request::Parts},
};
use hive_protocol::{names::VaultName, problem::Code};
use uuid::Uuid;

use super::{cookie, request::CallerId};
use crate::{
    access::{Member, Principal, Rights, VaultRef, audit::Actor},
    error::{Error, Result},
    state::App,
};

/// Anyone with a valid token that is for more than the metrics or posting.
pub struct Caller(pub Arc<Principal>);

/// A caller that may make credentials. A browser's session may not, since they would outlast it.
pub struct Issuer(pub Arc<Principal>);

/// The holder of an admin token.
pub struct Admin(pub Actor);

/// Someone who may read the metrics.
pub struct Scraper;

/// Someone who may read the vault in the path.
pub struct Reader {
    pub vault: VaultRef,
    pub principal: Arc<Principal>,
    token: Arc<str>,
}

/// Someone who may read some vaults, and names them in the request's body.
pub struct Visitor {
    pub principal: Arc<Principal>,
    token: Arc<str>,
}

/// A machine that belongs to the vault in the path.
pub struct Writer(pub Member);

/// Someone who may append to the vault in the path.
pub enum Appender {
    Machine(Member),
    /// A token that only posts.
    Poster(Member),
}

fn token<'a>(parts: &'a Parts, app: &App) -> Result<Cow<'a, str>> {
    let Some(value) = parts.headers.get(header::AUTHORIZATION) else {
        return cookie::token(parts, app.id).map(Cow::Owned);
    };
    let bearer = value
        .to_str()
        .ok()
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    Ok(bearer.ok_or(Code::Unauthenticated)?.1.trim().into())
}

fn authorized(parts: &mut Parts, app: &App, principal: &Principal) {
    parts.extensions.insert(CallerId(principal.id()));
    // An open browser tab must not make a stopped machine look alive, or keep an ephemeral one
    // enrolled.
    if let Some(machine) = principal.machine().filter(|_| principal.session.is_none()) {
        app.last_seen.saw(machine.id);
    }
}

async fn vault_in_path(parts: &mut Parts, app: &App) -> String {
    let parameters = RawPathParams::from_request_parts(parts, app).await.ok();
    let vault = parameters
        .iter()
        .flatten()
        .find(|(name, _)| *name == "vault");
    vault.map_or("", |(_, value)| value).into()
}

async fn authorize_vault(parts: &mut Parts, app: &App) -> Result<(Arc<Principal>, VaultRef)> {
    let vault = &vault_in_path(parts, app).await;
    let (principal, vault) = app
        .authenticator
        .authorize_for_vault(&token(parts, app)?, vault)
        .await?;
    authorized(parts, app, &principal);
    Ok((principal, vault))
}

impl FromRequestParts<App> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        // Loaded afresh, because these routes list the caller's vaults or change its access.
        let principal = app.authenticator.load(&token(parts, app)?).await?;
        authorized(parts, app, &principal);
        refuse_narrow_token(&principal)?;
        Ok(Self(principal))
    }
}

fn refuse_narrow_token(principal: &Principal) -> Result<()> {
    let detail = match principal.rights {
        Rights::Metrics => "This token reads only /metrics",
        Rights::Poster(_) => "This token only posts messages",
        _ => return Ok(()),
    };
    Err(Error::new(Code::Forbidden, detail))
}

impl FromRequestParts<App> for Scraper {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let principal = app.authenticator.load(&token(parts, app)?).await?;
        authorized(parts, app, &principal);
        match principal.rights {
            Rights::Admin | Rights::Metrics => Ok(Self),
            _ => Err(Error::new(
                Code::Forbidden,
                "This route needs an admin token, or one from `hive-relay token --metrics`",
            )),
        }
    }
}

impl OptionalFromRequestParts<App> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Option<Self>> {
        if !parts.headers.contains_key(header::AUTHORIZATION) {
            return Ok(None);
        }
        <Self as FromRequestParts<App>>::from_request_parts(parts, app)
            .await
            .map(Some)
    }
}

impl FromRequestParts<App> for Issuer {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Caller(principal) =
            <Caller as FromRequestParts<App>>::from_request_parts(parts, app).await?;
        match principal.session {
            Some(_) => Err(Error::new(
                Code::Forbidden,
                "A dashboard session cannot make sign-in links or tokens",
            )),
            None => Ok(Self(principal)),
        }
    }
}

impl FromRequestParts<App> for Admin {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Caller(principal) =
            <Caller as FromRequestParts<App>>::from_request_parts(parts, app).await?;
        match principal.rights {
            Rights::Admin => Ok(Self(Actor::token(principal.id()))),
            _ => Err(Error::new(
                Code::Forbidden,
                "This route needs an admin token",
            )),
        }
    }
}

impl FromRequestParts<App> for Reader {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let (principal, vault) = authorize_vault(parts, app).await?;
        Ok(Self {
            vault,
            principal,
            token: token(parts, app)?.into(),
        })
    }
}

impl Reader {
    /// The machine whose private entries this reader may see.
    pub fn machine_id(&self) -> Option<Uuid> {
        self.principal.machine().map(|machine| machine.id)
    }

    /// Checks that the reader may still read.
    pub async fn confirm(&mut self, app: &App) -> Result<()> {
        (self.principal, _) = app
            .authenticator
            .authorize_for_vault(&self.token, self.vault.name.as_str())
            .await?;
        Ok(())
    }
}

impl FromRequestParts<App> for Visitor {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let token: Arc<str> = token(parts, app)?.into();
        let principal = app.authenticator.authorize(&token).await?;
        authorized(parts, app, &principal);
        refuse_narrow_token(&principal)?;
        Ok(Self { principal, token })
    }
}

impl Visitor {
    pub async fn reader_of(&self, app: &App, vault: &VaultName) -> Result<Reader> {
        let (principal, vault) = app
            .authenticator
            .authorize_for_vault(&self.token, vault.as_str())
            .await?;
        Ok(Reader {
            vault,
            principal,
            token: self.token.clone(),
        })
    }
}

impl FromRequestParts<App> for Writer {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let (principal, vault) = authorize_vault(parts, app).await?;
        let machine = principal
            .machine()
            .ok_or_else(|| Error::new(Code::Forbidden, "Only a machine can write to a vault"))?;
        Ok(Self(Member {
            vault,
            machine: machine.clone(),
        }))
    }
}

impl FromRequestParts<App> for Appender {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let principal = app.authenticator.authorize(&token(parts, app)?).await?;
        match &principal.rights {
            Rights::Poster(poster)
                if poster.vault.name.as_str() == vault_in_path(parts, app).await =>
            {
                authorized(parts, app, &principal);
                app.last_seen.saw(poster.machine.id);
                Ok(Self::Poster(poster.clone()))
            }
            _ => Ok(Self::Machine(
                Writer::from_request_parts(parts, app).await?.0,
            )),
        }
    }
}
