//! A line: its reports, what people ruled on them, and where each stands.

use super::{Claim, Moment};
use crate::{
    model::{Corrections, Id, LineId, Reason, RecordRef, Status},
    time::{Day, Instant},
};

/// A report's position in its line. It never changes.
pub type Slot = u32;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    pub id: LineId,
    /// The policy version whose settings the line keeps.
    pub policy_version: u32,
    pub reports: Vec<Report>,
    /// Whether its facts share rows with other lines of its ASN. No rule looks at it.
    pub is_bundled: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub record: RecordRef,
    pub arrival_day: Day,
    pub claim: Claim,
    /// It arrived below the watermark, and no punctual report has joined it yet.
    pub late: bool,
    /// Set when rule 1, a closed period or a ruling keeps the report away from rules 2 to 7.
    pub set_aside: bool,
    pub standing: Standing,
    pub circumstances: Option<Box<Circumstances>>,
}

/// What only some reports have behind them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Circumstances {
    /// Names the file that the report's batch was cut from.
    pub upload: Option<u64>,
    /// The policy's watermark when the report arrived.
    pub floor: Option<Instant>,
    pub corrections: Corrections,
    /// The act that last corrected it.
    pub corrected_in: Option<Id>,
    /// Why it had been let nowhere near the books when a person ruled on it.
    pub kept_out: Option<Verdict>,
    /// Each act that ruled on it, and how. The last holds, and a repair replays them all.
    pub rulings: Vec<(Id, Ruled)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ruled {
    Books,
    Joins(Slot),
    Discarded,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Standing {
    pub verdict: Verdict,
    /// The highest-ranked report of its movement; itself if it is in none.
    pub lead: Slot,
    /// The report that it lost to, repeats, or is held because of.
    pub against: Option<Slot>,
    pub in_second_pass: bool,
    pub booking: Option<Booking>,
    pub dispute: Option<Id>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Booking {
    pub movement: Id,
    /// The change that last booked or amended it.
    pub change: u64,
}

/// The rule that gave a report its status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    /// While a repair replays the line, the report has yet to arrive.
    #[default]
    Absent,
    Won,
    Joined,
    Redelivered,
    Replaced,
    Cancels,
    Discarded,
    /// A ruling or a repair found that it belongs to another line.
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
}

impl Verdict {
    pub fn status(self) -> Status {
        match self {
            Self::Won | Self::Cancels => Status::Resolved,
            Self::Joined | Self::Replaced => Status::Collapsed,
            Self::Redelivered => Status::Duplicate,
            Self::Discarded | Self::Moved | Self::Absent => Status::Discarded,
            _ => Status::DeadLettered,
        }
    }

    /// The verdict in a sentence that gives away nothing of another source's record.
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Absent => "it has not arrived",
            Self::Won => "it ranks highest among the reports of its movement, so it is booked",
            Self::Joined => "a higher-ranked report of the same movement is booked",
            Self::Redelivered => "it repeats another report of the same node",
            Self::Replaced => "its node corrected or cancelled it",
            Self::Cancels => "it withdraws its node's report of that event_id",
            Self::Discarded => "a person discarded it",
            Self::Moved => "read again, it belongs to another line",
            Self::NotAdmitted => "it could not be admitted",
            Self::RepeatedHour => "clocks showed its time twice, and no other node's report tells which pass it was",
            Self::ReusedId => "its node sent this event_id before with other content; the first stands",
            Self::ContradictsRuling => "it would correct or cancel a report that a person ruled on",
            Self::Disagrees => "a higher-ranked report of this movement gives another quantity, unit or entity",
            Self::Tied => "equally trusted reports of this movement disagree, so nothing is booked",
            Self::Restamped => "without an event_id, nothing tells a second pallet from a re-stamped resend",
            Self::NoCommonNode => "other nodes report this key at another time, so it is probably the same movement",
            Self::Late => "it lies before the watermark of its key and joins no known movement",
            Self::ClosedPeriod => "it would add, change or withdraw a booking in a closed period",
            Self::DaySkew => "the days of this line's dispatch and receipt cannot both be right",
        }
    }
}

static UNREMARKABLE: Circumstances = Circumstances {
    upload: None,
    floor: None,
    corrections: Corrections::new(),
    corrected_in: None,
    kept_out: None,
    rulings: Vec::new(),
};

