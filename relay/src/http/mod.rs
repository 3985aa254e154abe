//! HTTP itself: connections, TLS, request parsing, and the table of routes.

mod extract;
mod health;
mod observe;
mod routes;
mod server;
pub mod tls;

pub use extract::{Body, ClientAddress, PathValue, Query, RawBody, parse_json};
pub use routes::router;
pub use server::serve;
