//! Takes Hive off a workstation.

pub mod setups;
pub mod state;

use std::path::PathBuf;

use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Removal {
    /// The settings that Hive was taken out of.
    pub files: Vec<PathBuf>,
    pub service: Option<String>,
    /// The addresses of the relays that the machine has left.
    pub left: Vec<String>,
    /// The state's folder and the program.
    pub removed: Vec<PathBuf>,
    /// What is left for the person to do.
    pub steps: Vec<String>,
    pub errors: Vec<String>,
    /// Whether a host's settings still start this program, for another home.
    #[serde(skip)]
    pub is_program_in_use: bool,
}
