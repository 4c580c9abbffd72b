//! Loads lines from their facts.

use foldhash::HashMap;
use futures_util::TryStreamExt;
use itertools::Itertools;
use sqlx::Row;

use super::{Link, Result, damaged};
use crate::{
    id::Id,
    inventory::{Facts, Line, LineId},
};

/// Calls `each` with the facts under these keys, up to the act that holds entry `until`, in order of act.
pub async fn each_fact(
    link: &mut Link,
    keys: &[i64],
    until: u64,
    mut each: impl FnMut(Id, Facts) + Send,
) -> Result<()> {
    let query = "SELECT act, facts FROM line_facts WHERE line_key = ANY($1) AND act <= $2 ORDER BY act";
    let mut rows = sqlx::query(query).bind(keys).bind(until as i64).fetch(link);
    while let Some(row) = rows.try_next().await? {
        each(row.try_get(0)?, Facts::decode(row.try_get(1)?).map_err(damaged)?);
    }
    Ok(())
}

/// Fills in empty lines as they stood after entry `until`. A line that was never seen stays empty.
pub async fn fill(link: &mut Link, lines: Vec<&mut Line>, until: u64) -> Result<()> {
    if lines.is_empty() {
        return Ok(());
    }
    let mut keyed = lines.into_iter().map(|line| (line.id.key(), line)).collect_vec();
    keyed.sort_unstable_by_key(|(key, _)| *key);
    let keys = keyed.iter().map(|(key, _)| *key).collect_vec();
    each_fact(link, &keys, until, |_, facts| {
        let key = facts.line().key();
        let mut candidates =
            keyed[keys.partition_point(|other| *other < key)..].iter_mut().take_while(|it| it.0 == key);
        if let Some((_, line)) = candidates.find(|(_, line)| line.id == *facts.line()) {
            line.add(facts);
        }
    })
    .await
}

pub async fn load(link: &mut Link, ids: impl IntoIterator<Item = LineId>, until: u64) -> Result<Vec<Line>> {
    let mut lines = ids.into_iter().map(Line::new).collect_vec();
    fill(link, lines.iter_mut().collect(), until).await?;
    Ok(lines)
}

/// Every line under these keys, in order of key.
pub async fn under_keys(link: &mut Link, keys: &[i64], until: u64) -> Result<Vec<Line>> {
    let mut lines: HashMap<LineId, Line> = HashMap::default();
    each_fact(link, keys, until, |_, facts| {
        lines.entry(facts.line().clone()).or_insert_with_key(|id| Line::new(id.clone())).add(facts);
    })
    .await?;
    Ok(lines.into_values().sorted_by_cached_key(|line| (line.id.key(), line.id.clone())).collect())
}

/// The first `limit` keys, from `from` on, that may be those of a SKU's lines, an ASN's, or the line of both.
pub async fn keys(link: &mut Link, sku: Option<&str>, asn: Option<&str>, from: i64, limit: usize) -> Result<Vec<i64>> {
    let (query, first, last) = match (sku, asn) {
        (Some(sku), Some(asn)) => {
            return Ok(Vec::from_iter(Some(LineId::new(sku, asn).key()).filter(|key| *key >= from)));
        }
        (Some(sku), None) => {
            let query = "SELECT DISTINCT line_key FROM line_facts WHERE sku_key = $2::int4 AND line_key >= $1 ORDER BY 1 LIMIT $3";
            (query, from, LineId::sku_key(sku).into())
        }
        (None, asn) => {
            let query = "SELECT DISTINCT line_key FROM line_facts WHERE line_key BETWEEN $1 AND $2 ORDER BY 1 LIMIT $3";
            let (first, last) = asn.map_or((i64::MIN, i64::MAX), LineId::keys_of_asn);
            (query, first.max(from), last)
        }
    };
    sqlx::query_scalar(query).bind(first).bind(last).bind(limit as i64).fetch_all(link).await
}
