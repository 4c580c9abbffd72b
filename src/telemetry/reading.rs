//! A reading, and what the rules have made of it.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::row::members;
use crate::{
    model::{Corrections, Failure, Id, Name, RecordRef, Status},
    time::{Day, Instant, SECOND, Transition},
};

pub type Span = Range<Instant>;

/// Records that could not be read are filed before this instant, and every reading lies after it.
pub const MEASURED_FROM: Instant = Instant(0);

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Device {
    pub plant: Name,
    pub id: Name,
}

impl Device {
    /// A record that could not be read may name no plant or no device.
    pub fn is_named(&self) -> bool {
        !self.plant.is_empty() && !self.id.is_empty()
    }

    /// Finds candidates. Every line names its device in full.
    pub fn key(&self) -> i64 {
        xxh3_64_with_seed(self.id.as_bytes(), xxh3_64(self.plant.as_bytes())) as i64
    }
}

/// A stretch of wall-clock time that was shown twice: for `length` before the change, and again after it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fold {
    pub change: Instant,
    pub length: i64,
}

impl Fold {
    pub fn of(transition: Transition) -> Option<Self> {
        (transition.shift < 0).then(|| Self { change: transition.at, length: -i64::from(transition.shift) * SECOND })
    }

    /// For a stamp that ends its interval and is on the clock of that interval. The change itself is still in the first
    /// pass: with clocks going back at 03:00, it is 03:00 that is shown twice, and not 02:00.
    pub fn of_interval_ends(self) -> Self {
        Self { change: self.change + 1, ..self }
    }

    pub fn span(self) -> Span {
        self.change - self.length..self.change + self.length
    }

