//! The inventory stream's part of ingest.

use itertools::Itertools;

use super::{
    Result,
    access::Caller,
    batches::RecordResult,
    compute,
    ingest::{StreamBatch, Submission},
    writer::Turn,
};
use crate::{
    audit::{BatchInfo, Draft, Stream},
    intake::Record,
    inventory::{self, Action, Arrivals, Claim, LineId, Posting},
    policy::Policy,
    time::Instant,
};

pub type InventoryBatch = Arrivals;

impl StreamBatch for InventoryBatch {
    const STREAM: Stream = Stream::Inventory;
    type Read = (LineId, Claim);

    fn normalizer(policy: &Policy, arrival: Instant) -> impl FnMut(&Record, &str) -> Self::Read {
        move |record, raw| inventory::normalize(record, raw, policy, arrival)
    }

    fn origin((_, claim): &Self::Read) -> (&str, &str) {
        (&claim.node, &claim.entity)
    }

    async fn replaces_foreign(&self, turn: &mut Turn<'_>, caller: &Caller) -> Result<bool> {
        let replacing = |number| self.claims_on(number).filter(|claim| claim.action != Action::Report).collect_vec();
        let touched = self.lines().into_iter().enumerate().map(|(number, line)| (line, replacing(number)));
        let (ids, claims): (Vec<_>, Vec<_>) = touched.filter(|(_, claims)| !claims.is_empty()).unzip();
        let lines = turn.lines(ids).await?;
        let found = claims.iter().zip(&lines).any(|(claims, line)| {
            let stored = line.reports.iter().map(|report| &report.claim);
            let mut foreign = stored.filter(|old| old.action != Action::Cancel && !caller.sees(&old.entity));
            foreign.any(|old| claims.iter().any(|new| new.shares_event_id(old)))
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
        submission: &Submission,
    ) -> Result<Vec<RecordResult>> {
        let (mut arrivals, rulebook, records) = (self, turn.rulebook.clone(), info.records as usize);
        while !arrivals.is_empty() {
            let mut lines = turn.lines(arrivals.lines()).await?;
            compute(records, || {
                let mut posting = Posting::new(draft, &rulebook.policy, &rulebook.history);
                arrivals = posting.receive(info, std::mem::take(&mut arrivals), &mut lines);
                if !submission.options.dry_run {
                    turn.keep_lines(lines);
                }
            });
        }
        draft.close_inventory_batch(info, line_numbers);
        let listed =
            draft.entries[..records].iter().filter(|entry| entry.resolve_status.is_some_and(|it| submission.lists(it)));
        Ok(listed.filter_map(|entry| RecordResult::of(entry, draft.act)).collect())
    }
}
