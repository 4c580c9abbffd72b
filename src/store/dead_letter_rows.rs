//! The row that a dead letter is stored as.

use std::collections::BTreeMap;

use itertools::Itertools;
use sqlx::{FromRow, Row, postgres::PgRow};

use super::{
    Result, from_json,
    rows::{Fields, Rows},
    to_json,
    types::given,
};
use crate::{
    log::{Act, Dispute, Sealed},
    model::Id,
    time::{Day, Instant},
};

/// The columns that only serve to find an entry.
#[derive(PartialEq, FromRow)]
struct Finders<'d> {
    day: Day,
    stream: &'d str,
    status: &'d str,
    failure_reason: &'d str,
    sku_id: Option<&'d str>,
    asn_id: Option<&'d str>,
    device_id: Option<&'d str>,
    source: &'d str,
    partner: Option<&'d str>,
    entity: &'d str,
    entities: Option<String>,
    gap_s: Option<i32>,
    earliest: Option<Instant>,
    latest: Option<Instant>,
    filed_at: Option<Instant>,
}

impl<'d> Finders<'d> {
    fn of(dispute: &'d Dispute) -> Self {
        let (line, held, sides) = (dispute.line.as_ref(), dispute.held(), dispute.candidates.iter());
        let is_shared = sides.clone().any(|side| side.entity != held.entity);
        let (earliest, latest) = sides.clone().filter_map(|side| side.instant).minmax().into_option().unzip();
        Self {
            day: dispute.day,
            stream: dispute.stream.into(),
            status: dispute.status.into(),
            failure_reason: dispute.reason.into(),
            sku_id: line.and_then(|line| given(&line.sku)),
            asn_id: line.and_then(|line| given(&line.asn)),
            device_id: given(&dispute.device_id),
            source: &held.source,
            partner: given(&dispute.partner),
            entity: &held.entity,
            entities: is_shared.then(|| to_json(&sides.map(|side| &side.entity).unique().collect_vec())),
            gap_s: dispute.gap_s,
            earliest,
            latest,
            filed_at: dispute.filed_at,
        }
    }
}

/// Whether a row's other columns agree with its `dispute`.
pub(super) fn is_findable(row: &PgRow) -> Result<bool> {
    let (stored, dispute) = (Finders::from_row(row)?, from_json::<Dispute>(row.try_get("dispute")?));
    Ok(dispute.is_ok_and(|dispute| !dispute.candidates.is_empty() && stored == Finders::of(&dispute)))
}

const USUAL_ROW_BYTES: usize = 1000;
const OR_UPDATE: &str = "
    ON CONFLICT (dlq_id) DO UPDATE SET
        revision = excluded.revision, changed_at = excluded.changed_at,
        watermark = coalesce(dead_letters.watermark, excluded.watermark), day = excluded.day, status = excluded.status,
        failure_reason = excluded.failure_reason, sku_id = excluded.sku_id, asn_id = excluded.asn_id,
        device_id = excluded.device_id, source = excluded.source, partner = excluded.partner, entity = excluded.entity,
        entities = excluded.entities, gap_s = excluded.gap_s, earliest = excluded.earliest, latest = excluded.latest,
        dispute = excluded.dispute, filed_at = excluded.filed_at";

/// One statement may not touch a row twice, so acts that share a commit leave one version, as `OR_UPDATE` would.
struct Version<'a> {
    act: &'a Act,
    dispute: &'a Dispute,
    opened_at: Instant,
    watermark: Option<Instant>,
}

/// The new ones, which can be copied in, and those that were among the `known` that the log had before.
pub(super) fn rows(acts: &[Sealed], known: u64) -> [Rows<'_>; 2] {
    let mut old = BTreeMap::new();
    for (act, dispute) in acts.iter().flat_map(|sealed| sealed.disputes.iter().map(|it| (&sealed.act, it))) {
        let version = old.entry(dispute.id).or_insert(Version { act, dispute, opened_at: act.at, watermark: None });
        *version = Version { act, dispute, watermark: version.watermark.or(dispute.watermark), ..*version };
    }
    let write = |Version { act, dispute, opened_at, watermark }: &Version, row: &mut Fields| {
        let it = Finders::of(dispute);
        row.put(dispute.id).put(act.act).put(opened_at).put(act.at).put(watermark);
        row.put(it.day).put(it.stream).put(it.status).put(it.failure_reason);
        row.put(it.sku_id).put(it.asn_id).put(it.device_id).put(it.source).put(it.partner);
        row.put(it.entity).put(it.entities).put(it.gap_s).put(it.earliest).put(it.latest);
        row.put(to_json(dispute)).put(it.filed_at);
    };
    let new = old.split_off(&Id(known + 1));
    let [new, old] = [new, old].map(|rows| Rows::new("dead_letters", rows.into_values(), |_| USUAL_ROW_BYTES, write));
    [new, old.or_update(OR_UPDATE)]
}
