//! Walks the lines of the audit or of the change feed in order, skipping pages that cannot match.

use std::{collections::VecDeque, ops::RangeInclusive, sync::LazyLock};

use memchr::memmem::Finder;
use serde::{Serialize, de::DeserializeOwned};

use super::Result;
use crate::{
    log::{Change, Entry, Tag},
    model::{Id, PAGE_LINES, Scope},
    store::{
        self, Conn, compute,
        pages::{PageFilter, PageTable, StoredPage},
    },
    time::Day,
};

/// About 5 MB of text.
const LINES_AT_ONCE: usize = 64 * PAGE_LINES;
const MOST_PAGES_AT_ONCE: usize = 512;

/// A line of a page.
pub trait Scanned: DeserializeOwned {
    fn is_within(&self, scope: &Scope) -> bool;
}

impl Scanned for Entry {
    fn is_within(&self, scope: &Scope) -> bool {
        scope.sees(&self.entity)
    }
}

impl Scanned for Change {
    /// A change that moves a booking between entities concerns both.
    fn is_within(&self, scope: &Scope) -> bool {
        [&self.movement].into_iter().chain(self.previous.as_deref()).any(|it| scope.sees(&it.receiving_entity))
    }
}

/// Gives no line that lies outside its scope.
pub struct Scan {
    table: PageTable,
    scope: Scope,
    pub filter: PageFilter,
    /// Text that a line must hold, which is far cheaper to test than to parse the line.
    needles: Vec<String>,
    /// The first line that has not been looked at, and the last that will be.
    next: u64,
    last: u64,
    /// Fetched and not yet used up. They are all that can match up to line `fetched_to`.
    pages: VecDeque<StoredPage>,
    fetched_to: u64,
    pages_at_once: usize,
}

impl Scan {
    pub fn new(table: PageTable, scope: &Scope, next: u64, last: u64) -> Self {
        let (filter, needles, pages) = Default::default();
        Self { table, scope: scope.clone(), filter, needles, next, last, pages, fetched_to: 0, pages_at_once: 2 }
    }

    pub fn tag(&mut self, tag: Option<Tag>) {
        self.filter.all_tags.extend(tag.map(Tag::code));
    }

    /// Keeps to lines in which some `field` has this value.
    pub fn field(&mut self, field: &str, value: Option<impl Serialize>) {
        self.needles.extend(value.map(|value| format!("\"{field}\":{}", serde_json::json!(value))));
    }

    pub fn fiscal_days(&mut self, days: Option<RangeInclusive<Day>>) {
        let only_day = days.as_ref().filter(|days| days.start() == days.end()).map(|days| *days.start());
        self.tag(only_day.map(Tag::Day));
        self.field("fiscal_day", only_day);
        self.filter.days = days.filter(|_| only_day.is_none());
    }

    /// The lines that have not been looked at.
    pub fn rest(&self) -> RangeInclusive<u64> {
        self.next..=self.last
    }

    pub fn is_done(&self) -> bool {
        self.rest().is_empty()
    }

    /// Goes on with these lines, in place of the rest.
    pub fn move_to(&mut self, lines: RangeInclusive<u64>) {
        (self.next, self.last) = lines.into_inner();
        self.pages.clear();
    }

    /// The next lines that `keep` likes, each with its act: at most `wanted`, and perhaps none before the end.
    pub async fn step<T: Scanned>(
        &mut self,
        conn: &mut Conn,
        wanted: usize,
        keep: impl Fn(&T) -> bool + Send,
    ) -> Result<Vec<(Id, T)>> {
        let mut found = Vec::new();
        if self.is_done() {
            return Ok(found);
        }
        if self.pages.is_empty() {
            self.fetch(conn, wanted).await?;
        }
        compute(self.lines_in_hand().min(wanted), || {
            while let Some(page) = self.pages.front() {
                let rest = self.rest();
                for (number, line) in page.numbered_lines().filter(|(number, _)| rest.contains(number)) {
                    if self.may_match(line) {
                        let item: T = serde_json::from_str(line)?;
                        if item.is_within(&self.scope) && keep(&item) {
                            found.push((page.act, item));
                        }
                    }
                    if found.len() == wanted {
                        self.next = number + 1;
                        return Ok(found);
                    }
                }
                self.pages.pop_front();
            }
            self.next = self.fetched_to + 1;
            Ok(found)
        })
    }

    fn may_match(&self, line: &str) -> bool {
        self.needles.iter().all(|needle| line.contains(needle))
            && self.filter.days.as_ref().is_none_or(|days| fiscal_day(line).is_some_and(|day| days.contains(&day)))
    }

    async fn fetch(&mut self, conn: &mut Conn, wanted: usize) -> Result<()> {
        let limit = self.pages_at_once.max(wanted.min(LINES_AT_ONCE).div_ceil(PAGE_LINES));
        self.pages = store::pages::find(conn, self.table, &self.scope, self.rest(), &self.filter, limit).await?.into();
        self.fetched_to = self.pages.get(limit - 1).map_or(self.last, |page| page.last);
        let fitting = LINES_AT_ONCE * self.pages.len() / self.lines_in_hand().max(1);
        self.pages_at_once = (limit * 2).min(fitting).clamp(2, MOST_PAGES_AT_ONCE);
        Ok(())
    }

    fn lines_in_hand(&self) -> usize {
        self.pages.iter().map(|page| (page.last - page.first + 1) as usize).sum()
    }

    /// The next `wanted` lines that `keep` likes, or all that are left.
    pub async fn take<T: Scanned>(
        &mut self,
        conn: &mut Conn,
        wanted: usize,
        keep: impl Fn(&T) -> bool + Send + Sync,
    ) -> Result<Vec<(Id, T)>> {
        let mut found = Vec::new();
        while found.len() < wanted && !self.is_done() {
            found.extend(self.step(conn, wanted - found.len(), &keep).await?);
        }
        Ok(found)
    }
}

/// The first in a line is the entry's or the movement's own. A value cannot hold the name, since quotes are escaped.
fn fiscal_day(line: &str) -> Option<Day> {
    static FIELD: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""fiscal_day":""#));
    let value = &line[FIELD.find(line.as_bytes())? + FIELD.needle().len()..];
    value.split('"').next()?.parse().ok()
}
