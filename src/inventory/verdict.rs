//! The rule that gave a report its status.

use crate::model::{Reason, Status};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    /// While a repair replays the line, the report has yet to arrive.
    #[default]
    Absent,
    Won,
    Joined,
    Overruled,
    Reversed,
    Redelivered,
    Replaced,
    Withdrawn,
    Skipped,
    Cancels,
    Discarded,
    /// A ruling or a repair found that it belongs to another line.
    Moved,
    NotAdmitted,
    RepeatedHour,
    ReusedId,
    SentAgain,
    ContradictsRuling,
    OutOfReach,
    UnknownOriginal,
    UnknownPallet,
    UnknownType,
    AmbiguousProduct,
    ListedId,
    Disagrees,
    StillReported,
    NothingToConfirm,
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
            Self::Joined | Self::Overruled | Self::Reversed | Self::Replaced | Self::Withdrawn | Self::Skipped => {
                Status::Collapsed
            }
            Self::Redelivered => Status::Duplicate,
            Self::Discarded | Self::Moved | Self::Absent => Status::Discarded,
            _ => Status::DeadLettered,
        }
    }

    /// Why the report waits. One that was not admitted has the reason of its fault.
    pub fn reason(self) -> Option<Reason> {
        use Verdict::*;
        Some(match self {
            RepeatedHour => Reason::AmbiguousLocalTime,
            ReusedId | ContradictsRuling | OutOfReach | UnknownOriginal | UnknownPallet | Disagrees | StillReported => {
                Reason::DupPayloadDivergent
            }
            Tied => Reason::TrustTieUnresolved,
            Restamped | NoCommonNode | NothingToConfirm | UnknownType | AmbiguousProduct | ListedId | SentAgain => {
                Reason::SuspectedDuplicate
            }
            Late | ClosedPeriod => Reason::LateReversion,
            DaySkew => Reason::DaySkewExceeded,
            _ => return None,
        })
    }

    /// Whether the report is what is left of its account after matching.
    pub fn is_leftover(self) -> bool {
        matches!(self, Self::Disagrees | Self::NoCommonNode | Self::StillReported | Self::NothingToConfirm)
    }

    /// The verdict in a sentence that gives away nothing of another source's record.
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Absent => "it has not arrived",
            Self::Won => "its account is the one that is booked",
            Self::Joined => "it confirms what another account has booked",
            Self::Overruled => "a person ruled that another report tells this movement",
            Self::Reversed => "it and its node's reversal cancel out",
            Self::Redelivered => "it repeats another report of the same node",
            Self::Replaced => "its node corrected or cancelled it",
            Self::Withdrawn => "the file or document that it came in was replaced or cancelled",
            Self::Skipped => "read again, its feed says that it is no movement",
            Self::Cancels => "it withdraws its node's report of that event_id",
            Self::Discarded => "a person discarded it",
            Self::Moved => "read again, it belongs to another line",
            Self::NotAdmitted => "it could not be admitted",
            Self::RepeatedHour => "clocks showed its time twice, and no other node's report tells which pass it was",
            Self::ReusedId => "its node sent this event_id before with other content; the first stands",
            Self::SentAgain => {
                "it repeats a report that was withdrawn with its file, so this file may be the outdated one"
            }
            Self::ContradictsRuling => "it would correct or cancel a report that a person ruled on",
            Self::OutOfReach => "it would correct or cancel a report that also bears on an entity outside its token's",
            Self::UnknownOriginal => {
                "it corrects an event_id that never came, and its node has other reports of this key"
            }
            Self::UnknownPallet => "it does not show which of several pallets or lines it corrects or cancels",
            Self::UnknownType => "its event_type is not known, and another node reports that total under a known one",
            Self::AmbiguousProduct => "its sku_id fits two products of this shipment",
            Self::ListedId => {
                "another account has reported on this shipment under what may be another id of its product"
            }
            Self::Disagrees => "it confirms no booking: the booked account gives another quantity, unit or entity",
            Self::StillReported => "the account that was booked has cancelled or reversed this movement",
            Self::NothingToConfirm => "its node only confirms movements of this type, and there is none to confirm",
            Self::Tied => "equally trusted accounts disagree, so only what they agree on is booked",
            Self::Restamped => "without an event_id, nothing tells a second pallet from a resend",
            Self::NoCommonNode => "another account is booked at another time, so it is probably the same movement",
            Self::Late => "it lies before the watermark of its key and no punctual report confirms it",
            Self::ClosedPeriod => "it would add, change or withdraw a booking in a closed period",
            Self::DaySkew => "the days of this line's dispatch and receipt cannot both be right",
        }
    }
}
