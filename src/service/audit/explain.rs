//! The story of a movement, a line or a dead letter.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    entries::AuditEntry,
    reasons::{BookingReason, Reasons},
    search::AuditFilter,
};
use crate::{
    log::{Entry, EntryKind},
    model::{Id, LineId},
    service::{
        App, Error, Result,
        access::Caller,
        ledger::rates::{self, PricedMovement},
        triage::dead_letters::{self, DeadLetterView, text},
    },
    store,
};

const MAX_STEPS: usize = 30_000;

/// Give a movement, a dead letter, or both ids of a line.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Subject {
    pub movement_id: Option<Id>,
    pub dlq_id: Option<Id>,
    pub sku_id: Option<String>,
    pub asn_id: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Explanation {
    pub sku_id: Option<String>,
    pub asn_id: Option<String>,
    /// Everything that happened on the line, in order, since any of it can bear on the subject.
    pub steps: Vec<Step>,
    /// True if there are more than 30,000 steps. A search of the audit by line has them all.
    pub truncated: bool,
    /// What is booked on the line now.
    pub movements: Vec<PricedMovement>,
    /// Why each of those is booked, and what confirms it.
    pub reasons: Vec<BookingReason>,
    pub dead_letters: Vec<DeadLetterView>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = ExplanationStep)]
pub struct Step {
    /// The entry in a sentence.
    pub story: String,
    /// What decided it then, for a report that was booked, confirmed a booking or was ruled on. On a line of thousands
    /// of reports only the first steps have one.
    #[schema(example = "60 + 40 confirms 100")]
    pub deciding_fact: Option<String>,
    #[serde(flatten)]
    #[schema(inline)]
    pub entry: AuditEntry,
}

pub async fn explain(app: &App, caller: &Caller, subject: Subject) -> Result<Explanation> {
    let mut view = app.read().await?;
    let not_found = || Error::NotFound("the audit has nothing on that".into());
    let (line, letter) = match subject {
        Subject { movement_id: Some(id), dlq_id: None, sku_id: None, asn_id: None } => {
            (Some(view.line_of(id).await?.ok_or_else(not_found)?), None)
        }
        Subject { movement_id: None, dlq_id: Some(id), sku_id: None, asn_id: None } => {
            let letter = dead_letters::find(&mut view.conn, caller, &[id]).await?.remove(0);
            (letter.dispute.line.as_ref().map(LineId::canonical), Some(letter))
        }
        Subject { movement_id: None, dlq_id: None, sku_id: Some(sku), asn_id: Some(asn) } => {
            (Some(LineId::new(&sku, &asn)), None)
        }
        _ => return Err(Error::Malformed("give movement_id, or dlq_id, or both sku_id and asn_id".into())),
    };
    let (until, mut movements) = (view.head.seq, Vec::new());
    let mut entries = if let Some(line) = &line {
        let places = view.places_on(&[line]).await?;
        let stored = store::lines::load(&mut view.conn, [line.clone()], until).await?;
        movements = view.movements_of(&stored[0], caller);
        let mut entries = Vec::new();
        for places in places.chunks(MAX_STEPS + 1) {
            if entries.len() <= MAX_STEPS {
                entries.extend(view.entries_at(places, |entry| caller.sees(&entry.entity)).await?);
            }
        }
        entries
    } else {
        let letter = letter.as_ref().ok_or_else(not_found)?;
        let first = letter.dispute.candidates.iter().map(|side| side.record.batch.0).min().unwrap_or(1);
        let last = view.position(Some(letter.revision.0), None).await?.seq;
        let mut scan = AuditFilter::default().scan(caller, &(first..=last));
        scan.field("dlq_id", Some(letter.dispute.id));
        scan.take(&mut view.conn, MAX_STEPS + 1, |entry: &Entry| caller.sees(&entry.entity)).await?
    };
    let is_about_subject = |(_, entry): &(Id, Entry)| {
        subject.movement_id.is_none_or(|id| entry.movement_id == Some(id) && caller.sees_winner(entry))
    };
    if !entries.iter().any(is_about_subject) {
        return Err(not_found());
    }
    let truncated = entries.len() > MAX_STEPS;
    entries.truncate(MAX_STEPS);
    let disputes = entries.iter().filter_map(|(_, entry)| entry.dlq_id).unique().collect_vec();
    let letters = store::dead_letters::by_ids(&mut view.conn, &disputes).await?;
    let Reasons { mut of_steps, of_bookings } = match &line {
        Some(line) => view.reasons(caller, line, subject.movement_id).await?,
        None => Reasons::default(),
    };
    let facts = entries.iter().map(|(act, entry)| of_steps.remove(&(*act, entry.record_in(*act)?))).collect_vec();
    let of_booking = movements.first().map(|it| (&it.sku_id, &it.asn_id));
    let (sku, asn) = of_booking.or(entries.first().map(|(_, it)| (&it.sku_id, &it.asn_id))).unzip();
    Ok(Explanation {
        sku_id: sku.and_then(|sku| text(sku)),
        asn_id: asn.and_then(|asn| text(asn)),
        steps: view
            .show_entries(caller, entries)
            .await?
            .into_iter()
            .zip(facts)
            .map(|(entry, fact)| Step { story: story(&entry, fact.as_deref()), deciding_fact: fact, entry })
            .collect(),
        truncated,
        movements: rates::price(&mut view, movements, until).await?,
        reasons: of_bookings,
        dead_letters: view.show_dead_letters(caller, letters).await?,
    })
}

fn story(entry: &AuditEntry, deciding_fact: Option<&str>) -> String {
    let AuditEntry { actor, policy_version, .. } = entry;
    let cause = entry.cause.as_deref().unwrap_or_default();
    let Some(status) = entry.resolve_status else {
        return format!(
            "{actor} made a {}",
            entry.cause.as_ref().or(entry.detail.as_ref()).map_or("note", String::as_str)
        );
    };
    let source = entry.source_node.as_deref().unwrap_or("an unnamed source");
    let at = entry.event_ts.map(|instant| format!(" of {instant}")).unwrap_or_default();
    let record = format!("{source}'s {}{at}", entry.event_type.as_deref().unwrap_or("record"));
    let status = entry.failure_reason.map_or(<&str>::from(status), <&str>::from);
    let why = deciding_fact.or(entry.detail.as_deref()).map(|why| format!(": {why}")).unwrap_or_default();
    match entry.kind {
        EntryKind::Report | EntryKind::Reading => {
            format!("{actor} sent {record} in {cause}. Under policy version {policy_version} it was {status}{why}")
        }
        _ => format!(
            "Under policy version {policy_version}, {record} became {status}{why}. The cause was {actor}'s {cause}"
        ),
    }
}
