//! Files what 0.1.0 stored under each spelling of an id under the key that all its spellings now share.
//!
//! SQL cannot read the facts, so migration 4 leaves a marker table, and this does the rest and drops it.

use std::collections::BTreeMap;

use itertools::Itertools;
use sqlx::Connection;

use super::{Conn, Result, bundle, damaged, types::column};
use crate::{
    log::{Facts, LineFacts},
    model::{Id, LineId, canonical_id},
};

const KEYS_AT_ONCE: i64 = 2000;

pub async fn run(owner: &mut Conn) -> Result<()> {
    // Not `to_regclass`, whose cache would not show that another replica has just dropped the table.
    const IS_DUE: &str =
        "SELECT EXISTS (SELECT FROM pg_tables WHERE (schemaname, tablename) = (current_schema(), 'spellings_to_join'))";
    if !sqlx::query_scalar(IS_DUE).fetch_one(&mut *owner).await? {
        return Ok(());
    }
    let mut tx = owner.begin().await?;
    // Another replica may be at it.
    sqlx::raw_sql("SELECT pg_advisory_xact_lock(hashtext('dateline spellings'))").execute(&mut *tx).await?;
    if sqlx::query_scalar(IS_DUE).fetch_one(&mut *tx).await? {
        let mut from = Some(i64::MIN);
        while let Some(key) = from {
            from = refile_facts(&mut tx, key).await?;
        }
        respell_dead_letters(&mut tx).await?;
        sqlx::raw_sql("DROP TABLE IF EXISTS spellings_to_join").execute(&mut *tx).await?;
    }
    tx.commit().await
}

/// Returns the key to go on from.
async fn refile_facts(conn: &mut Conn, from: i64) -> Result<Option<i64>> {
    let query = "SELECT line_key, act, facts FROM line_facts WHERE line_key BETWEEN $1 AND (
        SELECT max(line_key) FROM (SELECT line_key FROM line_facts WHERE line_key >= $1 ORDER BY 1 LIMIT $2) AS next)";
    let rows: Vec<(i64, Id, Vec<u8>)> =
        sqlx::query_as(query).bind(from).bind(KEYS_AT_ONCE).fetch_all(&mut *conn).await?;
    let next = rows.iter().map(|(key, ..)| *key).max().and_then(|last| last.checked_add(1));

    let (mut outdated, mut refiled, mut moves) = (Vec::new(), BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    for ((row_key, act), rows) in rows.into_iter().into_group_map_by(|(key, act, _)| (*key, *act)) {
        let (is_bundled, mut members, mut has_moved) = (row_key == bundle::key_for(row_key), Vec::new(), false);
        for (.., row) in &rows {
            bundle::unpack(row_key, row, |old_key, bytes| {
                let Facts { line, spelling, .. } = Facts::decode(bytes).map_err(damaged)?;
                if let Some(spelling) = spelling.filter(|_| old_key != line.key()) {
                    has_moved = true;
                    moves.insert((LineId::sku_key(&spelling.sku), old_key), (LineId::sku_key(&line.sku), line.key()));
                }
                members.push(LineFacts { key: line.key(), is_bundled, sku_key: None, bytes: bytes.into() });
                Ok(())
            })?;
        }
        outdated.extend(has_moved.then_some((row_key, act)));
        for member in members.into_iter().filter(|_| has_moved) {
            refiled
                .entry((if is_bundled { bundle::key_for(member.key) } else { member.key }, act))
                .or_default()
                .push(member);
        }
    }
    if outdated.is_empty() {
        return Ok(next);
    }
    let query = "DELETE FROM line_facts WHERE line_key = ANY($1) AND (line_key, act) IN (SELECT unnest($1), unnest($2::int8[]))";
    sqlx::query(query)
        .bind(column(&outdated, |it| it.0))
        .bind(column(&outdated, |it| it.1))
        .execute(&mut *conn)
        .await?;
    let rows = refiled
        .iter()
        .map(|((key, act), members)| (*key, *act, bundle::pack(&members.iter().collect_vec())))
        .collect_vec();
    let query =
        sqlx::query("INSERT INTO line_facts SELECT unnest($1::int8[]), unnest($2::int8[]), unnest($3::bytea[])");
    query
        .bind(column(&rows, |it| it.0))
        .bind(column(&rows, |it| it.1))
        .bind(column(&rows, |it| it.2.as_slice()))
        .execute(&mut *conn)
        .await?;

    let old = moves.keys().copied().collect_vec();
    let query = "DELETE FROM sku_lines WHERE sku_key = ANY($1) AND (sku_key, line_key) IN (SELECT unnest($1), unnest($2::int8[])) RETURNING *";
    let rows: Vec<(i64, i64, Id)> =
        sqlx::query_as(query).bind(column(&old, |it| it.0)).bind(column(&old, |it| it.1)).fetch_all(&mut *conn).await?;
    let rows = rows.into_iter().map(|(sku_key, key, act)| (moves[&(sku_key, key)], act)).collect_vec();
    let query = sqlx::query("INSERT INTO sku_lines SELECT unnest($1::int8[]), unnest($2::int8[]), unnest($3::int8[])");
    query
        .bind(column(&rows, |it| it.0.0))
        .bind(column(&rows, |it| it.0.1))
        .bind(column(&rows, |it| it.1))
        .execute(conn)
        .await?;
    Ok(next)
}

async fn respell_dead_letters(conn: &mut Conn) -> Result<()> {
    let mut after = Id(0);
    loop {
        let query =
            sqlx::query_as("SELECT dlq_id, sku_id, asn_id FROM dead_letters WHERE dlq_id > $1 ORDER BY 1 LIMIT $2");
        let rows: Vec<(Id, Option<String>, Option<String>)> =
            query.bind(after).bind(KEYS_AT_ONCE).fetch_all(&mut *conn).await?;
        let Some(last) = rows.last() else { return Ok(()) };
        after = last.0;
        let canonical = |id: &Option<String>| id.as_deref().map(|id| canonical_id(id).into_string());
        let query = "UPDATE dead_letters SET sku_id = new.sku, asn_id = new.asn FROM unnest($1::int8[], $2::text[], $3::text[]) AS new (id, sku, asn)
            WHERE dlq_id = new.id AND (sku_id, asn_id) IS DISTINCT FROM (new.sku, new.asn)";
        let query = sqlx::query(query).bind(column(&rows, |it| it.0)).bind(column(&rows, |it| canonical(&it.1)));
        query.bind(column(&rows, |it| canonical(&it.2))).execute(&mut *conn).await?;
    }
}
