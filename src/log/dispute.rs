//! A dead letter of either stream, as it is stored.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Act, Action, Entry, EntryKind, Ruling, Undoing};
use crate::{
    model::{Id, LineId, Name, Quantity, Reason, RecordRef, Status, Stream},
    time::{Day, Instant},
};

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
    strum::IntoStaticStr,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DisputeStatus {
    Open,
    /// New evidence or a repair settled it.
    Cleared,
    /// A person ruled on it.
    Resolved,
}

/// Text that does not apply or could not be read is empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dispute {
    pub id: Id,
    pub stream: Stream,
    pub reason: Reason,
    pub status: DisputeStatus,
    pub rule: Name,
    pub detail: String,
    pub line: Option<LineId>,
    pub event_type: Name,
    pub plant_id: Name,
    pub device_id: Name,
    pub instant_key: Option<Instant>,
    /// Where an unreadable telemetry record is stored among its device's readings.
    pub filed_at: Option<Instant>,
    /// The held record's fiscal day, or the day it arrived if it has none.
    pub day: Day,
    pub watermark: Option<Instant>,
    /// The source on the other side.
    pub partner: Name,
    /// How far the held record lies after the other, where that looks like a zone's offset.
    pub gap_s: Option<i32>,
    /// Of the first held record and the others of its account and unit, if several records are held.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_total: Option<Quantity>,
    /// Never empty. The first is a held one.
    pub candidates: Vec<Candidate>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub record: RecordRef,
    /// The node or the plant.
    pub source: Name,
    /// The receiving entity or the plant: what an `entities` claim confines.
    pub entity: Name,
    pub is_held: bool,
    pub status: Status,
    pub event_type: Name,
    pub trust: Option<i32>,
    pub instant: Option<Instant>,
    /// Both passes of a repeated hour, while neither is settled.
    pub possible_instants: Vec<Instant>,
    pub offset_s: Option<i32>,
    pub fiscal_day: Option<Day>,
    pub quantity: Option<Quantity>,
    pub uom: Name,
}

/// A dead letter with what its row keeps of the acts that changed it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredDispute<D = Dispute> {
    /// The act that changed it last.
    pub revision: Id,
    pub opened_at: Instant,
    pub changed_at: Instant,
    /// The first that it had.
    pub watermark: Option<Instant>,
    pub dispute: D,
}

impl<D> StoredDispute<D> {
    /// `earlier` is when it was opened and the watermark that it had, unless this act opens it.
    pub fn after(
        act: &Act,
        watermark: Option<Instant>,
        earlier: Option<(Instant, Option<Instant>)>,
        dispute: D,
    ) -> Self {
        let (opened_at, first) = earlier.unwrap_or((act.at, None));
        Self { revision: act.act, opened_at, changed_at: act.at, watermark: first.or(watermark), dispute }
    }
}

impl StoredDispute {
    pub fn borrowed(&self) -> StoredDispute<&Dispute> {
        let Self { revision, opened_at, changed_at, watermark, ref dispute } = *self;
        StoredDispute { revision, opened_at, changed_at, watermark, dispute }
    }
}

/// A ruling that waits for a second person.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredProposal {
    /// The act that proposed it.
    pub id: Id,
    /// That of the dead letter when it was proposed.
    pub revision: Id,
    pub ruling: Decided,
}

/// What a person decides about a dead letter. The two forms have different fields, which tell them apart.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Decided {
    Ruling(Ruling),
    Undoing(Undoing),
}

impl Action {
    pub fn decided(&self) -> Option<Decided> {
        self.ruling().cloned().map(Decided::Ruling).or_else(|| self.undoing().cloned().map(Decided::Undoing))
    }
}

impl Decided {
    pub fn dlq_id(&self) -> Id {
        let (Self::Ruling(Ruling { dlq_id, .. }) | Self::Undoing(Undoing { dlq_id, .. })) = self;
        *dlq_id
    }

    pub fn proposed_by(&self) -> Option<&str> {
        let (Self::Ruling(Ruling { proposed_by, .. }) | Self::Undoing(Undoing { proposed_by, .. })) = self;
        proposed_by.as_deref()
    }

    pub fn into_proposal_of(mut self, actor: &str) -> Self {
        let (Self::Ruling(Ruling { proposed_by, .. }) | Self::Undoing(Undoing { proposed_by, .. })) = &mut self;
        *proposed_by = Some(actor.into());
        self
    }

    /// The entry that opens its act.
    pub fn entry(&self) -> Entry {
        match self {
            Self::Ruling(ruling) => ruling.entry(),
            Self::Undoing(Undoing { dlq_id, note, .. }) => {
                Entry { dlq_id: Some(*dlq_id), rule: "reopen".into(), ..Entry::note(EntryKind::Ruling, note) }
            }
        }
    }

    pub fn in_words(&self) -> String {
        match self {
            Self::Ruling(ruling) => ruling.in_words(),
            Self::Undoing(Undoing { ruling, dlq_id, note, override_closed, proposed_by, .. }) => {
                let proposer = proposed_by.as_ref().map(|actor| format!(", proposed by {actor}")).unwrap_or_default();
                let overriding = if *override_closed { ", overriding closed periods" } else { "" };
                format!("reopening of dead letter {dlq_id}, taking back ruling {ruling}{proposer}{overriding}: {note}")
            }
        }
    }
}

impl Dispute {
    pub fn held_quantity(&self) -> Option<Quantity> {
        self.held_total.or(self.held().quantity)
    }

    pub fn held(&self) -> &Candidate {
        &self.candidates[0]
    }
}
