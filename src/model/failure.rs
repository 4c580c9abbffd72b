//! Why a record waits for a person. A bad record is a value, never an error of its batch.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};
use utoipa::ToSchema;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
    EnumIter,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
#[schema(as = FailureReason)]
pub enum Reason {
    InvalidRecord,
    UnparseableTimestamp,
    UnknownTimezone,
    OffsetZoneMismatch,
    NonexistentLocalTime,
    FutureTimestamp,
    AmbiguousLocalTime,
    MissingSourceNode,
    UnknownEntity,
    DupPayloadDivergent,
    TrustTieUnresolved,
    SuspectedDuplicate,
    LateReversion,
    DaySkewExceeded,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub reason: Reason,
    pub detail: String,
}

/// The sentence is for people. If a rule could tell two wordings apart, rewording one would change decisions.
impl PartialEq for Failure {
    fn eq(&self, other: &Self) -> bool {
        self.reason == other.reason
    }
}

impl Reason {
    pub fn because(self, detail: impl Into<String>) -> Failure {
        Failure { reason: self, detail: detail.into() }
    }
}

pub fn invalid(detail: impl Into<String>) -> Failure {
    Reason::InvalidRecord.because(detail)
}

/// A sender's text as it may stand in a message: short, and with control characters escaped.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((cut, _)) => format!("{:?}…", &text[..cut]),
        None => format!("{text:?}"),
    }
}
