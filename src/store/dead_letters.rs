//! The dead-letter queue of both streams.

use std::collections::BTreeMap;

use serde::Deserialize;
use sqlx::{Postgres, QueryBuilder, Row, postgres::PgRow};
use utoipa::IntoParams;

use super::{
    Link, Result, from_json,
    rows::{Fields, Rows},
    to_json,
    types::{column, given},
};
use crate::{
    Name,
    audit::{Act, Dispute, DisputeStatus, Ruling, Sealed, Stream},
    failure::Reason,
    id::Id,
    time::{Day, Instant},
};

pub struct DeadLetter {
    pub dispute: Dispute,
    pub revision: Id,
    pub opened_at: Instant,
    pub changed_at: Instant,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DeadLetterFilter {
    pub failure_reason: Option<Reason>,
    pub status: Option<DisputeStatus>,
    pub stream: Option<Stream>,
    pub sku_id: Option<String>,
    pub asn_id: Option<String>,
    pub plant_id: Option<String>,
    pub device_id: Option<String>,
    /// A node on either side.
    #[serde(alias = "source_node")]
    pub node: Option<String>,
    /// With `node`: the node on the other side.
    pub partner: Option<String>,
    /// The held record's receiving entity or plant.
    pub entity: Option<String>,
    /// The held record's fiscal day, or its day of arrival if it has none. Inclusive.
    pub day_from: Option<Day>,
    /// Inclusive.
    pub day_to: Option<Day>,
    /// Inclusive.
    pub opened_from: Option<Instant>,
    /// Exclusive.
    pub opened_before: Option<Instant>,
}

const OR_UPDATE: &str = "
    ON CONFLICT (dlq_id) DO UPDATE SET
        revision = excluded.revision, changed_at = excluded.changed_at,
        watermark = coalesce(dead_letters.watermark, excluded.watermark), day = excluded.day, status = excluded.status,
        source = excluded.source, partner = excluded.partner, entity = excluded.entity,
        partner_entity = excluded.partner_entity, gap_s = excluded.gap_s, dispute = excluded.dispute";

pub(super) fn rows(acts: &[Sealed]) -> Rows<'_> {
    // One statement may not touch a row twice, so of the acts that share a commit the last one counts.
    let changed = acts.iter().flat_map(|sealed| sealed.disputes.iter().map(|it| (it.id, (&sealed.act, it))));
    let write = |(act, it): &(&Act, &Dispute), row: &mut Fields| {
        let (line, held) = (it.line.as_ref(), it.held());
        row.put(it.id).put(act.act).put(act.at).put(act.at).put(it.watermark).put(it.day);
        row.put(<&str>::from(it.stream)).put(<&str>::from(it.status)).put(<&str>::from(it.reason));
        row.put(line.and_then(|line| given(&line.sku))).put(line.and_then(|line| given(&line.asn)));
        row.put(given(&it.device_id)).put(held.source.as_str()).put(given(&it.partner));
        row.put(held.entity.as_str()).put(other_entity(it)).put(it.gap_s).put(to_json(it)).put(it.filed_at);
    };
    Rows::new("dead_letters", changed.collect::<BTreeMap<_, _>>().into_values(), |_| 0, write).or_update(OR_UPDATE)
}

fn other_entity(dispute: &Dispute) -> Option<&str> {
    dispute.candidates.iter().map(|side| side.entity.as_str()).find(|entity| *entity != dispute.held().entity)
}

fn dead_letter(row: PgRow) -> Result<DeadLetter> {
    Ok(DeadLetter {
        dispute: Dispute { watermark: row.try_get("watermark")?, ..from_json(row.try_get("dispute")?)? },
        revision: row.try_get("revision")?,
        opened_at: row.try_get("opened_at")?,
        changed_at: row.try_get("changed_at")?,
    })
}

const SELECT: &str = "SELECT dispute, watermark, revision, opened_at, changed_at FROM dead_letters";

pub async fn by_ids(link: &mut Link, ids: &[Id]) -> Result<Vec<DeadLetter>> {
    let mut query = QueryBuilder::<Postgres>::new(SELECT);
    query.push(" WHERE dlq_id = ANY(").push_bind(ids).push(") ORDER BY dlq_id");
    query.build().fetch_all(link).await?.into_iter().map(dead_letter).collect()
}

