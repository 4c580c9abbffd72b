//! One step of a repair over readings.

use anyhow::Context;
use itertools::Itertools;

use super::{Effects, RepairFilter, Sweep};
use crate::{
    audit::{Act, Action, Draft, Entry, EntryKind, Head, Recall, RecordRef, Stream},
    id::Id,
    inventory::Corrections,
    policy::Rulebook,
    policy::{Document, Policy},
    service::{
        Result, View, access::Caller, audit_log::AuditFilter, filters::passes, now, records::recall_each,
        telemetry::Stored,
    },
    store,
    telemetry::{Device, Incoming, Posting, Reading, RepairStep, Rereader, Timelines, reread},
};

/// Keeps the writer's lock for about as long as a few batches do. A batch is never split.
const RECORDS_IN_A_STEP: u32 = 8192;
const BATCHES_IN_A_STEP: usize = 512;

/// Records that the policies since their arrival have not all read alike, each as it reads now.
#[derive(Default)]
pub struct Step {
    steps: Vec<RepairStep>,
    reread: Vec<(Device, Incoming)>,
    records_read: usize,
    out_of_reach: usize,
}

impl RepairFilter {
    pub(super) fn takes(&self, stream: Stream) -> bool {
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

impl Step {
    pub async fn select(view: &mut View, sweep: &mut Sweep) -> Result<Self> {
        let (batches, mut step) = (next_batches(view, sweep).await?, Self::default());
        let Some(first) = batches.first() else { return Ok(step) };
        let earlier = policies_since(view, first.policy_version).await?;
        let Rulebook { policy, history } = &*view.rulebook;
        let records = batches.iter().flat_map(|act| {
            (0..act.batch().map_or(0, |batch| batch.records)).map(|index| RecordRef { batch: act.act, index })
        });
        let mut open: Option<(Id, Rereader)> = None;
        let read = |recall: &mut Recall, record: RecordRef| {
            if open.as_ref().is_none_or(|(batch, _)| *batch != record.batch) {
                open = Some((record.batch, Rereader::new(recall.act(record.batch)?, &earlier, policy, history)?));
            }
            let rereader = &mut open.as_mut().context("it was just opened")?.1;
            let reads = rereader.read(recall.raw(record)?.text);
            let is_ours = |(device, _): &(Device, Incoming)| sweep.caller.sees(&device.plant);
            if !reads.iter().any(|read| is_ours(read) && sweep.filter.selects_reading(&read.0, &read.1.reading)) {
                return Ok(());
            }
            step.records_read += 1;
            match rereader.step(record, &reads) {
                Some(_) if !reads.iter().all(is_ours) => step.out_of_reach += 1,
                Some(one) => {
                    step.steps.push(one);
                    step.reread.push(reread(recall, record, &Corrections::new(), policy, history)?);
                }
                None => {}
            }
            Ok(())
        };
        recall_each(&mut view.link, records.collect(), read).await?;
        Ok(step)
    }

    /// `None` if it changes nothing.
    pub async fn decide(
        self,
        (head, sweep): (&Head, &Sweep),
        (timelines, mut stored): (&mut Timelines, Stored<'_>),
        policy: &Policy,
        repair_id: Id,
        effects: &mut Effects,
    ) -> Result<Option<(Draft, Action)>> {
        let mut draft = Draft::new(head, &sweep.caller.sub, now());
        draft.add_entry(Entry::repair_step(repair_id));
        let posting = Posting::new(&mut draft, policy, timelines, &mut stored);
        let repaired = posting.repair(&self.steps, self.reread).await?;
        effects.counts.records_read += self.records_read;
        effects.counts.lines_skipped_out_of_reach += self.out_of_reach;
        effects.add_readings(&draft, head, &repaired);
        Ok((draft.entries.len() > 1).then_some((draft, Action::ReadingRepair { repair_id, readings: self.steps })))
    }
}

/// Moves the sweep past the telemetry batches that it returns.
async fn next_batches(view: &mut View, sweep: &mut Sweep) -> Result<Vec<Act>> {
    let filter = AuditFilter {
        kind: Some(EntryKind::Batch),
        node: sweep.filter.plants().next().cloned(),
        batch_id: sweep.filter.batch_id,
        resolved_from: sweep.filter.received_from,
        resolved_before: sweep.filter.received_before,
        ..AuditFilter::default()
    };
    let entries = view.search(&Caller::local(""), filter, sweep.next_reading..=sweep.as_of, BATCHES_IN_A_STEP).await?;
    let numbers = entries.iter().map(|(act, _)| *act).dedup().collect_vec();
    let mut acts = store::log::acts(&mut view.link, &numbers).await?;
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
    let current = &view.rulebook.policy;
    let count = (current.version + 1 - version.max(1)) as usize;
    let stored = store::policies::after(&mut view.link, version.saturating_sub(1), count).await?;
    let documents = (version == 0).then(|| (0, Document::default())).into_iter();
    let documents = documents.chain(stored.into_iter().map(|stored| (stored.version, stored.document)));
    let differing = documents
        .tuple_windows()
        .filter(|((_, one), (_, next))| (&one.plants, &one.feeds) != (&next.plants, &next.feeds));
    Ok(differing.filter_map(|((version, document), _)| Policy::check(document, version, &current.zones).ok()).collect())
}
