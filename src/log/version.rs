//! The versions that each act names, and the act that raises them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Checkpoint;

/// The first release with each rules version. Add one whenever a release decides the same records differently.
const RELEASES: [&str; 2] = ["0.1.0", "0.2.0"];

pub const RULES_VERSION: u32 = RELEASES.len() as u32;

/// Of an act's lines, stored and exported. Raised when a reader of the last one would misread or refuse them.
pub const FORMAT: u32 = 2;

pub fn release_with(rules_version: u32) -> &'static str {
    RELEASES[rules_version as usize - 1]
}

/// The first act of a rules version, in a log that has acts of an older one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Upgrade {
    /// Of the last act before it.
    pub checkpoint: Checkpoint,
    /// By table, the rows that only the older rules could derive again.
    pub pinned: BTreeMap<String, Pin>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    /// So that a column which is added later changes nothing.
    pub columns: Vec<String>,
    /// Of the rows' own hashes, sorted.
    pub sha256: String,
}
