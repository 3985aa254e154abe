//! Who may do what: vaults, invites, machines and tokens.

pub mod audit;
mod authenticator;
pub mod encryption;
pub mod enrol;
pub mod epoch;
pub mod healing;
pub mod invites;
pub mod keys;
mod last_seen;
pub mod machines;
pub mod offboarding;
pub mod revocations;
mod rights;
pub mod script_tokens;
mod secrets;
pub mod sessions;
pub mod vault_removal;
pub mod vaults;

pub use self::{
    authenticator::{Authenticator, Principal},
    last_seen::LastSeen,
    rights::{MachineRef, Member, Rights, VaultRef},
};
