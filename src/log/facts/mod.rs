//! The stored form of a line: for each act that touched it, the reports that the act added or changed.
//!
//! Postcard stores fields and variants by position, so nothing here may change once it is released. These types
//! repeat those of the rules so that the rules can.

mod v1;
mod v2;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use v1::ReportV1;
use v2::ReportV2;

use crate::{
    inventory::{Action, Line, Link, Moment, Report, Ruled, Slot, Verdict},
    model::{LineId, Name, Reason},
    time::{Day, Instant},
};

/// What one act did to one line.
#[derive(Debug)]
pub struct Facts {
    pub line: LineId,
    pub policy_version: u32,
    /// The line's audit entries in this act, counted from the act's first.
    pub entries: SmallVec<[u32; 4]>,
    pub reports: SmallVec<[(Slot, Report); 2]>,
    /// Those that it added.
    pub links: Vec<Link>,
    /// Rules version 1 kept each spelling as a line of its own. This is that line, in whose slots `reports` count.
    pub spelling: Option<LineId>,
    /// Today's rules have not decided the line yet.
    pub is_carried_over: bool,
}

/// Encoded facts, with the keys to store them under.
#[derive(Debug)]
pub struct LineFacts {
    pub key: i64,
    pub is_bundled: bool,
    /// With a line's first facts only, which is enough to find the lines of a SKU.
    pub sku_key: Option<i64>,
    pub bytes: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
enum Stored<'a> {
    V1 {
        line: (&'a str, &'a str, u64),
        policy_version: u32,
        entries: SmallVec<[u32; 4]>,
        #[serde(borrow)]
        reports: Vec<ReportV1<'a>>,
    },
    V2 {
        line: (&'a str, &'a str, u64),
        policy_version: u32,
        is_carried_over: bool,
        entries: SmallVec<[u32; 4]>,
        #[serde(borrow)]
        reports: Vec<ReportV2<'a>>,
        /// SKU and entity.
        links: Vec<(Name, Option<Name>)>,
    },
}

// Each is stored as its place in its list.
const ACTIONS: [Action; 3] = [Action::Report, Action::Correct, Action::Cancel];
const VERDICTS: [Verdict; 32] = {
    use Verdict::*;
    [
        Absent,
        Won,
        Joined,
        Redelivered,
        Replaced,
        Cancels,
        Discarded,
        Moved,
        NotAdmitted,
        RepeatedHour,
        ReusedId,
        ContradictsRuling,
        Disagrees,
        Tied,
        Restamped,
        NoCommonNode,
        Late,
        ClosedPeriod,
        DaySkew,
        Overruled,
        Reversed,
        Withdrawn,
        Skipped,
        SentAgain,
        UnknownOriginal,
        UnknownType,
        AmbiguousProduct,
        StillReported,
        NothingToConfirm,
        OutOfReach,
        UnknownPallet,
        ListedId,
    ]
};
const REASONS: [Reason; 9] = {
    use Reason::*;
    [
        InvalidRecord,
        UnparseableTimestamp,
        UnknownTimezone,
        OffsetZoneMismatch,
        NonexistentLocalTime,
        FutureTimestamp,
        AmbiguousLocalTime,
        MissingSourceNode,
        UnknownEntity,
    ]
};

fn code<T: PartialEq>(list: &[T], value: T) -> u8 {
    list.iter().position(|known| *known == value).expect("every value that can be stored has a code") as u8
}

fn named<T: Copy>(list: &[T], code: u8) -> postcard::Result<T> {
    list.get(usize::from(code)).copied().ok_or(postcard::Error::DeserializeBadEnum)
}

type StoredMoment = (Instant, Day, Option<i32>);

fn moment((instant, fiscal_day, offset): StoredMoment) -> Moment {
    Moment { instant, fiscal_day, offset }
}

#[derive(Serialize, Deserialize)]
enum StoredRuled {
    Books,
    Joins(u32),
    Discarded,
    BooksInOpenPeriod,
    Counts,
    Withdrawn,
}

