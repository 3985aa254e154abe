//! Leases: one holder at a time for a path or a name, across machines.

use std::{fmt, str::FromStr};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::{
    Invalid,
    address::Author,
    limits,
    names::{MachineName, Role, WorkerId, is_plain},
    path_pattern::PathPattern,
    require,
};

const REDUCED_BYTES: usize = 64;

/// A repository-relative path, or a name such as `deploy:staging`. `.` is the whole repository.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub struct Resource(String);

impl Resource {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A folder covers what is under it. The whole repository does not cover names with a colon.
    /// Letter case does not count, and a glob covers what it may match.
    pub fn covers(&self, other: &Self) -> bool {
        self.pattern().may_cover(&other.pattern())
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.pattern().overlaps(&other.pattern())
    }

    /// Whether the two differ at most in spelling.
    pub fn is_same(&self, other: &Self) -> bool {
        self.pattern() == other.pattern()
    }

    /// For comparing it with many others.
    pub fn pattern(&self) -> PathPattern {
        PathPattern::of(&self.0)
    }

    /// For showing another machine's resource outside a fence: short, and with no room for a
    /// sentence.
    pub fn reduced(&self) -> String {
        let kept = |c: char| c.is_ascii_alphanumeric() || "/._:-*".contains(c);
        let shown: String = self
            .0
            .chars()
            .take_while(|c| kept(*c))
            .take(REDUCED_BYTES)
            .collect();
        if shown.len() == self.0.len() {
            shown
        } else {
            shown + "..."
        }
    }
}

impl FromStr for Resource {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        require!(
            is_plain(text, limits::RESOURCE_BYTES),
            "a resource is 1-{} bytes with no control characters",
            limits::RESOURCE_BYTES
        );
        let outside =
            "a resource is a name, or a path inside the repository and relative to its root";
        require!(!text.starts_with('/'), "{outside}");
        let mut parts = Vec::new();
        for part in text.split('/') {
            match part {
                "" | "." => {}
                ".." => require!(parts.pop().is_some(), "{outside}"),
                _ => parts.push(part),
            }
        }
        Ok(Self(if parts.is_empty() {
            ".".into()
        } else {
            parts.join("/")
        }))
    }
}

impl TryFrom<String> for Resource {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct LeaseRequest {
    pub resource: Resource,
    pub worker: WorkerId,
    #[serde(default)]
    pub role: Option<Role>,
    /// One second to 24 hours; 10 minutes if absent.
    #[serde(default)]
    pub ttl_seconds: Option<u32>,
}

/// A request for several leases, which are granted all or none.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct LeasesRequest {
    /// 1 to 100.
    pub resources: Vec<Resource>,
    pub worker: WorkerId,
    #[serde(default)]
    pub role: Option<Role>,
    /// One second to 24 hours; 10 minutes if absent.
    #[serde(default)]
    pub ttl_seconds: Option<u32>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AcquireQuery {
    /// A random id, by which the request can be withdrawn if its answer is lost.
    pub request: Option<Uuid>,
}

impl From<LeaseRequest> for LeasesRequest {
    fn from(
        LeaseRequest {
            resource,
            worker,
            role,
            ttl_seconds,
        }: LeaseRequest,
    ) -> Self {
        Self {
            resources: vec![resource],
            worker,
            role,
            ttl_seconds,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "postgres", derive(sqlx::FromRow))]
pub struct Lease {
    pub resource: Resource,
    pub machine: MachineName,
    pub worker: WorkerId,
    pub role: Option<Role>,
    /// Higher for each new holder. A guarded system should refuse a token lower than one it has
    /// seen.
    #[cfg_attr(feature = "postgres", sqlx(try_from = "i64"))]
    pub token: u64,
    pub expires_at: DateTime<Utc>,
}

impl Lease {
    pub fn holder(&self) -> Author {
        Author {
            machine: self.machine.clone(),
            worker: self.worker.clone(),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Leases {
    pub leases: Vec<Lease>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn overlap(a: &str, b: &str) -> bool {
        a.parse::<Resource>().unwrap().overlaps(&b.parse().unwrap())
    }

    #[test]
    fn a_folder_covers_what_is_under_it_however_it_is_spelled() {
        assert!(overlap("src/", "./src//pay/../lib.rs") && overlap("src/lib.rs", "."));
        assert!(!overlap("src", "src2/lib.rs") && !overlap(".", "deploy:staging"));
    }

    #[test]
    fn paths_outside_the_repository_are_refused() {
        assert!(
            ["/etc", "../other", "a/../..", ""]
                .iter()
                .all(|text| text.parse::<Resource>().is_err())
        );
    }
}
