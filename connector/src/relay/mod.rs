//! Talks to relays.

mod client;
mod failure;
mod pace;
mod remote;
mod routes;
mod shared_poll;
mod tls;
pub mod token;
mod transport;

pub use self::{
    client::{LONG_TIMEOUT, SHORT_TIMEOUT},
    failure::Failure,
    remote::Remote,
    routes::{BlobOwner, VaultRoutes},
    shared_poll::SharedPoll,
    transport::Transport,
};
