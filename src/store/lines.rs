//! Stores the facts of lines, and loads lines from them.

use std::ops::RangeInclusive;

use foldhash::HashMap;
use futures_util::TryStreamExt;
use itertools::Itertools;
use sqlx::Row;

use super::{Conn, Result, bundle, damaged, rows::Rows};
use crate::{
    inventory::Line,
    log::{Facts, LineFacts, Sealed},
    model::{Id, LineId, canonical_id},
};

fn all_facts(acts: &[Sealed]) -> impl Iterator<Item = (Id, &LineFacts)> {
    acts.iter().flat_map(|sealed| sealed.facts.iter().map(|facts| (sealed.act.act, facts)))
}

/// In order of key, so that the index is walked once from end to end.
pub(super) fn fact_rows(acts: &[Sealed]) -> Rows<'_> {
    let mut filed = all_facts(acts)
        .map(|(act, facts)| ((if facts.is_bundled { bundle::key_for(facts.key) } else { facts.key }, act), facts))
        .collect_vec();
    filed.sort_by_key(|(place, _)| *place);
    let bundles = filed.chunk_by(|one, other| one.0 == other.0);
    let bundles = bundles.map(|lines| (lines[0].0, lines.iter().map(|(_, facts)| *facts).collect_vec()));
    Rows::new(
        "line_facts",
        bundles,
        |(_, lines)| lines.iter().map(|facts| facts.bytes.len()).sum(),
        |((key, act), lines), row| _ = row.put(key).put(act).put(bundle::pack(lines)),
    )
}

pub(super) fn sku_rows(acts: &[Sealed]) -> Rows<'_> {
    let new_lines = all_facts(acts).filter_map(|(act, facts)| Some((facts.sku_key?, facts.key, act))).sorted_unstable();
    Rows::new("sku_lines", new_lines, |_| 0, |(sku, line, act), row| _ = row.put(sku).put(line).put(act))
}

/// What one act stored about one line.
struct Filed<'r> {
    act: Id,
    key: i64,
    is_bundled: bool,
    facts: &'r [u8],
}

/// All that is filed with the lines of these keys, by the acts that start among these entries, in order of act.
async fn each_filed(
    conn: &mut Conn,
    keys: &[i64],
    acts: RangeInclusive<u64>,
    mut each: impl FnMut(Filed) -> Result<()> + Send,
) -> Result<()> {
    let row_keys = keys.iter().flat_map(|key| [bundle::key_for(*key), *key]).sorted_unstable().dedup().collect_vec();
    let query =
        "SELECT line_key, act, facts FROM line_facts WHERE line_key = ANY($1) AND act BETWEEN $2 AND $3 ORDER BY act";
    let mut rows = sqlx::query(query).bind(row_keys).bind(*acts.start() as i64).bind(*acts.end() as i64).fetch(conn);
    while let Some(row) = rows.try_next().await? {
        let (row_key, act) = (row.try_get(0)?, row.try_get(1)?);
        let is_bundled = row_key == bundle::key_for(row_key);
        bundle::unpack(row_key, row.try_get(2)?, |key, facts| each(Filed { act, key, is_bundled, facts }))?;
    }
    Ok(())
}

/// Calls `each` with the facts under these keys, up to the act that holds entry `until`, in order of act.
pub async fn each_fact(
    conn: &mut Conn,
    keys: &[i64],
    until: u64,
    mut each: impl FnMut(Id, Facts) + Send,
) -> Result<()> {
    let keys = keys.iter().copied().sorted_unstable().collect_vec();
    each_filed(conn, &keys, 0..=until, |filed| {
        if keys.binary_search(&filed.key).is_ok() {
            each(filed.act, Facts::decode(filed.facts).map_err(damaged)?);
        }
        Ok(())
    })
    .await
}

/// Fills in empty lines as they stood after entry `until`. A line that was never seen stays empty, and gets a place
/// in its ASN's bundle if there is room.
pub async fn fill(conn: &mut Conn, lines: Vec<&mut Line>, until: u64) -> Result<()> {
    add_facts(conn, lines, 0..=until).await
}

