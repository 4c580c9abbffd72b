//! One audit entry as it is stored and hashed. What is usual is left out, because there is one for every report.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    inventory::Verdict,
    model::{Id, LineId, Name, Reason, RecordRef, Status},
    time::{Day, Instant, SECOND},
};

const USUAL_TOLERANCE_S: u32 = 60;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    /// An inventory report arrived.
    #[default]
    Report,
    /// A stored record's status or reading changed.
    Status,
    /// A report was read again and found to be of this line or node.
    Refiled,
    /// A telemetry batch, or a batch with no records.
    Batch,
    /// A reading that was dead-lettered on arrival.
    Reading,
    Policy,
    Rates,
    Proposal,
    Ruling,
    Repair,
    Export,
    Read,
    Refusal,
    /// Stored reports were withdrawn with the file or the document that they came in.
    Withdrawal,
    /// A release with newer rules took over the log.
    Upgrade,
    /// Tokens were withdrawn before they expired.
    Revocation,
    /// The derived tables were written again from the log.
    Rebuild,
    /// A person accepted a break.
    Acceptance,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub seq: u64,
    #[serde(skip_serializing_if = "is_report")]
    pub kind: EntryKind,
    /// The record that it is about. A `report` entry leaves it out: its place in its act says the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<RecordRef>,
    #[serde(skip_serializing_if = "Name::is_empty")]
    pub sku_id: Name,
    #[serde(skip_serializing_if = "Name::is_empty")]
    pub asn_id: Name,
    /// In hex, for a record that waits on a line of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stray: Option<String>,
    #[serde(skip_serializing_if = "Name::is_empty")]
    pub device_id: Name,
    /// The receiving entity or the plant: what an `entities` claim confines.
    #[serde(skip_serializing_if = "Name::is_empty")]
    pub entity: Name,
    #[serde(skip_serializing_if = "Name::is_empty")]
    pub event_type: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fiscal_day: Option<Day>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event_ts: Option<Instant>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset_s: Option<i32>,
    /// The node or the plant that sent the record.
    #[serde(skip_serializing_if = "Name::is_empty")]
    pub source: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolve_status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_reason: Option<Reason>,
    /// Left out where the status implies it.
    #[serde(skip_serializing_if = "Name::is_empty")]
    pub rule: Name,
    /// Left out where the report itself won.
    #[serde(skip_serializing_if = "Name::is_empty")]
    pub winner_node: Name,
    /// Left out where it is `entity`.
    #[serde(skip_serializing_if = "Name::is_empty")]
    pub winner_entity: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub movement_id: Option<Id>,
    /// The movements that its run confirms, if they are several. Only the first report of a run has them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub confirms: Vec<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dlq_id: Option<Id>,
    /// Left out where it is 60.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tolerance_s: Option<u32>,
    /// Where a dead-lettered record starts in its file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    /// Of the lines that a telemetry act stored for this plant, without their sentences.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub readings_sha256: Option<Box<str>>,
    /// For people. It is hashed, but never compared or decided on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

fn is_report(kind: &EntryKind) -> bool {
    *kind == EntryKind::Report
}

impl Entry {
    pub fn note(kind: EntryKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: Some(detail.into()), ..Self::default() }
    }

    /// Whether it says nothing of a record, as the entry of an act that decides nothing must.
    pub fn is_a_mere_note(&self) -> bool {
        use EntryKind::*;
        matches!(
            self.kind,
            Policy | Rates | Proposal | Repair | Export | Read | Refusal | Upgrade | Revocation | Rebuild
        ) && self.resolve_status.is_none()
    }

    /// The entry that opens a step of a repair.
    pub fn repair_step(repair_id: Id) -> Self {
        Self::note(EntryKind::Repair, format!("a step of repair {repair_id}"))
    }

    pub fn tolerance_field(tolerance: i64) -> Option<u32> {
        Some((tolerance / SECOND) as u32).filter(|seconds| *seconds != USUAL_TOLERANCE_S)
    }

    pub fn rule_field(verdict: Verdict) -> Name {
        let is_implied = matches!(verdict, Verdict::Won | Verdict::Joined | Verdict::Redelivered);
        Name::const_new(if is_implied { "" } else { verdict.into() })
    }

    /// The inventory rule that gave the status.
    pub fn verdict(&self) -> Option<Verdict> {
        match self.resolve_status.filter(|_| self.device_id.is_empty() && self.kind != EntryKind::Reading)? {
            _ if !self.rule.is_empty() => self.rule.parse().ok(),
            Status::Resolved => Some(Verdict::Won),
            Status::Collapsed => Some(Verdict::Joined),
            Status::Duplicate => Some(Verdict::Redelivered),
            Status::DeadLettered | Status::Discarded => None,
        }
    }

    pub fn instant_key(&self) -> Option<Instant> {
        let tolerance = i64::from(self.tolerance_s.unwrap_or(USUAL_TOLERANCE_S)) * SECOND;
        self.event_ts.map(|instant| instant.floor(tolerance))
    }

    pub fn record_in(&self, act: Id) -> Option<RecordRef> {
        self.record
            .or_else(|| is_report(&self.kind).then(|| RecordRef { batch: act, index: (self.seq - act.0) as u32 }))
    }

    pub fn line_id(&self) -> LineId {
        LineId::as_logged(&self.sku_id, &self.asn_id, self.stray.as_deref())
    }
}
