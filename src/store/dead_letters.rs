//! Reads the dead-letter queue of both streams.

use std::ops::RangeInclusive;

use serde::Deserialize;
use sqlx::{Encode, Postgres, QueryBuilder, Row, Type, postgres::PgRow};
use utoipa::IntoParams;

use super::{
    Conn, Result, from_json,
    seek::{INDEXED, Seek, UNINDEXED},
    types::entities,
};
use crate::{
    log::{Dispute, DisputeKey, DisputeStatus, Head, Pair},
    model::{Id, Reason, Scope, Stream, canonical_id},
    time::{Day, HOUR, Instant},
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

impl DeadLetterFilter {
    /// The same test as the query's, of all that an entry is filed under.
    pub fn admits(&self, DisputeKey { day, entity, heading }: &DisputeKey) -> bool {
        let is_either = |node: &String| heading.source == node || heading.partner == node;
        let has_nodes = match (&self.node, &self.partner) {
            (Some(one), Some(other)) => {
                Pair::of(&one.into(), &other.into()) == Pair::of(&heading.source, &heading.partner)
            }
            (one, other) => one.iter().chain(other).all(is_either),
        };
        has_nodes
            && self.failure_reason.is_none_or(|reason| reason == heading.reason)
            && self.status.is_none_or(|status| status == heading.status)
            && self.stream.is_none_or(|stream| stream == heading.stream)
            && self.entity.as_ref().is_none_or(|wanted| entity == wanted)
            && self.day_from.is_none_or(|from| from <= *day)
            && self.day_to.is_none_or(|to| *day <= to)
    }
}

fn dead_letter(row: PgRow) -> Result<DeadLetter> {
    Ok(DeadLetter {
        dispute: Dispute { watermark: row.try_get("watermark")?, ..from_json(row.try_get("dispute")?)? },
        revision: row.try_get("revision")?,
        opened_at: row.try_get("opened_at")?,
        changed_at: row.try_get("changed_at")?,
    })
}

const FIRST_WINDOW: u64 = 256;
const SELECT: &str = "SELECT dispute, watermark, revision, opened_at, changed_at FROM dead_letters";

pub async fn by_ids(conn: &mut Conn, ids: &[Id]) -> Result<Vec<DeadLetter>> {
    let mut query = QueryBuilder::<Postgres>::new(SELECT);
    query.push(" WHERE dlq_id = ANY(").push_bind(ids).push(") ORDER BY dlq_id");
    query.build().fetch_all(conn).await?.into_iter().map(dead_letter).collect()
}

/// The first `limit` entries among `ids` that pass the filter and have a side in `scope`.
/// For a confined scope, an entry of several entities is not held to the filter's nodes, entity and days: it may be seen otherwise.
pub async fn list(
    conn: &mut Conn,
    filter: &DeadLetterFilter,
    scope: &Scope,
    ids: RangeInclusive<u64>,
    limit: usize,
) -> Result<Vec<DeadLetter>> {
    let seek = Seek { select: SELECT, key: "dlq_id", keys: ids, window: FIRST_WINDOW, limit };
    let rows = seek.rows(conn, |query| {
        compare(query, "sku_id =", filter.sku_id.as_deref().map(|id| canonical_id(id).into_string()));
        compare(query, "asn_id =", filter.asn_id.as_deref().map(|id| canonical_id(id).into_string()));
        compare(query, "device_id =", filter.device_id.as_deref());
        let only_day = filter.day_from.filter(|day| filter.day_to == Some(*day) && scope.is_all());
        compare(query, "day =", only_day);
        // Without statistics a status looks as rare as these, so the rest is then kept from the indexes.
        let is_narrow = [&filter.sku_id, &filter.asn_id, &filter.device_id].into_iter().any(Option::is_some);
        let [open, close] = if is_narrow || only_day.is_some() { UNINDEXED } else { INDEXED };
        query.push(" AND ").push(open);
        let plants = filter.plant_id.as_ref().map(|_| Stream::Telemetry);
        compare(query, "failure_reason =", filter.failure_reason.map(<&str>::from));
        compare(query, "status =", filter.status.map(<&str>::from));
        compare(query, "stream =", filter.stream.map(<&str>::from));
        compare(query, "stream =", plants.map(<&str>::from));
        compare(query, "source =", filter.plant_id.as_deref());
        compare(query, "opened_at >=", filter.opened_from);
        compare(query, "opened_at <", filter.opened_before);
        query.push(" AND (true");
        compare(query, "entity =", filter.entity.as_deref());
        compare(query, "day >=", filter.day_from);
        compare(query, "day <=", filter.day_to);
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
        if let Some(entities) = entities(scope) {
            query.push(" AND entity = ANY(").push_bind(&entities);
            query.push(") OR entities IS NOT NULL AND entities::jsonb ?| ").push_bind(&entities);
        }
        query.push(")").push(close);
    });
    rows.await?.into_iter().map(dead_letter).collect()
}

fn compare<'v>(
    query: &mut QueryBuilder<Postgres>,
    test: &str,
    value: Option<impl Encode<'v, Postgres> + Type<Postgres>>,
) {
    if let Some(value) = value {
        query.push(format_args!(" AND {test} ")).push_bind(value);
    }
}

/// Keeps to entries that have every side in `scope`.
fn wholly_within(query: &mut QueryBuilder<Postgres>, scope: &Scope) {
    if let Some(entities) = entities(scope) {
        query.push(" AND entity = ANY(").push_bind(&entities);
        query.push(") AND (entities IS NULL OR entities::jsonb <@ to_jsonb(").push_bind(&entities).push("::text[]))");
    }
}

/// An open entry in which the pair's second lies `gap_s` after its first.
pub async fn example(
    conn: &mut Conn,
    Pair(first, second): &Pair,
    gap_s: i32,
    scope: &Scope,
    head: &Head,
) -> Result<Option<DeadLetter>> {
    let seek = Seek { select: SELECT, key: "dlq_id", keys: 1..=head.disputes, window: FIRST_WINDOW, limit: 1 };
    let rows = seek.rows(conn, |query| {
        query.push(" AND status = 'open' AND (source, partner, gap_s) IN (");
        let sides = [(first, second, -gap_s), (second, first, gap_s)];
        for ((source, partner, gap_s), close) in sides.into_iter().zip(["), ", "))"]) {
            query.push("(").separated(", ").push_bind(source.as_str()).push_bind(partner.as_str()).push_bind(gap_s);
            query.push(close);
        }
        wholly_within(query, scope);
    });
    rows.await?.pop().map(dead_letter).transpose()
}

/// Counts, by pair and day, the disputes between nodes whose earliest or latest record is within an hour of `at`.
pub async fn count_around(conn: &mut Conn, at: Instant, scope: &Scope) -> Result<Vec<(Pair, Day, i64)>> {
    let mut query = QueryBuilder::new("SELECT source, partner, day, count(*) FROM dead_letters WHERE day BETWEEN ");
    query.push_bind(at.utc_day() - 1).push(" AND ").push_bind(at.utc_day() + 1);
    query.push(" AND status <> 'cleared' AND source <> partner AND (false");
    for end in ["earliest", "latest"] {
        query.push(format_args!(" OR {end} BETWEEN ")).push_bind(at - HOUR).push(" AND ").push_bind(at + HOUR);
    }
    wholly_within(query.push(")"), scope);
    let rows: Vec<(String, String, Day, i64)> =
        query.push(" GROUP BY 1, 2, 3").build_query_as().fetch_all(conn).await?;
    Ok(rows.into_iter().map(|(one, other, day, count)| (Pair::of(&one.into(), &other.into()), day, count)).collect())
}
