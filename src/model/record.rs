//! Where a stored record is, what became of it, and what a person can do about it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Id, Stream};

/// Records, entries and changes are stored this many to a row.
pub const PAGE_LINES: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RecordRef {
    pub batch: Id,
    pub index: u32,
}

impl RecordRef {
    /// For an inventory report, the `seq` of the entry it got on arrival.
    pub fn id(self) -> Id {
        Id(self.batch.0 + u64::from(self.index))
    }

    /// Readings have no entries of their own, so theirs is made of the batch and the place in it.
    pub fn id_in(self, stream: Stream) -> Id {
        match stream {
            Stream::Inventory => self.id(),
            Stream::Telemetry => Id(self.batch.0 * 100_000 + u64::from(self.index)),
        }
    }

    pub fn page(self) -> u32 {
        self.index / PAGE_LINES as u32
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema, strum::IntoStaticStr,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
#[schema(as = ResolveStatus)]
pub enum Status {
    Resolved,
    Collapsed,
    Duplicate,
    DeadLettered,
    Discarded,
}

/// A person's values for named fields, by field name.
pub type Corrections = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Decision {
    /// The candidates are one movement, and `report_id` tells it right.
    PickWinner,
    /// Each side is a movement of its own.
    BookSeparately,
    /// Book on the first open day what a late report, correction or cancel changes of a closed period.
    BookInOpenPeriod,
    /// Read the record again with other `fields`.
    Correct,
    /// Book none of the held reports, or only not `report_id`.
    Discard,
}

/// Why an act is refused.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Objection {
    #[error("{0}")]
    Invalid(String),
    #[error("the entry has changed since it was read; read it again")]
    Changed,
    #[error("this would add, change or withdraw a booking in a closed period; set override_closed to do so")]
    Closed,
    #[error("this reaches outside the token's entities")]
    OutOfReach,
}
