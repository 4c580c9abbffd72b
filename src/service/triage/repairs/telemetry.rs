//! Selects the readings for one step of a repair.

use anyhow::Context;
use itertools::Itertools;

use super::{Effects, RepairFilter, Sweep};
use crate::{
    engine::{read_each, telemetry::Rereader},
    log::{Act, Action, Entry, EntryKind, StoredRecords, Tag},
    model::{Id, RecordRef, Scope, Stream},
    policy::{Document, Policy, Rulebook},
    service::{Result, View, filters::passes, scan::Scan},
    store::{self, pages::PageTable},
    telemetry::{Device, Incoming, Reading},
};

/// Keeps the writer's lock for about as long as a few batches do. A batch is never split.
const RECORDS_IN_A_STEP: u32 = 8192;
const BATCHES_IN_A_STEP: usize = 512;

impl RepairFilter {
    pub fn takes(&self, stream: Stream) -> bool {
        let names_reports =
            self.sku_id.is_some() || self.asn_id.is_some() || self.fiscal_day_from.or(self.fiscal_day_to).is_some();
        let names_readings = self.plant_id.is_some() || self.device_id.is_some();
        let names_the_other = if stream == Stream::Telemetry { names_reports } else { names_readings };
        passes(self.stream.as_ref(), &stream) && !names_the_other
    }

    /// A plant is its readings' source and entity too.
    fn plants(&self) -> impl Iterator<Item = &String> {
        [&self.plant_id, &self.source_node, &self.receiving_entity].into_iter().flatten()
    }

    fn selects_reading(&self, device: &Device, reading: &Reading) -> bool {
        self.plants().all(|plant| device.plant == plant)
            && passes(self.device_id.as_deref(), device.id.as_str())
            && self.failure_reason.is_none_or(|reason| reading.held().is_some_and(|held| held.failure.reason == reason))
    }
}

/// The records that the policies since their arrival have not all read alike. Moves the sweep past them.
pub async fn select(view: &mut View, sweep: &mut Sweep, repair_id: Id, effects: &mut Effects) -> Result<Action> {
    let (batches, mut readings) = (next_batches(view, sweep).await?, Vec::new());
    let Some(oldest) = batches.iter().map(Act::oldest_policy_version).min() else {
        return Ok(Action::ReadingRepair { repair_id, readings });
    };
    let earlier = policies_since(view, oldest).await?;
    let Rulebook { policy, history } = &*view.rulebook;
    let records = batches.iter().flat_map(|act| {
        (0..act.batch().map_or(0, |batch| batch.records)).map(|index| RecordRef { batch: act.act, index })
    });
    let mut open: Option<(Id, Rereader)> = None;
    let read = |stored: &mut StoredRecords, record: RecordRef| {
        if open.as_ref().is_none_or(|(batch, _)| *batch != record.batch) {
            open = Some((record.batch, Rereader::new(stored.act(record.batch)?, &earlier, policy, history)?));
        }
        let rereader = &mut open.as_mut().context("it was just opened")?.1;
        let reads = rereader.read(stored.raw(record)?.text);
        let is_ours = |(device, _): &(Device, Incoming)| sweep.caller.sees(&device.plant);
        if !reads.iter().any(|read| is_ours(read) && sweep.filter.selects_reading(&read.0, &read.1.reading)) {
            return Ok(());
        }
        effects.counts.records_read += 1;
        match rereader.step(record, &reads) {
            Some(_) if !reads.iter().all(is_ours) => effects.counts.lines_skipped_out_of_reach += 1,
            step => readings.extend(step),
        }
        Ok(())
    };
    read_each(&mut *view.conn, records.collect(), read).await?;
    Ok(Action::ReadingRepair { repair_id, readings })
}

/// Moves the sweep past the telemetry batches that it returns.
async fn next_batches(view: &mut View, sweep: &mut Sweep) -> Result<Vec<Act>> {
    let (arrived, plant) = (sweep.arrivals(view).await?, sweep.filter.plants().next().map(String::as_str));
    let mut scan = Scan::new(PageTable::Entries, &Scope::ALL, sweep.next_reading.max(*arrived.start()), *arrived.end());
    scan.tag(Some(Tag::Kind(EntryKind::Batch)));
    scan.tag(plant.map(Tag::Source));
    let is_batch = |entry: &Entry| entry.kind == EntryKind::Batch && passes(plant, entry.source.as_str());
    let entries = scan.take(&mut view.conn, BATCHES_IN_A_STEP, is_batch).await?;
    let numbers = entries.iter().map(|(act, _)| *act).dedup().collect_vec();
    let mut acts = store::log::acts(&mut view.conn, &numbers).await?;
    acts.sort_by_key(|act| act.act);
    let mut records = 0;
    let has_room = |act: &Act| {
        records += act.batch().map_or(0, |batch| batch.records);
        records < RECORDS_IN_A_STEP
    };
    let acts = acts.into_iter().take_while_inclusive(has_room).collect_vec();
    sweep.next_reading = acts.last().map_or(sweep.as_of + 1, |last| last.act.0 + last.entries);
    Ok(acts)
}

/// The policies from `version` on, but for those that read readings just as the one after them does.
async fn policies_since(view: &mut View, version: u32) -> Result<Vec<Policy>> {
    let (current, version) = (&view.rulebook.policy, view.rulebook.history.document_version(version));
    let count = (current.version + 1 - version.max(1)) as usize;
    let stored = store::policies::after(&mut view.conn, version.saturating_sub(1), count).await?;
    let documents = (version == 0).then(|| (0, Document::default())).into_iter();
    let documents = documents.chain(stored.into_iter().map(|stored| (stored.version, stored.document)));
    let differing = documents.tuple_windows().filter(|((_, one), (_, next))| {
        (&one.plants, &one.feeds, &one.slow_clock) != (&next.plants, &next.feeds, &next.slow_clock)
    });
    // Each is numbered by the last version at which it was in force, since the catalog and closings take numbers too.
    let checked = differing.map(|((_, document), (next, _))| Policy::check(document, next - 1, &current.zones));
    Ok(checked.flatten().collect())
}
