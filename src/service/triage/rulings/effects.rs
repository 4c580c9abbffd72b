//! What rulings do to the ledger, to the reports and to the queue.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    engine::Executed,
    log::{ChangeKind, Dispute, DisputeStatus, Movement},
    model::{Id, Reason, Status, Stream},
    service::{
        access::Caller,
        triage::{
            dead_letters::text,
            repairs::{DayEffect, Effects},
        },
    },
};

const MAX_LISTED: usize = 2000;

/// Of a whole selection, net: what a later ruling undoes is left out.
#[derive(Default, Serialize, ToSchema)]
pub struct RulingEffects {
    /// How the totals change, in order of day.
    pub quantity_by_day: Vec<DayEffect>,
    pub bookings_changed: usize,
    /// The first 2,000 of them.
    pub bookings: Vec<BookingEffect>,
    /// The first 2,000 reports whose status the rulings set.
    pub reports: Vec<ReportEffect>,
    /// The entries that were ruled on, and any other that opens or closes.
    pub entries: Vec<EntryEffect>,
}

#[derive(Serialize, ToSchema)]
pub struct BookingEffect {
    /// Null for a new booking.
    #[schema(required)]
    pub before: Option<Movement>,
    /// Null for one that is withdrawn.
    #[schema(required)]
    pub after: Option<Movement>,
}

#[derive(Serialize, ToSchema)]
pub struct ReportEffect {
    pub report_id: Id,
    pub source_node: Option<String>,
    pub event_type: Option<String>,
    pub resolve_status: Status,
    /// The rule that gives the status, as the audit names it.
    pub rule: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct EntryEffect {
    /// In a dry run, that of an entry which opens is not reserved.
    pub dlq_id: Id,
    pub outcome: EntryOutcome,
    pub failure_reason: Reason,
    /// What is wrong, while it is open and all its sides are within the token's entities.
    pub detail: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EntryOutcome {
    Resolved,
    /// Settled along with another.
    Cleared,
    StillOpen,
    Opened,
}

/// Follows a selection's acts one by one.
#[derive(Default)]
pub struct Tracker {
    totals: Effects,
    bookings: BTreeMap<Id, BookingEffect>,
    reports: BTreeMap<Id, ReportEffect>,
    /// Each as it stands now, and whether it was open before the first act.
    entries: BTreeMap<Id, (Dispute, bool)>,
}

impl Tracker {
    pub fn of<'d>(ruled_on: impl Iterator<Item = &'d Dispute>) -> Self {
        let entries = ruled_on.map(|it| (it.id, (it.clone(), it.status == DisputeStatus::Open)));
        Self { entries: entries.collect(), ..Self::default() }
    }

    pub fn add(&mut self, executed: &Executed, stream: Stream) {
        let draft = &executed.draft;
        self.totals.add(executed);
        for change in &draft.changes {
            let (before, after) = match change.kind {
                ChangeKind::Withdrawn => (Some(&change.movement), None),
                _ => (change.previous.as_deref(), Some(&change.movement)),
            };
            let first = || BookingEffect { before: before.cloned(), after: None };
            self.bookings.entry(change.movement.movement_id).or_insert_with(first).after = after.cloned();
        }
        for entry in &draft.entries {
            let (Some(record), Some(resolve_status)) = (entry.record, entry.resolve_status) else { continue };
            let (report_id, source_node) = (record.id_in(stream), text(&entry.source));
            let (event_type, rule) = (text(&entry.event_type), entry.verdict().and_then(|it| text(it.into())));
            let report = ReportEffect { report_id, source_node, event_type, resolve_status, rule };
            self.reports.insert(report_id, report);
        }
        for dispute in &draft.disputes {
            let was_open = self.entries.get(&dispute.id).map_or(!draft.opens(dispute), |(_, was_open)| *was_open);
            self.entries.insert(dispute.id, (dispute.clone(), was_open));
        }
    }

    pub fn finish(mut self, caller: &Caller) -> RulingEffects {
        self.bookings.retain(|_, booking| booking.before != booking.after);
        let entries = self.entries.into_values().filter_map(|(dispute, was_open)| {
            let outcome = match (was_open, dispute.status) {
                (true, DisputeStatus::Open) => EntryOutcome::StillOpen,
                (true, DisputeStatus::Resolved) => EntryOutcome::Resolved,
                (true, DisputeStatus::Cleared) => EntryOutcome::Cleared,
                (false, DisputeStatus::Open) => EntryOutcome::Opened,
                (false, _) => return None,
            };
            let seen = dispute.candidates.iter().filter(|side| caller.sees(&side.entity)).count();
            let is_told = dispute.status == DisputeStatus::Open && seen == dispute.candidates.len();
            let (dlq_id, failure_reason, detail) = (dispute.id, dispute.reason, is_told.then_some(dispute.detail));
            (seen > 0).then_some(EntryEffect { dlq_id, outcome, failure_reason, detail })
        });
        RulingEffects {
            quantity_by_day: self.totals.quantity_by_day,
            bookings_changed: self.bookings.len(),
            bookings: self.bookings.into_values().take(MAX_LISTED).collect(),
            reports: self.reports.into_values().take(MAX_LISTED).collect(),
            entries: entries.collect(),
        }
    }
}
