//! The tool that asks the conflict radar.

use std::path::Path;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, table};
use crate::{coordination::leases, radar::overlap::Report, worker::session::Session};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Overlap {
    path: Option<String>,
}

impl Tool for Overlap {
    const NAME: &str = "overlap";
    const DESCRIPTION: &str = "Show whose edits will conflict with yours. path: who is changing a \
        file or folder, before you start on it.";

    async fn call(self, session: &Session, folder: &Path) -> Result<String> {
        let paths = leases::resources(session, folder, self.path.as_slice())?;
        let report = Report::of(session, &paths).await?;
        Ok(report.text(|text| table(text, "overlaps", "hive overlap")))
    }
}