impl StoredRuled {
    fn of(ruled: Ruled) -> Self {
        match ruled {
            Ruled::Books => Self::Books,
            Ruled::Joins(slot) => Self::Joins(slot),
            Ruled::Discarded => Self::Discarded,
            Ruled::BooksInOpenPeriod => Self::BooksInOpenPeriod,
            Ruled::Counts => Self::Counts,
            Ruled::Withdrawn => Self::Withdrawn,
        }
    }

    fn read(self) -> Ruled {
        match self {
            Self::Books => Ruled::Books,
            Self::Joins(slot) => Ruled::Joins(slot),
            Self::Discarded => Ruled::Discarded,
            Self::BooksInOpenPeriod => Ruled::BooksInOpenPeriod,
            Self::Counts => Ruled::Counts,
            Self::Withdrawn => Ruled::Withdrawn,
        }
    }
}

impl Facts {
    /// The facts of these reports of a line.
    pub fn encode(line: &Line, slots: impl IntoIterator<Item = Slot>, entries: SmallVec<[u32; 4]>) -> Vec<u8> {
        Self::encode_with(line, slots, entries, &[])
    }

    /// The fact that the line has gained these links.
    pub fn encode_links(line: &Line, added: &[Link]) -> Vec<u8> {
        Self::encode_with(line, [], SmallVec::new(), added)
    }

    /// All that it takes to make the line again.
    pub fn encode_whole(line: &Line) -> Vec<u8> {
        Self::encode_with(line, 0..line.reports.len() as Slot, SmallVec::new(), &line.links)
    }

    fn encode_with(
        line: &Line,
        slots: impl IntoIterator<Item = Slot>,
        entries: SmallVec<[u32; 4]>,
        links: &[Link],
    ) -> Vec<u8> {
        let reports: Vec<_> = slots.into_iter().map(|slot| ReportV2::of(&line.id, slot, line.at(slot))).collect();
        let bytes = Vec::with_capacity(64 + 128 * reports.len());
        let (id, policy_version, is_carried_over) = (&line.id, line.policy_version, line.is_carried_over());
        let line = (id.sku.as_str(), id.asn.as_str(), id.stray);
        let links = links.iter().map(|link| (link.sku.clone(), link.entity.clone())).collect();
        let stored = Stored::V2 { line, policy_version, is_carried_over, entries, reports, links };
        postcard::to_extend(&stored, bytes).expect("facts always serialize")
    }

    pub fn decode(bytes: &[u8]) -> postcard::Result<Self> {
        let id = |(sku, asn, stray): (&str, &str, u64)| LineId { sku: sku.into(), asn: asn.into(), stray };
        Ok(match postcard::from_bytes(bytes)? {
            Stored::V1 { line, policy_version, entries, reports } => {
                let spelling = id(line);
                let reports = reports.into_iter().map(|report| report.read(&spelling)).collect::<Result<_, _>>()?;
                Self {
                    line: spelling.canonical(),
                    policy_version,
                    entries,
                    reports,
                    links: Vec::new(),
                    spelling: Some(spelling),
                    is_carried_over: true,
                }
            }
            Stored::V2 { line, policy_version, is_carried_over, entries, reports, links } => {
                let line = id(line);
                let reports = reports.into_iter().map(|report| report.read(&line)).collect::<Result<_, _>>()?;
                let links = links.into_iter().map(|(sku, entity)| Link { sku, entity }).collect();
                Self { line, policy_version, entries, reports, links, spelling: None, is_carried_over }
            }
        })
    }

    /// Facts must be added in the order of their acts.
    pub fn add_to(mut self, line: &mut Line) {
        line.links.extend_from_slice(&self.links);
        // Links are a fact of their own, which may be read after the same act's other facts.
        if self.reports.is_empty() && !self.links.is_empty() {
            return;
        }
        line.policy_version = self.policy_version;
        line.carried = self.is_carried_over.then(|| line.carried.take().unwrap_or_default());
        if let Some((spelling, carried)) = self.spelling.zip(line.carried.as_mut()) {
            v1::join(&mut self.reports, carried.entry(spelling).or_default(), line.reports.len());
        }
        for (slot, report) in self.reports {
            match line.reports.get_mut(slot as usize) {
                Some(known) => *known = report,
                None => line.reports.push(report),
            }
        }
    }
}
