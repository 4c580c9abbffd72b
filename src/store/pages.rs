//! Reads pages of audit entries and of changes.

use std::ops::RangeInclusive;

use sqlx::{FromRow, QueryBuilder, postgres::types::PgRange};

use super::{Conn, Result, seek::Seek};
use crate::{
    log::{Page, Tag},
    model::{Id, PAGE_LINES, Scope},
    time::{Day, Instant},
};

#[derive(Clone, Copy)]
pub enum PageTable {
    Entries,
    Changes,
}

impl PageTable {
    pub(super) fn table(self) -> &'static str {
        match self {
            Self::Entries => "audit_pages",
            Self::Changes => "change_pages",
        }
    }

    fn select(self) -> String {
        format!("SELECT first, last, act, lines FROM {}", self.table())
    }
}

/// What a page must hold to be worth reading.
#[derive(Clone, Default)]
pub struct PageFilter {
    pub all_tags: Vec<i32>,
    pub days: Option<RangeInclusive<Day>>,
    pub instants: Option<RangeInclusive<Instant>>,
}

#[derive(FromRow)]
pub struct StoredPage {
    #[sqlx(try_from = "i64")]
    pub first: u64,
    #[sqlx(try_from = "i64")]
    pub last: u64,
    pub act: Id,
    pub lines: String,
}

impl StoredPage {
    pub fn numbered_lines(&self) -> impl Iterator<Item = (u64, &str)> {
        (self.first..).zip(self.lines.split_terminator('\n'))
    }
}

/// The first `limit` pages that hold any of the lines numbered `lines`, hold something in `scope` and pass the filter.
pub async fn find(
    conn: &mut Conn,
    table: PageTable,
    scope: &Scope,
    lines: RangeInclusive<u64>,
    filter: &PageFilter,
    limit: usize,
) -> Result<Vec<StoredPage>> {
    let days = filter.days.as_ref().map(|days| i64::from(days.start().0)..=days.end().0.into());
    let instants = filter.instants.as_ref().map(|instants| instants.start().0..=instants.end().0);
    let ranges = [("days", days), ("instants", instants)].into_iter().filter_map(|(name, range)| Some((name, range?)));
    if ranges.clone().any(|(_, range)| range.is_empty()) {
        return Ok(Vec::new());
    }
    let (select, keys) = (&table.select(), lines.start().saturating_sub(PAGE_LINES as u64 - 1)..=*lines.end());
    let entities: Option<Vec<i32>> = scope.names().map(|names| names.iter().map(|it| Tag::Entity(it).code()).collect());
    let seek = Seek { select, key: "first", keys, window: 64 * PAGE_LINES as u64, limit };
    let rows = seek.rows(conn, |query| {
        query.push(" AND last >= ").push_bind(*lines.start() as i64);
        if !filter.all_tags.is_empty() {
            query.push(" AND tags @> ").push_bind(&filter.all_tags);
        }
        if let Some(tags) = &entities {
            query.push(" AND tags && ").push_bind(tags);
        }
        if let Some(only) = filter.instants.as_ref().filter(|instants| instants.start() == instants.end()) {
            query.push(" AND position(").push_bind(Page::mark(*only.start())).push(" IN marks) > 0");
        }
        for (name, range) in ranges.clone() {
            query.push(format_args!(" AND {name} && ")).push_bind(PgRange::from(range));
        }
    });
    rows.await?.iter().map(StoredPage::from_row).collect()
}

pub async fn starting_at(conn: &mut Conn, table: PageTable, firsts: &[i64]) -> Result<Vec<StoredPage>> {
    let mut query = QueryBuilder::new(table.select());
    query.push(" WHERE first = ANY(").push_bind(firsts).push(") ORDER BY first");
    query.build_query_as().fetch_all(conn).await
}

/// Those of `changes` that a change up to `until` has outdated, in order.
pub async fn superseded(conn: &mut Conn, changes: &[i64], until: u64) -> Result<Vec<i64>> {
    if changes.is_empty() {
        return Ok(Vec::new());
    }
    let query = "SELECT change FROM superseded WHERE change = ANY($1) AND by_change <= $2 ORDER BY change";
    sqlx::query_scalar(query).bind(changes).bind(until as i64).fetch_all(conn).await
}

/// The stretches, each `width` changes long, in which a change after `since` has outdated one.
pub async fn outdated_since(conn: &mut Conn, since: u64, width: u64) -> Result<Vec<u64>> {
    let query = sqlx::query_scalar("SELECT DISTINCT change / $2 FROM superseded WHERE by_change > $1");
    let stretches: Vec<i64> = query.bind(since as i64).bind(width as i64).fetch_all(conn).await?;
    Ok(stretches.into_iter().map(|stretch| stretch as u64).collect())
}

/// The end of the last page of entries, among those that start by `until`, that has this tag. 0 if none has.
pub async fn last_entry_tagged(conn: &mut Conn, tag: i32, until: u64) -> Result<u64> {
    // Walks back from the end: through the index on tags, every such page would be sorted.
    let query = "SELECT last FROM audit_pages WHERE coalesce(tags @> ARRAY[$1], false) AND first <= $2
                 ORDER BY first DESC LIMIT 1";
    let last: Option<i64> = sqlx::query_scalar(query).bind(tag).bind(until as i64).fetch_optional(conn).await?;
    Ok(last.unwrap_or(0) as u64)
}
