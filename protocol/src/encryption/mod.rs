//! Encrypted, signed vaults. `docs/security.md` has the threat model and the exact format.

pub mod api;
mod entries;
mod envelope;
pub mod files;
pub mod key_log;
mod keyring;
mod live_state;
mod primitives;
mod shared_state;
#[cfg(test)]
mod tests;

pub use self::{
    entries::SignedEntry,
    envelope::{Flaw, Signer},
    keyring::{Keyring, VaultKey},
    primitives::{Bytes32, PublicKeys, Secret},
};
