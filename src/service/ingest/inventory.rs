//! The inventory stream's part of ingest.

use super::{StreamBatch, Submission, answers::RecordResult};
use crate::{
    engine::{Executed, Input},
    intake::Record,
    inventory::{self, Arrivals, Claim},
    log::EntryKind,
    model::{LineId, Stream},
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

    fn into_input(self, lines: Vec<u64>) -> Input {
        Input::Reports(self, lines)
    }

    fn results(Executed { draft, .. }: &Executed, submission: &Submission) -> Vec<RecordResult> {
        let reports = draft.entries.iter().take_while(|entry| entry.kind == EntryKind::Report);
        let listed = reports.filter(|entry| entry.resolve_status.is_some_and(|it| submission.lists(it)));
        listed.filter_map(|entry| RecordResult::of(entry, draft.act)).collect()
    }
}
