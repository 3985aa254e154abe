//! Who may do what: vaults, invites, machines and tokens.

mod admin_routes;
pub mod audit;
pub mod cookie;
mod enrol;
mod extract;
mod gate;
pub mod invites;
pub mod keys;
mod machine_routes;
pub mod machines;
mod rights;
pub mod script_tokens;
pub mod sessions;
mod sightings;
pub mod vaults;

use sha2::{Digest, Sha256};
use utoipa_axum::{router::OpenApiRouter, routes};

pub use self::{
    extract::{Admin, Caller, Reader, Writer},
    gate::{Gate, Grant},
    rights::{MachineRef, Rights, VaultRef},
    sightings::Sightings,
};
use crate::app::App;

pub fn routes() -> OpenApiRouter<App> {
    use {admin_routes as admin, machine_routes as machine};
    OpenApiRouter::new()
        .routes(routes!(machine::enrol_machine))
        .routes(routes!(machine::retire_machine))
        .routes(routes!(machine::issue_token))
        .routes(routes!(machine::list_vaults))
        .routes(routes!(admin::create_vault))
        .routes(routes!(admin::add_member, admin::remove_member))
        .routes(routes!(admin::create_invite, admin::list_invites))
        .routes(routes!(admin::revoke_invite))
        .routes(routes!(admin::list_machines))
        .routes(routes!(admin::revoke_machine))
        .routes(routes!(admin::create_script_token, admin::list_script_tokens))
        .routes(routes!(admin::revoke_script_token))
        .routes(routes!(admin::rotate_key))
        .routes(routes!(admin::list_audit))
}

/// Secrets are long and random, so a fast hash protects them as well as a slow one would.
pub fn hash(secret: &str) -> Vec<u8> {
    Sha256::digest(secret).to_vec()
}

/// 128 random bits in hexadecimal.
pub fn random_secret() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}
