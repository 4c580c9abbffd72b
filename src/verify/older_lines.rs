//! What older rules left of each inventory line, as far as their entries and changes tell. A line that an act carries
//! over has to agree with it.

use std::collections::BTreeMap;

use anyhow::ensure;

use super::spill::{Key, Spill};
use crate::{
    inventory::{Line, Report},
    log::{Change, ChangeKind, Entry, Movement},
    model::{Id, LineId, RecordRef, Status, canonical_id},
};

/// Today's rules join the spellings that older ones kept apart.
fn joined(id: &LineId) -> LineId {
    LineId { sku: canonical_id(&id.sku), asn: canonical_id(&id.asn), stray: id.stray }
}

pub fn note_entry(act: Id, entry: &Entry, spill: &mut Spill) -> anyhow::Result<()> {
    let Some(record) = entry.record_in(act).filter(|_| entry.verdict().is_some()) else { return Ok(()) };
    let json = serde_json::to_vec(&Entry { record: Some(record), detail: None, ..entry.clone() })?;
    spill.put(Key::OlderEntry(&joined(&entry.line_id())), &json)
}

pub fn note_change(change: &Change, json: &str, spill: &mut Spill) -> anyhow::Result<()> {
    let line = LineId::new(&change.movement.sku_id, &change.movement.asn_id);
    spill.put(Key::OlderChange(&joined(&line)), json.as_bytes())
}

pub fn has_entries(id: &LineId, spill: &mut Spill) -> anyhow::Result<bool> {
    Ok(spill.get(Key::OlderEntry(&joined(id)))?.is_some())
}

/// The error says how the line departs from the log.
pub fn check(line: &Line, spill: &mut Spill) -> anyhow::Result<()> {
    let id = joined(&line.id);
    let mut last_entries: BTreeMap<RecordRef, Vec<Entry>> = BTreeMap::new();
    for json in spill.all(Key::OlderEntry(&id))? {
        let entry: Entry = serde_json::from_slice(&json)?;
        // A record that moved from one spelling to another has a last entry under each.
        let of_record = last_entries.entry(entry.record.unwrap_or_default()).or_default();
        of_record.retain(|earlier| earlier.line_id() != entry.line_id());
        of_record.push(entry);
    }
    for report in &line.reports {
        let of_record = last_entries.entry(report.record).or_default();
        let Some(place) = of_record.iter().position(|entry| tells_of(entry, report)) else {
            anyhow::bail!("report {} is not as its last entry left it", report.id());
        };
        of_record.remove(place);
    }
    // An exact redelivery has an entry but no place on its line.
    let has_a_place = |entry: &Entry| entry.resolve_status != Some(Status::Duplicate);
    if let Some((record, _)) = last_entries.iter().find(|(_, entries)| entries.iter().any(has_a_place)) {
        anyhow::bail!("report {} is missing", record.id());
    }

    let mut standing = BTreeMap::new();
    for json in spill.all(Key::OlderChange(&id))? {
        let Change { change, kind, movement, supersedes, .. } = serde_json::from_slice(&json)?;
        supersedes.and_then(|outdated| standing.remove(&outdated));
        standing.extend((kind != ChangeKind::Withdrawn).then_some((change, movement)));
    }
    for (report, booking) in line.reports.iter().filter_map(|report| Some((report, report.standing.booking?))) {
        let booked = standing.remove(&booking.change).filter(|it| it.movement_id == booking.movement);
        ensure!(booked.is_some_and(|it| books(&it, report)), "movement {} is not as it was booked", booking.movement);
    }
    standing.values().next().map_or(Ok(()), |left| anyhow::bail!("movement {} is missing", left.movement_id))
}

fn tells_of(entry: &Entry, report: &Report) -> bool {
    let claim = &report.claim;
    (&entry.source, &entry.event_type, &entry.entity) == (&claim.node, &claim.event_type, &claim.entity)
        && (entry.verdict(), entry.failure_reason) == (Some(report.verdict()), report.reason())
        && (entry.fiscal_day, entry.dlq_id.is_some()) == (report.fiscal_day(), report.standing.dispute.is_some())
        && entry.event_ts.is_none_or(|instant| report.moment().is_some_and(|moment| moment.instant == instant))
}

fn books(movement: &Movement, report: &Report) -> bool {
    let (claim, extras) = (&report.claim, report.claim.extras());
    (&movement.winner_node, &movement.receiving_entity) == (&claim.node, &claim.entity)
        && (Some(movement.quantity), &movement.uom) == (claim.quantity, &extras.uom)
        && (movement.amount, &movement.currency) == (extras.amount, &extras.currency)
        && report.moment().is_some_and(|it| (it.instant, it.fiscal_day) == (movement.event_ts, movement.fiscal_day))
}
