//! Every route, and the OpenAPI document that is generated from them.

mod admin;
mod append;
mod as_admin;
mod auth;
mod blobs;
mod cookie;
mod coordination;
mod csv;
mod events;
mod friction;
mod health;
mod install;
mod key_log;
mod leases;
mod long_poll;
mod machines;
mod metrics;
mod observe;
mod pages;
mod problem;
mod read;
mod receipts;
mod redactions;
mod request;
mod runs;
mod sign_in;
mod subscription;
mod tasks;
mod worktrees;

use axum::{Json, Router, response::Redirect, routing::get};
use hive_protocol::problem::{Code, Problem};
use utoipa::{
    OpenApi,
    openapi::{
        self, Content, Ref, ResponseBuilder,
        security::{HttpAuthScheme, HttpBuilder, SecurityScheme},
    },
};
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{error::Error, state::App};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Hive relay",
        description = "One ordered log per vault, for coding agents on many machines.",
    ),
    components(schemas(Problem)),
    security(("bearer" = []))
)]
struct Api;

pub fn router(app: App) -> Router {
    let (router, api) = OpenApiRouter::with_openapi(Api::openapi())
        .routes(routes!(machines::enrol_machine))
        .routes(routes!(machines::retire_machine))
        .routes(routes!(machines::end_membership))
        .routes(routes!(machines::issue_token))
        .routes(routes!(machines::list_vaults))
        .routes(routes!(machines::exchange_access))
        .routes(routes!(key_log::query_key_log))
        .routes(routes!(key_log::append_key_log))
        .routes(routes!(key_log::query_invite))
        .routes(routes!(admin::create_vault, admin::delete_vault))
        .routes(routes!(admin::add_member, admin::remove_member))
        .routes(routes!(admin::create_invite, admin::list_invites))
        .routes(routes!(admin::revoke_invite))
        .routes(routes!(admin::list_machines))
        .routes(routes!(admin::revoke_machine, admin::set_person))
        .routes(routes!(admin::offboard_person))
        .routes(routes!(machines::list_senders))
        .routes(routes!(
            admin::create_script_token,
            admin::list_script_tokens
        ))
        .routes(routes!(admin::revoke_script_token))
        .routes(routes!(admin::rotate_key))
        .routes(routes!(admin::list_audit))
        .routes(routes!(as_admin::send_as_admin))
        .routes(routes!(as_admin::release_as_admin))
        .routes(routes!(append::append_entries, read::read_entries))
        .routes(routes!(read::read_vaults))
        .routes(routes!(read::show_entry))
        .routes(routes!(redactions::repeat_redactions))
        .routes(routes!(events::stream_entries))
        .routes(routes!(receipts::report_reads))
        .routes(routes!(receipts::show_receipts))
        .routes(routes!(friction::report_friction, friction::show_friction))
        .routes(routes!(friction::show_summary))
        .routes(routes!(leases::list_leases))
        .routes(routes!(leases::acquire_lease))
        .routes(routes!(leases::acquire_leases))
        .routes(routes!(leases::withdraw_request))
        .routes(routes!(leases::renew_lease))
        .routes(routes!(leases::release_lease))
        .routes(routes!(leases::force_release))
        .routes(routes!(runs::list_runs))
        .routes(routes!(runs::show_run))
        .routes(routes!(runs::show_journal))
        .routes(routes!(blobs::upload_bundle, blobs::download_bundle))
        .routes(routes!(blobs::upload_file, blobs::download_file))
        .routes(routes!(coordination::list_notes))
        .routes(routes!(tasks::list_handoffs))
        .routes(routes!(tasks::show_handoff))
        .routes(routes!(tasks::list_tasks))
        .routes(routes!(tasks::show_task))
        .routes(routes!(tasks::reserve_task))
        .routes(routes!(tasks::report_healing))
        .routes(routes!(read::list_questions))
        .routes(routes!(
            coordination::list_workers,
            coordination::report_workers
        ))
        .routes(routes!(worktrees::list_worktrees))
        .routes(routes!(
            worktrees::replace_worktree,
            worktrees::remove_worktree
        ))
        .routes(routes!(sign_in::create_sign_in_link))
        .routes(routes!(sign_in::sign_in))
        .routes(routes!(sign_in::sign_out))
        .routes(routes!(sign_in::show_session))
        .routes(routes!(health::show_health))
        .routes(routes!(health::show_readiness))
        .routes(routes!(install::show_shell_installer))
        .routes(routes!(install::show_powershell_installer))
        .routes(routes!(install::download_connector))
        .routes(routes!(metrics::show_metrics))
        .split_for_parts();
    let api = std::sync::Arc::new(finish(api));
    router
        .route(
            "/openapi.json",
            get(async move || Json(openapi::OpenApi::clone(&api))),
        )
        .route("/", get(Redirect::to(pages::HOME)))
        .route("/dashboard", get(Redirect::to(pages::HOME)))
        .route("/dashboard/", get(async || pages::respond("index.html")))
        .route("/dashboard/{*file}", get(pages::show_file))
        .fallback(async || {
            Error::new(
                Code::NotFound,
                "There is no such route; /openapi.json lists them",
            )
        })
        .method_not_allowed_fallback(async || Error::from(Code::MethodNotAllowed))
        .layer(axum::middleware::from_fn_with_state(
            app.clone(),
            observe::observe,
        ))
        .with_state(app)
}

/// Adds what all routes have in common.
fn finish(mut api: openapi::OpenApi) -> openapi::OpenApi {
    let bearer = HttpBuilder::new()
        .scheme(HttpAuthScheme::Bearer)
        .bearer_format("JWT")
        .build();
    api.components
        .get_or_insert_default()
        .add_security_scheme("bearer", SecurityScheme::Http(bearer));
    let problem = ResponseBuilder::new()
        .description("What went wrong, and the next step")
        .content(
            "application/problem+json",
            Content::new(Some(Ref::from_schema_name("Problem"))),
        )
        .build();
    for item in api.paths.paths.values_mut() {
        for operation in [
            &mut item.get,
            &mut item.put,
            &mut item.post,
            &mut item.delete,
        ]
        .into_iter()
        .flatten()
        {
            operation
                .responses
                .responses
                .insert("default".into(), problem.clone().into());
        }
    }
    api
}
