//! Folds the writers' appended counts into one row a day and counter, and reads those.

use std::{collections::hash_map::Entry, ops::RangeInclusive};

use foldhash::HashMap;
use futures_util::TryStreamExt;
use sqlx::{Connection, Row, postgres::PgRow};
use xxhash_rust::xxh3::xxh3_128;

use super::{
    Conn, Result, damaged, from_json, to_json,
    types::{column, entities},
};
use crate::{
    log::{Counter, Metric, Sum, Tallies, TallyKey},
    model::Scope,
    time::Day,
};

/// For counts that belong to no act.
pub async fn append(conn: &mut Conn, tallies: &Tallies) -> Result<()> {
    let query = sqlx::query("INSERT INTO tally_tail VALUES ($1, $2)");
    query.bind(tallies.encode()).bind(Tallies::FORMAT).execute(conn).await.map(drop)
}

/// Afterwards `tallies` holds everything that was committed before the call.
pub async fn fold(conn: &mut Conn) -> Result<()> {
    // Rows that another fold has taken stay visible until it commits, so this cannot return early.
    if !sqlx::query_scalar::<_, bool>("SELECT EXISTS (SELECT FROM tally_tail)").fetch_one(&mut *conn).await? {
        return Ok(());
    }
    let mut transaction = conn.begin_with("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5s'").await?;
    fold_within(&mut transaction).await?;
    transaction.commit().await
}

/// The same in a transaction of the caller's, until whose end nobody else folds.
pub async fn fold_within(transaction: &mut Conn) -> Result<()> {
    sqlx::query("SELECT pg_advisory_xact_lock(hashtext('dateline tallies'))").execute(&mut *transaction).await?;
    let tail = sqlx::query_as::<_, (Vec<u8>, i16)>("DELETE FROM tally_tail RETURNING deltas, format");
    let mut tallies = Tallies::default();
    for (deltas, format) in tail.fetch_all(&mut *transaction).await? {
        tallies.merge_encoded(&deltas, format).map_err(damaged)?;
    }
    add(transaction, &tallies).await
}

fn digest(counter: &str, entity: &str) -> [u8; 16] {
    xxh3_128(format!("{counter}{entity}").as_bytes()).to_be_bytes()
}

pub async fn add(conn: &mut Conn, tallies: &Tallies) -> Result<()> {
    let rows: Vec<_> = tallies.iter().map(|(key, sum)| (key, to_json(&key.counter), sum)).collect();
    let upsert = "
        INSERT INTO tallies
        SELECT * FROM unnest($1::text[], $2::date[], $3::bytea[], $4::text[], $5::text[], $6::int8[], $7::numeric[])
        ON CONFLICT (metric, day, digest)
        DO UPDATE SET count = tallies.count + excluded.count, quantity = tallies.quantity + excluded.quantity";
    sqlx::query(upsert)
        .bind(column(&rows, |(key, ..)| <&str>::from(Metric::from(&key.counter))))
        .bind(column(&rows, |(key, ..)| key.day))
        .bind(column(&rows, |(key, counter, _)| digest(counter, &key.entity)))
        .bind(column(&rows, |(key, ..)| key.entity.as_str()))
        .bind(column(&rows, |(_, counter, _)| counter.as_str()))
        .bind(column(&rows, |(.., sum)| sum.count))
        .bind(column(&rows, |(.., sum)| &sum.quantity))
        .execute(&mut *conn)
        .await?;
    // Nearly every count of breaks ends at zero, and a list must not have to pass over those.
    let fallen: Vec<_> = rows.iter().filter(|(key, _, sum)| sum.count < 0 && key.counter.is_of_breaks()).collect();
    if fallen.is_empty() {
        return Ok(());
    }
    let delete = "DELETE FROM tallies USING unnest($1::text[], $2::date[], $3::bytea[]) AS fallen (metric, day, digest)
                  WHERE (tallies.metric, tallies.day, tallies.digest) = (fallen.metric, fallen.day, fallen.digest)
                    AND count = 0";
    sqlx::query(delete)
        .bind(column(&fallen, |(key, ..)| <&str>::from(Metric::from(&key.counter))))
        .bind(column(&fallen, |(key, ..)| key.day))
        .bind(column(&fallen, |(key, counter, _)| digest(counter, &key.entity)))
        .execute(conn)
        .await
        .map(drop)
}

/// A batch that is refused whole is counted, but is no act, so the log cannot give those counts again.
pub(super) const THOSE_OF_ACTS: &str =
    "SELECT * FROM tallies WHERE metric NOT IN ('refused', 'shared_refused') AND (count <> 0 OR quantity <> 0)";

pub(super) async fn forget_those_of_acts(transaction: &mut Conn) -> Result<()> {
    sqlx::query("SELECT pg_advisory_xact_lock(hashtext('dateline tallies'))").execute(&mut *transaction).await?;
    let tail = sqlx::query_as::<_, (Vec<u8>, i16)>("DELETE FROM tally_tail RETURNING deltas, format");
    let mut tallies = Tallies::default();
    // A damaged row is one of the things that a rebuild mends.
    tail.fetch_all(&mut *transaction).await?.iter().for_each(|row| _ = tallies.merge_encoded(&row.0, row.1));
    add(transaction, &tallies).await?;
    let forget = "DELETE FROM tallies WHERE metric NOT IN ('refused', 'shared_refused')";
    sqlx::query(forget).execute(transaction).await.map(drop)
}

