//! Stores what a commit appends to the log.

use itertools::Itertools;
use sqlx::{
    Arguments, Encode, Postgres, QueryBuilder, Type,
    postgres::{PgArguments, types::PgRange},
};

use super::{Link, Result, dead_letters, pages::Shelf, telemetry::TailRow, types::column};
use crate::{
    audit::{Head, Page, Sealed, Tallies},
    id::Id,
    inventory::LineFacts,
};

/// From this many rows on, COPY saves more than its own round trips cost.
const COPY_FROM_ROWS: usize = 300;

/// What one commit appends.
#[derive(Default)]
pub struct Appendix {
    pub acts: Vec<Sealed>,
    pub raw_pages: Vec<(Id, i32, Vec<u8>)>,
    pub tallies: Tallies,
    pub readings: Vec<TailRow>,
}

/// An appendix encoded for Postgres, which needs no lock. For a small batch the round trips are most of the cost,
/// so nearly all of it is one statement.
#[derive(Default)]
pub struct Statement {
    facts_to_copy: Option<Vec<u8>>,
    queries: Vec<QueryBuilder<Postgres>>,
}

impl Statement {
    pub fn new(Appendix { acts, raw_pages, tallies, readings }: Appendix, follows: &Head) -> Self {
        let Some(Sealed { head, act: last, .. }) = acts.last() else { return Self::default() };
        let pages = acts.iter().flat_map(|sealed| sealed.entries.iter().chain(&sealed.changes));
        let texts = pages.map(|page| page.lines.len()).chain(readings.iter().map(|row| row.lines.len()));
        let bytes: usize = texts.chain(raw_pages.iter().map(|(.., records)| records.len())).sum();
        // Sized at once, since growing would copy megabytes.
        let mut arguments = PgArguments::default();
        arguments.reserve(48, bytes + bytes / 8 + (32 << 10));
        // The head comes first, for its lock. If it is not the expected one, the NULL undoes the whole statement.
        let mut sql =
            Inserts(QueryBuilder::with_arguments("WITH moved AS (UPDATE head SET hash = CASE hash WHEN ", arguments));
        sql.0.push_bind(follows.hash).push(" THEN ").push_bind(head.hash);
        let mut values = sql.0.push(" END, (seq, changes, disputes, policy_version, at) = (").separated(", ");
        values.push_bind(head.seq as i64).push_bind(head.changes as i64).push_bind(head.disputes as i64);
        values.push_bind(head.policy_version as i32).push_bind(head.at);
        sql.0.push(") RETURNING seq), new_acts AS (INSERT INTO acts SELECT ");
        sql.first(column(&acts, |sealed| sealed.act.act))
            .and(column(&acts, |sealed| sealed.head.seq as i64))
            .and(column(&acts, |sealed| sealed.head.changes as i64))
            .and(column(&acts, |sealed| sealed.act.at))
            .and(column(&acts, |sealed| &sealed.head.hash[..]))
            .and(column(&acts, |sealed| sealed.header.as_str()));
        sql.pages(Shelf::Entries, &with_acts(&acts, |sealed| &sealed.entries));
        sql.pages(Shelf::Changes, &with_acts(&acts, |sealed| &sealed.changes));
        let superseded = with_acts(&acts, |sealed| &sealed.superseded);
        if let Some(sql) = sql.table("superseded", &superseded) {
            sql.first(column(&superseded, |(_, it)| it.0 as i64)).and(column(&superseded, |(_, it)| it.1 as i64));
        }
        if let Some(sql) = sql.table("raw_pages", &raw_pages) {
            sql.first(column(&raw_pages, |(batch, ..)| *batch))
                .and(column(&raw_pages, |(_, page, _)| *page))
                .and(column(&raw_pages, |(.., records)| records.as_slice()));
        }
        if let Some(sql) = sql.table("telemetry_tail", &readings) {
            sql.first(vec![last.act; readings.len()])
                .and((1..=readings.len() as i32).collect_vec())
                .and_lists(column(&readings, |row| row.devices.as_slice()))
                .and(column(&readings, |row| row.lines.as_str()));
        }
        let deltas = Vec::from_iter(tallies.encode());
        if let Some(sql) = sql.table("tally_tail", &deltas) {
            sql.first(deltas);
        }
        // In order of key, so that the index is walked once from end to end.
        let mut facts = with_acts(&acts, |sealed| &sealed.facts);
        facts.sort_unstable_by_key(|(_, facts)| facts.key);
        let facts_to_copy = (facts.len() >= COPY_FROM_ROWS).then(|| binary_copy(&std::mem::take(&mut facts)));
        if let Some(sql) = sql.table("line_facts", &facts) {
            sql.first(column(&facts, |(_, facts)| facts.key))
                .and(column(&facts, |(act, _)| *act))
                .and(column(&facts, |(_, facts)| facts.sku_key))
                .and(column(&facts, |(_, facts)| facts.bytes.as_slice()));
        }
        sql.0.push(") SELECT seq FROM moved");
        Self { facts_to_copy, queries: [sql.0].into_iter().chain(dead_letters::put(&acts)).collect() }
    }