    /// The instant in the first pass with the same stamp.
    pub fn first(self, at: Instant) -> Instant {
        if at < self.change { at } else { at - self.length }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Standing {
    #[default]
    Kept,
    /// A repeat in a repeated hour. Later evidence may show it to be the other pass.
    Copy,
    /// Its counter and stamp are those of a kept reading with other signals.
    Disputed,
    /// Its record could not be read, so its instant and its signals are only hashes.
    Refused,
    /// Ruled out by a person. It stays, so that it is known when it is sent again.
    Discarded,
    /// A person's correction or a readable resend took its place. It stays for the same reason.
    Replaced,
    /// No longer at this instant.
    Gone,
}

impl Standing {
    pub fn status(self) -> Option<Status> {
        match self {
            Self::Kept => Some(Status::Resolved),
            Self::Copy => Some(Status::Duplicate),
            Self::Disputed | Self::Refused => Some(Status::DeadLettered),
            Self::Discarded => Some(Status::Discarded),
            Self::Replaced | Self::Gone => None,
        }
    }

    pub fn is_ruled_out(self) -> bool {
        matches!(self, Self::Discarded | Self::Replaced)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    pub at: Instant,
    pub record: RecordRef,
    /// The UTC day on which its batch arrived.
    pub received: Day,
    pub standing: Standing,
    pub counter: Option<u64>,
    pub arrival: Option<Instant>,
    pub local_ts: Name,
    /// Set if the stamp alone does not tell the pass.
    pub fold: Option<Fold>,
    /// Nor does anything else yet.
    pub assumed: bool,
    /// A JSON object with sorted names and one spelling for each number, so that equal signals are equal text.
    pub signals: Box<str>,
    pub extras: Option<Box<Extras>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Extras {
    /// The upload and the row in it, for part of a file that lies near a repeated hour.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row: Option<(u64, u64)>,
    /// The record's own zone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<Box<Held>>,
    /// A person ruled that it stands beside another reading of the same cycle.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub separate: bool,
    #[serde(skip_serializing_if = "Corrections::is_empty")]
    pub corrections: Corrections,
    /// The name and the tags of the Telegraf metric that it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metric: Option<Name>,
    /// How many identical readings came before it in its batch, where those are no redeliveries.
    #[serde(skip_serializing_if = "is_zero")]
    pub repeat: u32,
    /// Its stamp ends an interval at the change, or one fold's length after it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ends_interval: bool,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

/// What a reading's dead letter says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Held {
    pub dlq_id: Id,
    pub failure: Failure,
    /// The reading that stands in its place.
    pub rival: Option<RecordRef>,
}

impl Reading {
    pub fn zone(&self) -> Option<&Name> {
        self.extras.as_ref()?.zone.as_ref()
    }

    pub fn metric(&self) -> Option<&Name> {
        self.extras.as_ref()?.metric.as_ref()
    }

    /// Equal for copies of one reading, given their stamp and counter.
    pub fn content(&self) -> (&str, u32) {
        (&self.signals, self.extras.as_ref().map_or(0, |extras| extras.repeat))
    }

    /// A hash of its metric and of the names of its signals.
    pub fn layout(&self) -> u64 {
        let metric = xxh3_64(self.metric().map_or(&[], |metric| metric.as_bytes()));
        members(&self.signals).fold(metric, |hash, (name, _)| xxh3_64_with_seed(name.as_bytes(), hash))
    }

    /// Whether the two tell of the same signals, so that in one cycle they are versions of each other. If each has a
    /// signal that the other lacks, they are parts of one point.
    pub fn overlaps(&self, other: &Self) -> bool {
        let has_all = |one: &Self, of: &Self| {
            let mut names = members(&one.signals).map(|(name, _)| name);
            members(&of.signals).all(|(wanted, _)| names.any(|name| name == wanted))
        };
        self.metric().zip(other.metric()).is_none_or(|(one, other)| one == other)
            && (has_all(self, other) || has_all(other, self))
    }

    pub fn is_kept(&self) -> bool {
        self.standing == Standing::Kept
    }

    /// Whether the rules, and not its stamp, put it before a change.
    pub fn is_in_first_pass(&self) -> bool {
        self.fold.is_some_and(|fold| self.at < fold.change)
    }

    /// The instants that an incoming reading's stamp allows.
    pub fn passes(&self) -> impl Iterator<Item = Instant> + use<> {
        [self.at].into_iter().chain(self.fold.map(|fold| self.at + fold.length))
    }

    pub fn held(&self) -> Option<&Held> {
        self.extras.as_ref()?.held.as_deref()
    }

    pub fn extras_mut(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    /// Tells it from others at its instant. A corrected reading stands beside the one that it replaced.
    pub fn identity(&self) -> (RecordRef, bool) {
        (self.record, self.extras.as_ref().is_some_and(|extras| !extras.corrections.is_empty()))
    }

    /// Its stamp as the instant in the first pass, its counter and its signals.
    pub fn says(&self) -> (Instant, Option<u64>, &str) {
        (self.fold.map_or(self.at, |fold| fold.first(self.at)), self.counter, &self.signals)
    }

    /// Whether both are the same reading of one record, whatever the rules have since made of it.
    pub fn reads_like(&self, other: &Self) -> bool {
        let refusal =
            |it: &Self| it.held().filter(|_| it.standing == Standing::Refused).map(|held| held.failure.clone());
        (self.says(), self.fold, &self.local_ts) == (other.says(), other.fold, &other.local_ts)
            && (self.standing == Standing::Discarded || refusal(self) == refusal(other))
    }

    pub fn file_row(&self) -> Option<(u64, u64)> {
        self.extras.as_ref()?.row
    }

    /// A batch that is not part of a file is an upload of its own.
    pub fn upload_and_row(&self) -> (u64, u64) {
        self.file_row().unwrap_or((self.record.batch.0, self.record.index.into()))
    }

    /// Of two copies, the one with the lower value says more about the instant.
    pub fn seniority(&self) -> impl Ord + use<> {
        (self.fold.is_some(), self.arrival.is_none(), self.arrival, self.record)
    }
}
