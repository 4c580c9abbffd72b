//! Reads pages of audit entries and of changes.

use std::ops::RangeInclusive;

use sqlx::{QueryBuilder, postgres::types::PgRange};

use super::{Link, Result};
use crate::{
    audit::PAGE_LINES,
    id::Id,
    time::{Day, Instant},
};

#[derive(Clone, Copy)]
pub enum Shelf {
    Entries,
    Changes,
}

impl Shelf {
    pub(super) fn table(self) -> &'static str {
        match self {
            Self::Entries => "audit_pages",
            Self::Changes => "change_pages",
        }
    }
}

/// What a page must hold to be worth reading.
#[derive(Clone, Default)]
pub struct PageFilter {
    pub all_tags: Vec<i32>,
    pub any_tag: Option<Vec<i32>>,
    pub days: Option<RangeInclusive<Day>>,
    pub instants: Option<RangeInclusive<Instant>>,
}

#[derive(sqlx::FromRow)]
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

/// The first `limit` pages that hold any of the lines numbered `lines` and pass the filter.
pub async fn find(
    link: &mut Link,
    shelf: Shelf,
    lines: RangeInclusive<u64>,
    filter: &PageFilter,
    limit: usize,
) -> Result<Vec<StoredPage>> {
    let (from, to) = (*lines.start() as i64, *lines.end() as i64);
    let mut query = QueryBuilder::new("SELECT first, last, act, lines FROM ");
    query.push(shelf.table()).push(" WHERE first > ").push_bind(from - PAGE_LINES as i64);
    query.push(" AND first <= ").push_bind(to).push(" AND last >= ").push_bind(from);
    if !filter.all_tags.is_empty() {
        query.push(" AND tags @> ").push_bind(&filter.all_tags);
    }
    if let Some(tags) = &filter.any_tag {
        query.push(" AND tags && ").push_bind(tags);
    }
    let days = filter.days.as_ref().map(|days| i64::from(days.start().0)..=days.end().0.into());
    let instants = filter.instants.as_ref().map(|instants| instants.start().0..=instants.end().0);
    for (name, range) in [(" AND days && ", days), (" AND instants && ", instants)] {
        match range {
            Some(range) if range.is_empty() => return Ok(Vec::new()),
            Some(range) => _ = query.push(name).push_bind(PgRange::from(range)),
            None => {}
        }
    }
    query.push(" ORDER BY first LIMIT ").push_bind(limit as i64).build_query_as().fetch_all(link).await
}

pub async fn starting_at(link: &mut Link, shelf: Shelf, firsts: &[i64]) -> Result<Vec<StoredPage>> {
    let mut query = QueryBuilder::new("SELECT first, last, act, lines FROM ");
    query.push(shelf.table()).push(" WHERE first = ANY(").push_bind(firsts).push(") ORDER BY first");
    query.build_query_as().fetch_all(link).await
}

/// Those of `changes` that a change up to `until` has outdated, in order.
pub async fn superseded(link: &mut Link, changes: &[i64], until: u64) -> Result<Vec<i64>> {
    let query = "SELECT change FROM superseded WHERE change = ANY($1) AND by_change <= $2 ORDER BY change";
    sqlx::query_scalar(query).bind(changes).bind(until as i64).fetch_all(link).await
}

/// The end of the last page of entries, among those that start by `until`, that has this tag. 0 if none has.
pub async fn last_entry_tagged(link: &mut Link, tag: i32, until: u64) -> Result<u64> {
    let query = "SELECT last FROM audit_pages WHERE tags @> ARRAY[$1] AND first <= $2 ORDER BY first DESC LIMIT 1";
    let last: Option<i64> = sqlx::query_scalar(query).bind(tag).bind(until as i64).fetch_optional(link).await?;
    Ok(last.unwrap_or(0) as u64)
}
