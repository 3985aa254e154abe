//! How this machine stands.

pub mod doctor;
pub mod status;