impl Report {
    pub fn id(&self) -> Id {
        self.record.id()
    }

    pub fn verdict(&self) -> Verdict {
        self.standing.verdict
    }

    pub fn reason(&self) -> Option<Reason> {
        Some(match self.verdict() {
            Verdict::NotAdmitted => self.claim.fault()?.reason,
            Verdict::RepeatedHour => Reason::AmbiguousLocalTime,
            Verdict::ReusedId | Verdict::ContradictsRuling | Verdict::Disagrees => Reason::DupPayloadDivergent,
            Verdict::Tied => Reason::TrustTieUnresolved,
            Verdict::Restamped | Verdict::NoCommonNode => Reason::SuspectedDuplicate,
            Verdict::Late | Verdict::ClosedPeriod => Reason::LateReversion,
            Verdict::DaySkew => Reason::DaySkewExceeded,
            _ => return None,
        })
    }

    /// Its place in time, in the pass that was settled.
    pub fn moment(&self) -> Option<Moment> {
        if self.standing.in_second_pass { self.claim.extras().second_pass } else { self.claim.moment }
    }

    /// Its moment, unless the repeated hour leaves two.
    pub fn known_moment(&self) -> Option<Moment> {
        let unsettled = self.claim.extras().second_pass.is_some() && !self.is_in_a_movement();
        self.moment().filter(|_| !unsettled)
    }

    pub fn fiscal_day(&self) -> Option<Day> {
        let has_zone = self.claim.fault().is_none_or(|fault| fault.reason != Reason::UnknownEntity);
        self.moment().filter(|_| has_zone && !self.claim.entity.is_empty()).map(|moment| moment.fiscal_day)
    }

    pub fn is_in_a_movement(&self) -> bool {
        !self.set_aside && !matches!(self.verdict(), Verdict::NotAdmitted | Verdict::RepeatedHour)
    }

    pub fn circumstances(&self) -> &Circumstances {
        self.circumstances.as_deref().unwrap_or(&UNREMARKABLE)
    }

    pub fn circumstances_mut(&mut self) -> &mut Circumstances {
        self.circumstances.get_or_insert_default()
    }

    pub fn ruled(&self) -> Option<Ruled> {
        self.circumstances().rulings.last().map(|(_, ruled)| *ruled)
    }

    /// Reports of one upload are never late for each other.
    pub fn upload(&self) -> u64 {
        self.circumstances().upload.unwrap_or(self.record.batch.0)
    }
}

impl Line {
    pub fn new(id: LineId) -> Self {
        Self { id, ..Self::default() }
    }

    pub fn at(&self, slot: Slot) -> &Report {
        &self.reports[slot as usize]
    }

    pub fn at_mut(&mut self, slot: Slot) -> &mut Report {
        &mut self.reports[slot as usize]
    }

    pub fn slots(&self) -> impl Iterator<Item = (Slot, &Report)> + Clone {
        (0..).zip(&self.reports)
    }

    pub fn slot_of(&self, id: Id) -> Option<Slot> {
        // Only a report that moved here from another line is out of order.
        let sought = self.reports.binary_search_by_key(&id, Report::id).ok();
        sought.or_else(|| self.reports.iter().position(|report| report.id() == id)).map(|slot| slot as Slot)
    }

    /// Gives a verdict outside any movement.
    pub fn judge(&mut self, slot: Slot, verdict: Verdict, against: Option<Slot>) {
        let standing = &mut self.at_mut(slot).standing;
        *standing = Standing { verdict, lead: slot, against, in_second_pass: false, ..*standing };
    }

    pub fn set_aside(&mut self, slot: Slot, verdict: Verdict, against: Option<Slot>) {
        self.judge(slot, verdict, against);
        self.at_mut(slot).set_aside = true;
    }

    /// Whether reading it back takes a while.
    pub fn is_long(&self) -> bool {
        self.reports.len() >= 32
    }

    /// Roughly the memory that it takes.
    pub fn weight(&self) -> usize {
        let boxes = |report: &Report| {
            160 * usize::from(report.claim.extras.is_some()) + 96 * usize::from(report.circumstances.is_some())
        };
        size_of::<Self>()
            + self.reports.capacity() * size_of::<Report>()
            + self.reports.iter().map(boxes).sum::<usize>()
    }
}
