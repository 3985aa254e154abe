//! Runs: competing changes from several machines, reviewed, independently checked, selected and applied.

use std::sync::Arc;

use crate::daemon::Shared;

/// The background connector's part in runs.
pub async fn attend(_shared: Arc<Shared>) {}
