//! Every route, and the OpenAPI document that is generated from them.

use axum::{Json, Router, routing::get};
use hive_protocol::problem::{Code, Problem};
use utoipa::{
    OpenApi,
    openapi::{
        self, Content, Ref, ResponseBuilder,
        security::{HttpAuthScheme, HttpBuilder, SecurityScheme},
    },
};
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{
    access, app::App, dashboard, error::Error, friction, handoffs, health, http, leases, log, notes, presence, runs,
    telemetry,
};

#[derive(OpenApi)]
#[openapi(
    info(title = "Hive relay", description = "One ordered log per vault, for coding agents on many machines."),
    components(schemas(Problem)),
    security(("bearer" = []))
)]
struct Api;

pub fn router(app: App) -> Router {
    let (router, api) = OpenApiRouter::with_openapi(Api::openapi())
        .merge(access::routes())
        .merge(log::routes())
        .merge(friction::routes())
        .merge(leases::routes())
        .merge(runs::routes())
        .merge(dashboard::routes())
        .routes(routes!(notes::list_notes))
        .routes(routes!(handoffs::list_handoffs))
        .routes(routes!(handoffs::show_handoff))
        .routes(routes!(presence::list_workers, presence::report_workers))
        .routes(routes!(health::show_health))
        .routes(routes!(health::show_readiness))
        .routes(routes!(telemetry::show_metrics))
        .split_for_parts();
    let api = std::sync::Arc::new(finish(api));
    router
        .route("/openapi.json", get(async move || Json(openapi::OpenApi::clone(&api))))
        .fallback(async || Error::new(Code::NotFound, "There is no such route; /openapi.json lists them"))
        .method_not_allowed_fallback(async || Error::from(Code::MethodNotAllowed))
        .layer(axum::middleware::from_fn_with_state(app.clone(), http::observe))
        .with_state(app)
}

/// Adds what all routes have in common.
fn finish(mut api: openapi::OpenApi) -> openapi::OpenApi {
    let bearer = HttpBuilder::new().scheme(HttpAuthScheme::Bearer).bearer_format("JWT").build();
    api.components.get_or_insert_default().add_security_scheme("bearer", SecurityScheme::Http(bearer));
    let problem = ResponseBuilder::new()
        .description("What went wrong, and the next step")
        .content("application/problem+json", Content::new(Some(Ref::from_schema_name("Problem"))))
        .build();
    for item in api.paths.paths.values_mut() {
        for operation in [&mut item.get, &mut item.put, &mut item.post, &mut item.delete].into_iter().flatten() {
            operation.responses.responses.insert("default".into(), problem.clone().into());
        }
    }
    api
}