/// Brings lines that hold the facts from before these entries up to date.
pub async fn add_facts(conn: &mut Conn, lines: Vec<&mut Line>, acts: RangeInclusive<u64>) -> Result<()> {
    if lines.is_empty() || acts.is_empty() {
        return Ok(());
    }
    let mut keyed = lines.into_iter().map(|line| (line.id.key(), line)).collect_vec();
    keyed.sort_unstable_by_key(|(key, _)| *key);
    let (keys, mut bundled) = (keyed.iter().map(|(key, _)| *key).collect_vec(), Vec::new());
    let read = each_filed(conn, &keys, acts, |filed| {
        bundled.extend(filed.is_bundled.then_some(filed.key));
        let first = keys.partition_point(|key| *key < filed.key);
        for (_, line) in keyed[first..].iter_mut().take_while(|(key, _)| *key == filed.key) {
            let facts = Facts::decode(filed.facts).map_err(damaged)?;
            if line.id == facts.line {
                facts.add_to(line);
                line.is_bundled = filed.is_bundled;
            }
        }
        Ok(())
    });
    read.await?;
    bundled.sort_unstable();
    bundled.dedup();
    for lines in keyed.chunk_by_mut(|one, other| bundle::key_for(one.0) == bundle::key_for(other.0)) {
        let asn = LineId::keys_beside(lines[0].0);
        let taken = bundled.partition_point(|key| key <= asn.end()) - bundled.partition_point(|key| key < asn.start());
        let unseen = lines.iter_mut().filter(|(_, line)| line.is_unseen());
        unseen.take(bundle::MAX_LINES.saturating_sub(taken)).for_each(|(_, line)| line.is_bundled = true);
    }
    Ok(())
}

pub async fn load(conn: &mut Conn, ids: impl IntoIterator<Item = LineId>, until: u64) -> Result<Vec<Line>> {
    let mut lines = ids.into_iter().map(Line::new).collect_vec();
    fill(conn, lines.iter_mut().collect(), until).await?;
    Ok(lines)
}

/// Every line under these keys that has reports, in order of key.
pub async fn under_keys(conn: &mut Conn, keys: &[i64], until: u64) -> Result<Vec<Line>> {
    let mut lines: HashMap<LineId, Line> = HashMap::default();
    each_fact(conn, keys, until, |_, facts| {
        let line = lines.entry(facts.line.clone()).or_insert_with_key(|id| Line::new(id.clone()));
        facts.add_to(line);
    })
    .await?;
    lines.retain(|_, line| !line.reports.is_empty());
    Ok(lines.into_values().sorted_by_cached_key(|line| (line.id.key(), line.id.clone())).collect())
}

/// The first `limit` keys, from `from` on, that may be those of a SKU's lines, an ASN's, or the line of both.
pub async fn keys(conn: &mut Conn, sku: Option<&str>, asn: Option<&str>, from: i64, limit: usize) -> Result<Vec<i64>> {
    match (sku, asn) {
        (Some(sku), Some(asn)) => Ok(Vec::from_iter(Some(LineId::new(sku, asn).key()).filter(|key| *key >= from))),
        (Some(sku), None) => {
            let query =
                "SELECT DISTINCT line_key FROM sku_lines WHERE sku_key = $1 AND line_key >= $2 ORDER BY 1 LIMIT $3";
            sqlx::query_scalar(query)
                .bind(LineId::sku_key(&canonical_id(sku)))
                .bind(from)
                .bind(limit as i64)
                .fetch_all(conn)
                .await
        }
        (None, Some(asn)) => keys_of_asn(conn, asn, from, limit).await,
        (None, None) => Ok(Vec::new()),
    }
}

async fn keys_of_asn(conn: &mut Conn, asn: &str, from: i64, limit: usize) -> Result<Vec<i64>> {
    let (bundle, last) = LineId::keys_beside(LineId::new("", asn).key()).into_inner();
    let query = "SELECT DISTINCT line_key FROM line_facts WHERE line_key BETWEEN $1 AND $2 ORDER BY 1 LIMIT $3";
    let on_their_own = sqlx::query_scalar(query).bind(from.max(bundle + 1)).bind(last).bind(limit as i64);
    let mut keys: Vec<i64> = on_their_own.fetch_all(&mut *conn).await?;
    let row_keys = [bundle];
    let bundled = each_filed(conn, &row_keys, 0..=i64::MAX as u64, |filed| {
        keys.extend(Some(filed.key).filter(|key| *key >= from));
        Ok(())
    });
    bundled.await?;
    Ok(keys.into_iter().sorted_unstable().dedup().take(limit).collect())
}
