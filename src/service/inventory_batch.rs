//! The inventory stream's part of ingest.

use super::{Result, access::Caller, batches::RecordResult, compute, ingest::StreamBatch, writer::Turn};
use crate::{
    audit::{BatchInfo, Draft, Stream},
    intake::Record,
    inventory::{self, Action, Arrivals, Claim, LineId, Posting},
    policy::Policy,
    time::Instant,
};

pub struct InventoryBatch(Arrivals);

impl StreamBatch for InventoryBatch {
    const STREAM: Stream = Stream::Inventory;
    type Read = (LineId, Claim);

    fn normalizer(policy: &Policy, arrival: Instant) -> impl FnMut(&Record, &str) -> Self::Read {
        move |record, raw| inventory::normalize(record, raw, policy, arrival)
    }

    fn origin((_, claim): &Self::Read) -> (&str, &str) {
        (&claim.node, &claim.entity)
    }

    fn gather(records: Vec<Self::Read>) -> Self {
        Self((0..).zip(records).collect())
    }

    async fn replaces_foreign(&self, turn: &mut Turn<'_>, caller: &Caller) -> Result<bool> {
        let replaces = |(_, claim): &&(u32, Claim)| claim.action != Action::Report;
        let replacing: Vec<_> = self.0.0.iter().filter(|(_, claims)| claims.iter().any(|it| replaces(&it))).collect();
        let lines = turn.lines(replacing.iter().map(|(line, _)| *line).collect()).await?;
        let found = replacing.iter().zip(&lines).any(|((_, claims), line)| {
            let stored = line.reports.iter().map(|report| &report.claim);
            let mut foreign = stored.filter(|old| old.action != Action::Cancel && !caller.sees(&old.entity));
            foreign.any(|old| claims.iter().filter(replaces).any(|(_, new)| new.shares_event_id(old)))
        });
        turn.keep_lines(lines);
        Ok(found)
    }

    async fn decide(
        self,
        turn: &mut Turn<'_>,
        draft: &mut Draft,
        info: &mut BatchInfo,
        line_numbers: &[u64],
        dry_run: bool,
    ) -> Result<Vec<RecordResult>> {
        let (mut arrivals, rulebook, records) = (self.0, turn.rulebook.clone(), info.records as usize);
        while !arrivals.0.is_empty() {
            let mut lines = turn.lines(arrivals.lines()).await?;
            compute(records, || {
                let mut posting = Posting::new(draft, &rulebook.policy, &rulebook.history);
                arrivals = posting.receive(info, std::mem::take(&mut arrivals), &mut lines);
                if !dry_run {
                    turn.keep_lines(lines);
                }
            });
        }
        draft.close_inventory_batch(info, line_numbers);
        Ok(draft.entries[..records].iter().filter_map(|entry| RecordResult::of(entry, draft.act)).collect())
    }
}
