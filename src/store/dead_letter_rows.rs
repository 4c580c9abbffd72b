//! The row that a dead letter is stored as.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    rows::{Fields, Rows},
    to_json,
    types::given,
};
use crate::{
    log::{Dispute, Sealed, StoredDispute, StoredProposal},
    model::{Id, LineId},
};

/// `dispute` is the whole entry. The columns between the first five and it only serve to find one.
pub(super) fn put(letter: &StoredDispute<&Dispute>, row: &mut Fields) {
    let StoredDispute { revision, opened_at, changed_at, watermark, dispute } = *letter;
    let (line, held, sides) = (dispute.line.as_ref(), dispute.held(), dispute.candidates.iter());
    let is_shared = sides.clone().any(|side| side.entity != held.entity);
    let (earliest, latest) = sides.clone().filter_map(|side| side.instant).minmax().into_option().unzip();
    row.put(dispute.id).put(revision).put(opened_at).put(changed_at).put(watermark).put(dispute.day);
    row.put(<&str>::from(dispute.stream)).put(<&str>::from(dispute.status)).put(<&str>::from(dispute.reason));
    let line = line.map(LineId::canonical).unwrap_or_default();
    row.put(given(&line.sku)).put(given(&line.asn));
    row.put(given(&dispute.device_id)).put(held.source.as_str()).put(given(&dispute.partner));
    row.put(held.entity.as_str());
    row.put(is_shared.then(|| to_json(&sides.map(|side| &side.entity).unique().collect_vec())));
    row.put(dispute.gap_s).put(earliest).put(latest).put(to_json(dispute)).put(dispute.filed_at);
}

pub(super) fn put_proposal(StoredProposal { id, revision, ruling }: &StoredProposal, row: &mut Fields) {
    row.put(ruling.dlq_id()).put(id).put(revision).put(to_json(ruling));
}

const USUAL_ROW_BYTES: usize = 1000;
pub(super) const OR_UPDATE: &str = "
    ON CONFLICT (dlq_id) DO UPDATE SET
        revision = excluded.revision, changed_at = excluded.changed_at,
        watermark = coalesce(dead_letters.watermark, excluded.watermark), day = excluded.day, status = excluded.status,
        failure_reason = excluded.failure_reason, sku_id = excluded.sku_id, asn_id = excluded.asn_id,
        device_id = excluded.device_id, source = excluded.source, partner = excluded.partner, entity = excluded.entity,
        entities = excluded.entities, gap_s = excluded.gap_s, earliest = excluded.earliest, latest = excluded.latest,
        dispute = excluded.dispute, filed_at = excluded.filed_at";

/// The new ones, which can be copied in, and those that were among the `known` that the log had before.
pub(super) fn rows(acts: &[Sealed], known: u64) -> [Rows<'_>; 2] {
    // One statement may not touch a row twice, so acts that share a commit leave one version, as `OR_UPDATE` would.
    let mut old = BTreeMap::<Id, StoredDispute<&Dispute>>::new();
    for (act, dispute) in acts.iter().flat_map(|sealed| sealed.disputes.iter().map(|it| (&sealed.act, it))) {
        let earlier = old.get(&dispute.id).map(|it| (it.opened_at, it.watermark));
        old.insert(dispute.id, StoredDispute::after(act, dispute.watermark, earlier, dispute));
    }
    let new = old.split_off(&Id(known + 1));
    let [new, old] = [new, old].map(|rows| Rows::new("dead_letters", rows.into_values(), |_| USUAL_ROW_BYTES, put));
    [new, old.or_update(OR_UPDATE)]
}
