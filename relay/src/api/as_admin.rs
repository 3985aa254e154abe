//! The routes by which an admin acts inside a vault, as `@hive/admin`.

use axum::{Json, extract::State};
use hive_protocol::{
    address::{ADMIN, Address},
    entry::{NewEntry, Priority},
    lease::{LeaseRequest, Leases, Resource},
    log::AppendResponse,
    names::{Key, Kind, WorkerId},
};
use serde::Deserialize;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{
    auth::{Admin, Reader},
    request::Body,
};
use crate::{
    access::{MachineRef, Member},
    error::{Error, Result},
    leases,
    state::App,
};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AdminMessage {
    key: Key,
    body: String,
    to: Option<Address>,
    reply_to: Option<Uuid>,
    priority: Option<Priority>,
    /// With `data`, it makes the entry a step of a task, an edit of a note or a redaction.
    kind: Option<Kind>,
    data: Option<serde_json::Value>,
}

/// Send a message as `@hive/admin`.
#[utoipa::path(
    post,
    path = "/v1/admin/vaults/{vault}/messages",
    tag = "admin",
    params(("vault" = String, Path)),
    request_body = AdminMessage,
    responses((status = 200, description = "Committed, with one result", body = AppendResponse)),
)]
pub async fn send_as_admin(
    State(app): State<App>,
    _: Admin,
    reader: Reader,
    Body(AdminMessage {
        key,
        body,
        to,
        reply_to,
        priority,
        kind,
        data,
    }): Body<AdminMessage>,
) -> Result<Json<AppendResponse>> {
    let kind = kind.unwrap_or_default();
    if ![Kind::MESSAGE, Kind::TASK, Kind::NOTE, Kind::REDACTION].contains(&kind.as_str()) {
        return Err(Error::invalid(
            "The admin writes only messages, tasks' steps, notes and redactions",
        ));
    }
    let sender = as_member(&app, reader)?;
    let entry = NewEntry {
        to,
        reply_to,
        priority,
        kind,
        data,
        ..NewEntry::message(key, WorkerId::nearest(ADMIN), body)
    };
    app.log
        .append(&sender, vec![Ok(entry.into())], None)
        .await
        .map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AdminRelease {
    resource: Resource,
}

/// End every lease that overlaps a resource, as `@hive/admin`.
#[utoipa::path(
    post,
    path = "/v1/admin/vaults/{vault}/leases/force-release",
    tag = "admin",
    params(("vault" = String, Path)),
    request_body = AdminRelease,
    responses((status = 200, description = "The leases that were ended", body = Leases)),
)]
pub async fn release_as_admin(
    State(app): State<App>,
    _: Admin,
    reader: Reader,
    Body(AdminRelease { resource }): Body<AdminRelease>,
) -> Result<Json<Leases>> {
    let request = LeaseRequest {
        resource,
        worker: WorkerId::nearest(ADMIN),
        role: None,
        ttl_seconds: None,
    };
    leases::force_release(&app.log, &as_member(&app, reader)?, request)
        .await
        .map(Json)
}

fn as_member(app: &App, admin: Reader) -> Result<Member> {
    app.limits.charge(admin.principal.id(), 1)?;
    Ok(Member {
        vault: admin.vault,
        machine: MachineRef::hive(),
    })
}