/// Fails for a row that its metric and digest do not lead to.
pub(super) fn tally_from(row: &PgRow) -> Result<(TallyKey, Sum)> {
    let (counter, entity): (&str, &str) = (row.try_get("counter")?, row.try_get("entity")?);
    let key = TallyKey { day: row.try_get("day")?, entity: entity.into(), counter: from_json(counter)? };
    let filed_under: (&str, &[u8]) = (row.try_get("metric")?, row.try_get("digest")?);
    match filed_under == (Metric::from(&key.counter).into(), &digest(counter, entity)[..]) {
        true => Ok((key, Sum { count: row.try_get("count")?, quantity: row.try_get("quantity")? })),
        false => Err(damaged("a count is filed under another's key")),
    }
}

/// Those of acts, folded or not. `None` if a row is damaged.
pub(super) async fn all_of_acts(snapshot: &mut Conn) -> Result<Option<Tallies>> {
    let (mut all, mut tail) = (Tallies::default(), Tallies::default());
    let rows = sqlx::query_as::<_, (Vec<u8>, i16)>("SELECT deltas, format FROM tally_tail").fetch_all(&mut *snapshot);
    let mut is_whole = rows.await?.iter().all(|(deltas, format)| tail.merge_encoded(deltas, *format).is_ok());
    let is_refusal = |key: &TallyKey| <&str>::from(Metric::from(&key.counter)).ends_with("refused");
    all.merge(tail.iter().filter(|(key, _)| !is_refusal(key)).map(|(key, sum)| (key.clone(), sum.clone())));
    let mut rows = sqlx::query(THOSE_OF_ACTS).fetch(snapshot);
    while let Some(row) = rows.try_next().await? {
        is_whole &= tally_from(&row).map(|tally| all.merge([tally])).is_ok();
    }
    Ok(is_whole.then_some(all))
}

/// The folded counts that are not zero, in order of day.
pub async fn read(
    conn: &mut Conn,
    metrics: &[Metric],
    days: RangeInclusive<Day>,
    scope: &Scope,
) -> Result<Vec<(TallyKey, Sum)>> {
    let query = "
        SELECT day, entity, counter, count, quantity FROM tallies
        WHERE metric = ANY($1) AND day BETWEEN $2 AND $3 AND ($4::text[] IS NULL OR entity = ANY($4))
          AND (count <> 0 OR quantity <> 0)
        ORDER BY day";
    let query = sqlx::query(query).bind(column(metrics, <&str>::from)).bind(days.start()).bind(days.end());
    let rows: Vec<PgRow> = query.bind(entities(scope)).fetch_all(conn).await?;
    // Most counters come again on every day.
    let mut counters: HashMap<&str, Counter> = HashMap::default();
    let tallies = rows.iter().map(|row| {
        let counter = match counters.entry(row.try_get(2)?) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                let counter = from_json(new.key())?;
                new.insert(counter).clone()
            }
        };
        let key = TallyKey { day: row.try_get(0)?, entity: row.try_get::<&str, _>(1)?.into(), counter };
        Ok((key, Sum { count: row.try_get(3)?, quantity: row.try_get(4)? }))
    });
    tallies.collect()
}

/// All the counts of the first days from `first` on, in order of day: `wanted` or a few more, if there are that many.
/// Each metric comes with the last day that is wanted of it.
pub async fn first_days(
    conn: &mut Conn,
    metrics: &[(Metric, Day)],
    first: Day,
    scope: &Scope,
    wanted: usize,
) -> Result<Vec<(TallyKey, Sum)>> {
    let query = "
        SELECT found.* FROM unnest($1::text[], $2::date[]) AS sought (metric, last),
        LATERAL (SELECT * FROM tallies
                 WHERE tallies.metric = sought.metric AND day BETWEEN $3 AND last AND count > 0
                   AND ($4::text[] IS NULL OR entity = ANY($4))
                 ORDER BY day FETCH FIRST $5 ROWS WITH TIES) AS found
        ORDER BY day FETCH FIRST $5 ROWS WITH TIES";
    let query = sqlx::query(query).bind(column(metrics, |it| <&str>::from(it.0))).bind(column(metrics, |it| it.1));
    query.bind(first).bind(entities(scope)).bind(wanted as i64).fetch_all(conn).await?.iter().map(tally_from).collect()
}

/// The last day on which anything is booked or in dispute.
pub async fn last_day(conn: &mut Conn, scope: &Scope) -> Result<Option<Day>> {
    let query = "
        SELECT max((SELECT max(day) FROM tallies
                    WHERE tallies.metric = wanted.metric AND count > 0 AND ($1::text[] IS NULL OR entity = ANY($1))))
        FROM (VALUES ('booked'), ('disputed')) AS wanted (metric)";
    sqlx::query_scalar(query).bind(entities(scope)).fetch_one(conn).await
}
