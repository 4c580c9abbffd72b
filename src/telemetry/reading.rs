//! A reading as it is kept: one line of JSON for each version, of which the last one counts.

use std::{collections::BTreeMap, ops::Range};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{
    Name,
    audit::{RecordRef, Status},
    failure::Failure,
    id::Id,
    inventory::Corrections,
    time::{Day, Instant, SECOND, Transition},
};

pub type Span = Range<Instant>;

/// Records that could not be read are filed before this instant, and every reading lies after it.
pub const MEASURED_FROM: Instant = Instant(0);

/// Where the record with this text is filed if it cannot be read.
pub fn refused_at(raw: &str) -> Instant {
    Instant::MIN + (xxh3_64(raw.as_bytes()) >> 9) as i64
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Device {
    pub plant: Name,
    pub id: Name,
}

impl Device {
    /// Finds candidates. Every line names its device in full.
    pub fn key(&self) -> i64 {
        xxh3_64_with_seed(self.id.as_bytes(), xxh3_64(self.plant.as_bytes())) as i64
    }

    /// How each of this device's lines starts.
    pub fn prefix(&self) -> String {
        let mut prefix = serde_json::to_string(&(&self.plant, &self.id)).expect("text is JSON");
        prefix.pop();
        prefix + ","
    }
}

/// A stretch of wall-clock time that was shown twice: for `length` before the change, and again after it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(i64, i64)", into = "(i64, i64)")]
pub struct Fold {
    pub change: Instant,
    pub length: i64,
}

impl Fold {
    pub fn of(transition: Transition) -> Option<Self> {
        (transition.shift < 0).then(|| Self { change: transition.at, length: -i64::from(transition.shift) * SECOND })
    }

    pub fn span(self) -> Span {
        self.change - self.length..self.change + self.length
    }

    /// The instant in the first pass with the same stamp.
    pub fn first(self, at: Instant) -> Instant {
        if at < self.change { at } else { at - self.length }
    }
}

impl From<(i64, i64)> for Fold {
    fn from((change, length): (i64, i64)) -> Self {
        Self { change: Instant(change * SECOND), length: length * SECOND }
    }
}

impl From<Fold> for (i64, i64) {
    fn from(fold: Fold) -> Self {
        (fold.change.0 / SECOND, fold.length / SECOND)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    #[default]
    Kept,
    /// A repeat in a repeated hour. Later evidence may show it to be the other pass.
    Copy,
    /// Its counter and stamp are those of a kept reading with other signals.
    Disputed,
    /// Its record could not be read, so its instant is only a hash of the record's text.
    Refused,
    /// Ruled out by a person. It stays, so that it is known when it is sent again.
    Discarded,
    /// A person's correction took its place. It stays for the same reason.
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

    pub(super) fn is_ruled_out(self) -> bool {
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
    /// A JSON object with sorted names and one spelling for each number, so that equal signals are equal text.
    pub signals: Box<str>,
    pub rare: Option<Box<Rare>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rare {
    /// Set if the stamp alone does not tell the pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fold: Option<Fold>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub assumed: bool,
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
}

/// What a reading's dead letter says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Held {
    pub dlq_id: Id,
    pub failure: Failure,
    /// The reading that stands in its place.
    pub rival: Option<RecordRef>,
}

type Head<'l> = (i64, u64, u32, i32, Standing, Option<u64>, Option<i64>, &'l str, Option<&'l Rare>);
type Line<'l> =
    (Name, Name, i64, u64, u32, i32, Standing, Option<u64>, Option<i64>, Name, Option<Box<Rare>>, &'l RawValue);

impl Reading {
    pub fn fold(&self) -> Option<Fold> {
        self.rare.as_ref()?.fold
    }

    pub fn is_assumed(&self) -> bool {
        self.rare.as_ref().is_some_and(|rare| rare.assumed)
    }

    pub fn zone(&self) -> Option<&Name> {
        self.rare.as_ref()?.zone.as_ref()
    }

    pub fn is_kept(&self) -> bool {
        self.standing == Standing::Kept
    }

    pub fn held(&self) -> Option<&Held> {
        self.rare.as_ref()?.held.as_deref()
    }

    pub(super) fn rare_mut(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    /// Tells it from others at its instant. A corrected reading stands beside the one that it replaced.
    pub(super) fn identity(&self) -> (RecordRef, bool) {
        (self.record, self.rare.as_ref().is_some_and(|rare| !rare.corrections.is_empty()))
    }

    pub(super) fn file_row(&self) -> Option<(u64, u64)> {
        self.rare.as_ref()?.row
    }

    /// A batch that is not part of a file is an upload of its own.
    pub(super) fn upload_and_row(&self) -> (u64, u64) {
        self.file_row().unwrap_or((self.record.batch.0, self.record.index.into()))
    }

    /// Of two copies, the one with the lower value says more about the instant.
    pub(super) fn seniority(&self) -> impl Ord + use<> {
        (self.fold().is_some(), self.arrival.is_none(), self.arrival, self.record)
    }

    pub(super) fn write(&self, prefix: &str, lines: &mut Vec<u8>) {
        let head: Head = (
            self.at.0,
            self.record.batch.0,
            self.record.index,
            self.received.0,
            self.standing,
            self.counter,
            self.arrival.map(|arrival| arrival.0),
            &self.local_ts,
            self.rare.as_deref(),
        );
        // The head's own brackets give way to the prefix and the signals.
        lines.extend_from_slice(prefix.as_bytes());
        let opening = lines.len() - 1;
        lines.pop();
        serde_json::to_writer(&mut *lines, &head).expect("plain values are JSON");
        lines[opening] = b',';
        lines.pop();
        for part in [",", &self.signals, "]\n"] {
            lines.extend_from_slice(part.as_bytes());
        }
    }

    fn read(line: &str) -> serde_json::Result<Self> {
        let (_, _, at, batch, index, received, standing, counter, arrival, local_ts, rare, signals): Line =
            serde_json::from_str(line)?;
        Ok(Self {
            at: Instant(at),
            record: RecordRef { batch: Id(batch), index },
            received: Day(received),
            standing,
            counter,
            arrival: arrival.map(Instant),
            local_ts,
            signals: signals.get().into(),
            rare,
        })
    }
}

/// The device that a line belongs to.
pub fn device_of(line: &str) -> serde_json::Result<Device> {
    let name = |text| {
        let mut names = serde_json::Deserializer::from_str(text).into_iter::<Name>();
        let name = names.next().unwrap_or_else(|| serde_json::from_str(""))?;
        Ok::<_, serde_json::Error>((name, text.get(names.byte_offset() + 1..).unwrap_or_default()))
    };
    let (plant, rest) = name(line.get(1..).unwrap_or_default())?;
    Ok(Device { plant, id: name(rest)?.0 })
}

/// A device's lines among others, each with its instant.
pub fn lines_of<'t>(prefix: &'t str, text: &'t str) -> impl Iterator<Item = (Instant, &'t str)> {
    text.split_inclusive('\n').filter_map(move |line| {
        let (at, _) = line.strip_prefix(prefix)?.split_once(',')?;
        Some((Instant(at.parse().ok()?), line))
    })
}

/// The last version of each reading, from lines in the order in which they were written.
#[derive(Default)]
pub struct Versions(BTreeMap<(Instant, (RecordRef, bool)), Reading>);

impl Versions {
    pub fn add(&mut self, prefix: &str, text: &str, wanted: impl Fn(Instant) -> bool) -> serde_json::Result<()> {
        for (_, line) in lines_of(prefix, text).filter(|(at, _)| wanted(*at)) {
            let reading = Reading::read(line)?;
            self.0.insert((reading.at, reading.identity()), reading);
        }
        Ok(())
    }

    pub fn current(self) -> impl Iterator<Item = Reading> {
        self.0.into_values().filter(|reading| reading.standing != Standing::Gone)
    }
}
