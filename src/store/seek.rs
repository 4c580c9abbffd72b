//! Finds the first rows that pass a filter, at a cost that depends neither on the table's size nor on its statistics.
//!
//! Left to itself, the planner either sorts every match to give the first few, or walks the key from the start
//! towards matches that all lie at the end. Which of the two it does depends on when the table was last analyzed.

use std::ops::RangeInclusive;

use sqlx::{Postgres, QueryBuilder, postgres::PgRow};

use super::{Conn, Result};

/// What goes before and after conditions, each with its `AND`, so that an index may serve them or none can.
pub const INDEXED: [&str; 2] = ["true", ""];
pub const UNINDEXED: [&str; 2] = ["coalesce(true", ", false)"];

pub struct Seek<'a> {
    /// The query up to its `WHERE`.
    pub select: &'a str,
    /// The table's primary key.
    pub key: &'a str,
    pub keys: RangeInclusive<u64>,
    /// How many keys to try first. Walking them should cost about as much as a round trip.
    pub window: u64,
    pub limit: usize,
}

impl Seek<'_> {
    /// Walks the key in growing windows while they hold matches. An empty one shows that matches are rare or far
    /// away, and the rest is left to the filter's own indexes. `filter` adds conditions, each after an `AND`.
    pub async fn rows(self, conn: &mut Conn, filter: impl Fn(&mut QueryBuilder<Postgres>)) -> Result<Vec<PgRow>> {
        let Self { select, key, keys, mut window, limit } = self;
        let (mut from, last) = keys.into_inner();
        let (mut rows, mut is_near) = (Vec::new(), true);
        while from <= last && rows.len() < limit {
            // No index serves `key + 0`.
            let (to, key, [open, close]) = match is_near {
                true => (last.min(from.saturating_add(window)), key.to_owned(), UNINDEXED),
                false => (last, format!("{key} + 0"), INDEXED),
            };
            let mut query = QueryBuilder::new(format!("{select} WHERE {key} BETWEEN "));
            query.push_bind(from as i64).push(" AND ").push_bind(to as i64).push(" AND ").push(open);
            filter(&mut query);
            query.push(format_args!("{close} ORDER BY {key} LIMIT ")).push_bind((limit - rows.len()) as i64);
            let more = query.build().fetch_all(&mut *conn).await?;
            (from, window, is_near) = (to + 1, window * 2, !more.is_empty());
            rows.extend(more);
        }
        Ok(rows)
    }
}
