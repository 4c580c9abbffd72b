//! What older rules left of each inventory line, as far as their entries and changes tell. A line that an act carries
//! over has to agree with it.

use std::collections::BTreeMap;

use anyhow::ensure;
use foldhash::HashMap;

use super::spill::{Key, Spill};
use crate::{
    inventory::{Line, Report, Ruled},
    log::{Act, Change, ChangeKind, Entry, Movement, StoredRecords},
    model::{Corrections, INVENTORY, LineId, RecordRef, Status},
    policy::History,
};

pub fn note_entry(act: &Act, entry: &Entry, spill: &mut Spill) -> anyhow::Result<()> {
    let record = entry.record_in(act.act).filter(|_| entry.verdict().is_some());
    if let Some(ruling) = act.action.ruling() {
        spill.put(Key::OlderRuling(act.act, record), &serde_json::to_vec(&ruling.fields)?)?;
    }
    let Some(record) = record else { return Ok(()) };
    let json = serde_json::to_vec(&Entry { record: Some(record), detail: None, ..entry.clone() })?;
    spill.put(Key::OlderEntry(&entry.line_id().canonical()), &json)
}

pub fn note_change(change: &Change, json: &str, spill: &mut Spill) -> anyhow::Result<()> {
    let line = LineId::new(&change.movement.sku_id, &change.movement.asn_id);
    spill.put(Key::OlderChange(&line.canonical()), json.as_bytes())
}

pub fn has_entries(id: &LineId, spill: &mut Spill) -> anyhow::Result<bool> {
    Ok(spill.get(Key::OlderEntry(&id.canonical()))?.is_some())
}

/// The error says how the line departs from the log.
pub fn check(line: &Line, spill: &mut Spill) -> anyhow::Result<()> {
    let id = line.id.canonical();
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
        check_history(line, report, spill)?;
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

/// What today's rules would take over from a report unseen: the rulings on it, and the reports that it names.
fn check_history(line: &Line, report: &Report, spill: &mut Spill) -> anyhow::Result<()> {
    let (id, standing, circumstances) = (report.id(), report.standing, report.circumstances());
    let joined =
        circumstances.rulings.iter().filter_map(|it| if let Ruled::Joins(slot) = it.1 { Some(slot) } else { None });
    let mut named = joined.chain([standing.lead]).chain(standing.against).chain(standing.listed_by);
    ensure!(
        named.all(|slot| (slot as usize) < line.reports.len()),
        "report {id} names a report that the line does not have"
    );
    for (act, _) in &circumstances.rulings {
        ensure!(
            spill.get(Key::OlderRuling(*act, Some(report.record)))?.is_some(),
            "no ruling {act} was on report {id}"
        );
    }
    let last = circumstances.corrected_in.map(|act| spill.get(Key::OlderRuling(act, None))).transpose()?.flatten();
    let last: Corrections = last.map(|json| serde_json::from_slice(&json)).transpose()?.unwrap_or_default();
    ensure!(
        last.is_empty() == circumstances.corrections.is_empty()
            && last.iter().all(|(field, text)| circumstances.corrections.get(field) == Some(text)),
        "no ruling corrected report {id} in that way"
    );
    Ok(())
}

/// A record's quantity if every release reads it alike: a plain whole number, read through no feed.
pub fn sent_quantity(stored: &mut StoredRecords, record: RecordRef, history: &History) -> anyhow::Result<Option<i64>> {
    let (read, _, batch) = stored.read(record, &Corrections::new(), history)?;
    let quantity = INVENTORY.fields.iter().zip(&read.named).find(|(name, _)| **name == "quantity");
    Ok(quantity.filter(|_| batch.feed.is_none()).and_then(|(_, value)| value.text()?.parse().ok()))
}

/// Entries give no quantity, so that of a report which was not booked is only in its raw record.
pub fn check_quantities(line: &Line, sent: &HashMap<RecordRef, Option<i64>>) -> anyhow::Result<()> {
    for report in line.reports.iter().filter(|report| !report.circumstances().corrections.contains_key("quantity")) {
        let is_alike = sent[&report.record].zip(report.claim.quantity).is_none_or(|(sent, kept)| kept == sent.into());
        ensure!(is_alike, "report {} has another quantity than its raw record", report.id());
    }
    Ok(())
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