/// `entities` keeps to entries with a side in one of them.
pub async fn list(
    link: &mut Link,
    filter: &DeadLetterFilter,
    entities: Option<&[Name]>,
    after: Id,
    limit: usize,
) -> Result<Vec<DeadLetter>> {
    let mut query = QueryBuilder::<Postgres>::new(SELECT);
    query.push(" WHERE dlq_id > ").push_bind(after);
    let stream = filter.plant_id.as_ref().map(|_| Stream::Telemetry);
    let equal = [
        ("failure_reason", filter.failure_reason.map(<&str>::from)),
        ("status", filter.status.map(<&str>::from)),
        ("stream", filter.stream.map(<&str>::from)),
        ("stream", stream.map(<&str>::from)),
        ("sku_id", filter.sku_id.as_deref()),
        ("asn_id", filter.asn_id.as_deref()),
        ("source", filter.plant_id.as_deref()),
        ("device_id", filter.device_id.as_deref()),
        ("entity", filter.entity.as_deref()),
    ];
    for (name, value) in equal.into_iter().filter(|(_, value)| value.is_some()) {
        query.push(format_args!(" AND {name} = ")).push_bind(value);
    }
    match (&filter.node, &filter.partner) {
        (Some(one), Some(other)) => {
            query.push(" AND (source, partner) IN ((").push_bind(one).push(", ").push_bind(other);
            query.push("), (").push_bind(other).push(", ").push_bind(one).push("))");
        }
        (Some(node), None) | (None, Some(node)) => {
            query.push(" AND ").push_bind(node).push(" IN (source, partner)");
        }
        (None, None) => {}
    }
    if let Some(entities) = entities {
        let entities = column(entities, Name::as_str);
        query
            .push(" AND (entity = ANY(")
            .push_bind(&entities)
            .push(") OR partner_entity = ANY(")
            .push_bind(&entities)
            .push("))");
    }
    if filter.day_from.is_some() && filter.day_from == filter.day_to {
        query.push(" AND day = ").push_bind(filter.day_from);
    }
    for (test, day) in [(" AND day >= ", filter.day_from), (" AND day <= ", filter.day_to)] {
        if let Some(day) = day {
            query.push(test).push_bind(day);
        }
    }
    for (test, instant) in [(" AND opened_at >= ", filter.opened_from), (" AND opened_at < ", filter.opened_before)] {
        if let Some(instant) = instant {
            query.push(test).push_bind(instant);
        }
    }
    query.push(" ORDER BY dlq_id LIMIT ").push_bind(limit as i64);
    query.build().fetch_all(link).await?.into_iter().map(dead_letter).collect()
}

/// An open entry in which `source` lies `gap_s` after `partner`.
pub async fn example(link: &mut Link, source: &str, partner: &str, gap_s: i32) -> Result<Option<DeadLetter>> {
    let mut query = QueryBuilder::<Postgres>::new(SELECT);
    query.push(" WHERE status = 'open' AND source = ").push_bind(source).push(" AND partner = ").push_bind(partner);
    query.push(" AND gap_s = ").push_bind(gap_s).push(" ORDER BY dlq_id DESC LIMIT 1");
    query.build().fetch_optional(link).await?.map(dead_letter).transpose()
}

/// A ruling that waits for a second person.
pub struct Proposal {
    pub id: Id,
    /// The revision of the entry that it was about.
    pub revision: Id,
    pub ruling: Ruling,
}

pub async fn propose(link: &mut Link, proposal: &Proposal) -> Result<()> {
    let query = "INSERT INTO proposals VALUES ($1, $2, $3, $4) ON CONFLICT (dlq_id)
                 DO UPDATE SET proposal = excluded.proposal, revision = excluded.revision, ruling = excluded.ruling";
    let query = sqlx::query(query).bind(proposal.ruling.dlq_id).bind(proposal.id).bind(proposal.revision);
    query.bind(to_json(&proposal.ruling)).execute(link).await.map(drop)
}

pub async fn proposals(link: &mut Link, dlq_ids: &[Id]) -> Result<Vec<Proposal>> {
    let query = sqlx::query_as("SELECT proposal, revision, ruling FROM proposals WHERE dlq_id = ANY($1)");
    let rows: Vec<(Id, Id, String)> = query.bind(dlq_ids).fetch_all(link).await?;
    rows.into_iter().map(|(id, revision, ruling)| Ok(Proposal { id, revision, ruling: from_json(&ruling)? })).collect()
}
