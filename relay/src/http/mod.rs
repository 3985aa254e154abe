//! HTTP itself: connections, TLS and request parsing.

mod extract;
mod observe;
mod server;
pub mod tls;

pub use extract::{Body, CallerId, ClientAddress, PathValue, Query, RawBody, parse_json};
pub use observe::observe;
pub use server::serve;
