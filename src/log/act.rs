//! What was done, by whom, and under which rules: all that deciding again needs besides the raw records.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use xxhash_rust::xxh3::xxh3_64;

use super::{Entry, EntryKind, Kept, Upgrade};
use crate::{
    intake::{Format, Layout},
    model::{Corrections, Decision, Id, LineId, Name, Quantity, RecordRef, Status, Stream, quoted},
    policy::Document,
    telemetry::Device,
    time::Instant,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Act {
    /// The `seq` of its first entry. A batch's id is the number of its act.
    pub act: Id,
    pub entries: u64,
    pub changes: u64,
    pub at: Instant,
    pub actor: String,
    pub policy_version: u32,
    pub tzdb_version: String,
    pub rules_version: u32,
    #[serde(default = "first_format")]
    pub format: u32,
    pub action: Action,
}

fn first_format() -> u32 {
    1
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Batch(BatchInfo),
    Policy(Box<Document>),
    Products(super::ProductsInfo),
    Closing(super::Closing),
    Reopening(super::Reopening),
    Rates(Vec<FxRate>),
    Ruling {
        line: LineId,
        ruling: Ruling,
    },
    ReadingRuling {
        filed: Filed,
        ruling: Ruling,
    },
    StartRepair(RepairStart),
    /// One step of an inventory repair: the reports that it read again, line by line.
    Repair {
        repair_id: Id,
        override_closed: bool,
        reports: Vec<(LineId, Vec<RecordRef>)>,
    },
    /// Takes back an inventory ruling, which opens its dispute again.
    Undoing {
        line: LineId,
        undoing: Undoing,
    },
    /// Takes back a ruling on a reading.
    ReadingUndoing {
        filed: Filed,
        undoing: Undoing,
    },
    /// Withdraws stored reports, line by line, because their sender replaced or cancelled what they came in.
    Withdrawal {
        reports: Vec<(LineId, Vec<RecordRef>)>,
        note: String,
    },
    /// Each break is named by its line and its digest.
    AcceptBreaks {
        breaks: Vec<(LineId, u64)>,
        note: String,
    },
    /// One step of a telemetry repair.
    ReadingRepair {
        repair_id: Id,
        readings: Vec<ReadingStep>,
    },
    /// What a second person is asked to approve, just as their act would then hold it.
    Proposal(Box<Action>),
    Upgrade(Box<Upgrade>),
    /// Follows an upgrade that has more to carry over than fits one act.
    CarryOver,
    Revocation(super::Revocation),
    /// Changes no record: a read, an export, a refusal, the end of a repair.
    Note,
}

impl Action {
    /// Such an act has one entry, which is taken as it stands.
    pub fn changes_no_record(&self) -> bool {
        matches!(
            self,
            Self::Policy(_)
                | Self::Products(_)
                | Self::Closing(_)
                | Self::Reopening(_)
                | Self::StartRepair(_)
                | Self::Rates(_)
                | Self::Proposal(_)
                | Self::Upgrade(_)
                | Self::CarryOver
                | Self::Revocation(_)
                | Self::Note
        )
    }

    pub fn ruling(&self) -> Option<&Ruling> {
        match self {
            Self::Ruling { ruling, .. } | Self::ReadingRuling { ruling, .. } => Some(ruling),
            _ => None,
        }
    }

    pub fn undoing(&self) -> Option<&Undoing> {
        match self {
            Self::Undoing { undoing, .. } | Self::ReadingUndoing { undoing, .. } => Some(undoing),
            _ => None,
        }
    }

    /// Whether it waits for a second person under `require_approval`.
    pub fn needs_approval(&self) -> bool {
        match self {
            Self::Reopening(_) | Self::Undoing { .. } | Self::ReadingUndoing { .. } => true,
            Self::StartRepair(start) => start.override_closed,
            _ => self.ruling().is_some(),
        }
    }

    /// Who proposed it, if the act's actor is its approver.
    pub fn proposed_by(&self) -> Option<&String> {
        match self {
            Self::Reopening(reopening) => reopening.proposed_by.as_ref(),
            Self::StartRepair(start) => start.proposed_by.as_ref(),
            Self::Undoing { undoing, .. } | Self::ReadingUndoing { undoing, .. } => undoing.proposed_by.as_ref(),
            _ => self.ruling()?.proposed_by.as_ref(),
        }
    }
}

impl Act {
    /// The first version of the policy that may have placed one of its records.
    pub fn oldest_policy_version(&self) -> u32 {
        self.batch().and_then(|batch| batch.placed_by_version).unwrap_or(self.policy_version)
    }

    pub fn batch(&self) -> Option<&BatchInfo> {
        match &self.action {
            Action::Batch(batch) => Some(batch),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BatchInfo {
    pub stream: Stream,
    pub arrived_at: Instant,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub feed: Option<String>,
    /// The sender's name for the file that the batch was cut from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upload: Option<String>,
    /// The entities that the token of an inventory batch was confined to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confined_to: Option<Vec<Name>>,
    pub layout: Layout,
    pub records: u32,
    /// Of the records, and after them of what is `kept`.
    pub records_sha256: String,
    #[serde(serialize_with = "Counts::of_records")]
    pub counts: Counts,
    #[serde(default, skip_serializing_if = "Kept::is_empty")]
    pub kept: Kept,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<FileInfo>,
    /// The oldest policy version whose clock placed one of its readings, beside others of the same cycle.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placed_by_version: Option<u32>,
    /// If it came with an `Idempotency-Key`: the hash of that, the request and the answer that is kept for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer_sha256: Option<String>,
}

/// The file that a batch is, or is a part of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileInfo {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Of the body, unless the sender gave that of the whole file.
    pub sha256: String,
    pub format: Format,
    /// From 1, if the sender numbers its batches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<u32>,
    /// The sender said that further parts follow.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub more: bool,
    /// The entities or plants that its records name. Only a token that reaches them all sees the file.
    pub entities: Vec<Name>,
}

impl BatchInfo {
    /// The records, and what is kept after them.
    pub fn raw_records(&self) -> usize {
        [self.records, self.kept.skipped, self.kept.document_pieces].into_iter().map(|count| count as usize).sum()
    }

    pub fn counts_with_skipped(&self) -> Counts {
        Counts { skipped: self.kept.skipped.into(), ..self.counts }
    }

    /// The same for all batches of one sender's upload, and never equal to a batch id.
    pub fn upload_key(&self, actor: &str) -> Option<u64> {
        self.upload.as_ref().map(|upload| xxh3_64(format!("{actor}\0{upload}").as_bytes()) | 1 << 63)
    }
}

/// `received` is always the sum of the next four.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Counts {
    pub received: u64,
    pub resolved: u64,
    pub collapsed: u64,
    pub duplicate: u64,
    pub dead_lettered: u64,
    /// Rows that are no records, such as totals. They are not part of `received`.
    #[serde(default)]
    #[schema(required)]
    pub skipped: u64,
}

impl Counts {
    /// An act's header has what was decided. It counts skipped rows under `kept`.
    fn of_records<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { received, resolved, collapsed, duplicate, dead_lettered, .. } = *self;
        let names = ["received", "resolved", "collapsed", "duplicate", "dead_lettered"];
        serializer.collect_map(names.into_iter().zip([received, resolved, collapsed, duplicate, dead_lettered]))
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        self.received += more.received;
        self.resolved += more.resolved;
        self.collapsed += more.collapsed;
        self.duplicate += more.duplicate;
        self.dead_lettered += more.dead_lettered;
        self.skipped += more.skipped;
    }
}

impl FromIterator<Status> for Counts {
    fn from_iter<I: IntoIterator<Item = Status>>(statuses: I) -> Self {
        statuses.into_iter().fold(Self::default(), |mut counts, status| {
            counts.received += 1;
            match status {
                Status::Resolved => counts.resolved += 1,
                Status::Collapsed | Status::Discarded => counts.collapsed += 1,
                Status::Duplicate => counts.duplicate += 1,
                Status::DeadLettered => counts.dead_lettered += 1,
            }
            counts
        })
    }
}

/// One `from` buys `rate` of `to`, from `valid_from` until the pair's next rate starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FxRate {
    #[schema(value_type = String, example = "EUR")]
    pub from: Name,
    #[schema(value_type = String, example = "USD")]
    pub to: Name,
    pub valid_from: Instant,
    pub rate: Quantity,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ruling {
    pub dlq_id: Id,
    pub action: Decision,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report_id: Option<Id>,
    #[serde(default, skip_serializing_if = "Corrections::is_empty")]
    pub fields: Corrections,
    pub note: String,
    pub override_closed: bool,
    /// Who proposed it, where a second person had to approve. The act's actor is then the approver.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proposed_by: Option<String>,
}

impl Ruling {
    pub fn in_words(&self) -> String {
        let mut words = format!("ruling on dead letter {}: {}", self.dlq_id, self.action);
        words.extend(self.fields.iter().map(|(field, value)| format!(", {field} = {}", quoted(value))));
        words.extend(self.proposed_by.iter().map(|actor| format!(", proposed by {actor}")));
        words.extend(self.override_closed.then_some(", overriding closed periods"));
        words + ": " + &self.note
    }

    /// The entry that opens a ruling's act.
    pub fn entry(&self) -> Entry {
        let rule = self.action.to_string().into();
        Entry { dlq_id: Some(self.dlq_id), rule, ..Entry::note(EntryKind::Ruling, &self.note) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RepairStart {
    /// The number of this act, or of its proposal.
    pub repair_id: Id,
    /// As the API shows it. The steps name the records that it selected.
    pub filter: serde_json::Value,
    pub override_closed: bool,
    pub note: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proposed_by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Undoing {
    /// The act that is taken back, and the entry that it ruled on.
    pub ruling: Id,
    pub dlq_id: Id,
    pub note: String,
    pub override_closed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proposed_by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub readings: Option<Box<RuledReadings>>,
}

/// What a ruling did to readings, as its entries tell. A reading itself does not say who ruled on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RuledReadings {
    pub action: Decision,
    pub discarded: Vec<RecordRef>,
    /// Where a correction put the held record.
    pub corrected: Option<Filed>,
}

/// Where a held reading is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Filed {
    pub device: Device,
    pub at: Instant,
    pub record: RecordRef,
}

/// A record to read again, and where its reading may be stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadingStep {
    pub record: RecordRef,
    pub places: Vec<(Device, Instant)>,
    /// It may have been placed by other zone rules, and so lie only near one of these.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_approximate: bool,
}