    /// Whether it is atomic without a transaction around it.
    pub fn is_single(&self) -> bool {
        self.facts_to_copy.is_none() && self.queries.len() == 1
    }

    /// False if the log has moved on from the head that it follows.
    pub async fn execute(self, link: &mut Link) -> Result<bool> {
        if let Some(rows) = self.facts_to_copy {
            let mut copy = link.copy_in_raw("COPY line_facts FROM STDIN (FORMAT binary)").await?;
            // In pieces, so that Postgres starts on the first while the rest is on its way.
            for piece in rows.chunks(64 << 10) {
                copy.send(piece).await?;
            }
            copy.finish().await?;
        }
        for mut query in self.queries {
            match query.build().execute(&mut *link).await {
                Err(super::Error::Database(refusal)) if refusal.table() == Some("head") => return Ok(false),
                outcome => _ = outcome?,
            }
        }
        Ok(true)
    }
}

fn with_acts<'a, T>(acts: &'a [Sealed], of: impl Fn(&'a Sealed) -> &'a Vec<T>) -> Vec<(Id, &'a T)> {
    acts.iter().flat_map(|sealed| of(sealed).iter().map(|item| (sealed.act.act, item))).collect()
}

/// Inserts whose rows are bound column by column, as arrays.
pub(super) struct Inserts(pub QueryBuilder<Postgres>);

impl Inserts {
    /// Ends the insert before it and starts one more, unless it has no rows: opening a table's indexes is not free.
    fn table<R>(&mut self, table: &str, rows: &[R]) -> Option<&mut Self> {
        rows.first()?;
        self.0.push(format_args!("), new_{table} AS (INSERT INTO {table} SELECT "));
        Some(self)
    }

    pub fn first<'t>(&mut self, values: impl Encode<'t, Postgres> + Type<Postgres>) -> &mut Self {
        self.0.push("unnest(").push_bind(values).push(")");
        self
    }

    pub fn and<'t>(&mut self, values: impl Encode<'t, Postgres> + Type<Postgres>) -> &mut Self {
        self.0.push(", ");
        self.first(values)
    }

    /// Postgres has no ragged arrays, so each row's list goes as text.
    fn and_lists(&mut self, lists: Vec<&[i32]>) -> &mut Self {
        self.and(column(&lists, |list| format!("{{{}}}", list.iter().format(",")))).0.push("::int4[]");
        self
    }

    fn pages(&mut self, shelf: Shelf, pages: &[(Id, &Page)]) {
        let Some(sql) = self.table(shelf.table(), pages) else { return };
        sql.first(column(pages, |(_, page)| page.first as i64))
            .and(column(pages, |(_, page)| page.last as i64))
            .and(column(pages, |(act, _)| *act))
            .and(column(pages, |(_, page)| {
                page.days.map(|(low, high)| PgRange::from(i64::from(low.0)..=high.0.into()))
            }))
            .and(column(pages, |(_, page)| page.instants.map(|(low, high)| PgRange::from(low.0..=high.0))))
            .and_lists(column(pages, |(_, page)| page.tags.as_slice()))
            .and(column(pages, |(_, page)| page.lines.as_str()));
    }
}

fn binary_copy(facts: &[(Id, &LineFacts)]) -> Vec<u8> {
    let mut rows = Vec::with_capacity(32 + facts.iter().map(|(_, facts)| 38 + facts.bytes.len()).sum::<usize>());
    rows.extend_from_slice(b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0");
    for (act, facts) in facts {
        let (key, act, sku_key) = (facts.key.to_be_bytes(), act.0.to_be_bytes(), facts.sku_key.map(i32::to_be_bytes));
        rows.extend_from_slice(&4i16.to_be_bytes());
        for field in [Some(&key[..]), Some(&act[..]), sku_key.as_ref().map(|key| &key[..]), Some(&facts.bytes[..])] {
            rows.extend_from_slice(&field.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes());
            rows.extend_from_slice(field.unwrap_or_default());
        }
    }
    rows.extend_from_slice(&(-1i16).to_be_bytes());
    rows
}
