//! Walks the lines of the audit or of the change feed in order, skipping pages that cannot match.

use serde::{Serialize, de::DeserializeOwned};

use super::{Result, compute};
use crate::{
    audit::{PAGE_LINES, Tag},
    id::Id,
    store::{
        self, Link,
        pages::{PageFilter, Shelf},
    },
};

/// About 5 MB of text.
const LINES_AT_ONCE: usize = 64 * PAGE_LINES;

pub struct Scan {
    shelf: Shelf,
    pub filter: PageFilter,
    /// Text that a line must hold, which is far cheaper to test than to parse the line.
    needles: Vec<String>,
    /// The first line that has not been looked at.
    pub next: u64,
    last: u64,
    pages_at_once: usize,
}

impl Scan {
    pub fn new(shelf: Shelf, first: u64, last: u64) -> Self {
        Self { shelf, filter: PageFilter::default(), needles: Vec::new(), next: first, last, pages_at_once: 2 }
    }

    pub fn tag(&mut self, tag: Option<Tag>) {
        self.filter.all_tags.extend(tag.map(Tag::code));
    }

    /// Keeps to lines in which some `field` has this value.
    pub fn field(&mut self, field: &str, value: Option<impl Serialize>) {
        self.needles.extend(value.map(|value| format!("\"{field}\":{}", serde_json::json!(value))));
    }

    pub fn is_done(&self) -> bool {
        self.next > self.last
    }

    /// The next lines that `keep` likes, each with its act: at most `wanted`, and perhaps none before the end.
    pub async fn step<T: DeserializeOwned>(
        &mut self,
        link: &mut Link,
        wanted: usize,
        keep: impl Fn(&T) -> bool + Send,
    ) -> Result<Vec<(Id, T)>> {
        let mut found = Vec::new();
        if self.is_done() {
            return Ok(found);
        }
        let limit = self.pages_at_once.max(wanted.min(LINES_AT_ONCE).div_ceil(PAGE_LINES));
        let pages = store::pages::find(link, self.shelf, self.next..=self.last, &self.filter, limit).await?;
        let lines_read: usize = pages.iter().map(|page| (page.last - page.first + 1) as usize).sum();
        self.pages_at_once = (limit * 4).min(LINES_AT_ONCE * limit / lines_read.max(1)).min(512);
        compute(lines_read.min(wanted), || {
            for page in &pages {
                for (number, line) in page.numbered_lines() {
                    if number < self.next
                        || number > self.last
                        || !self.needles.iter().all(|needle| line.contains(needle))
                    {
                        continue;
                    }
                    found.extend(Some(serde_json::from_str(line)?).filter(&keep).map(|item| (page.act, item)));
                    if found.len() == wanted {
                        self.next = number + 1;
                        return Ok(found);
                    }
                }
            }
            self.next = pages.last().filter(|_| pages.len() == limit).map_or(self.last, |page| page.last) + 1;
            Ok(found)
        })
    }

    /// The next `wanted` lines that `keep` likes, or all that are left.
    pub async fn take<T: DeserializeOwned>(
        &mut self,
        link: &mut Link,
        wanted: usize,
        keep: impl Fn(&T) -> bool + Send + Sync,
    ) -> Result<Vec<(Id, T)>> {
        let mut found = Vec::new();
        while found.len() < wanted && !self.is_done() {
            found.extend(self.step(link, wanted - found.len(), &keep).await?);
        }
        Ok(found)
    }
}

/// The values that an exact filter and a range leave, or `None` if none of them is set.
pub fn narrowed<T: Ord + Copy>(
    exact: Option<T>,
    (from, to): (Option<T>, Option<T>),
    (min, max): (T, T),
) -> Option<std::ops::RangeInclusive<T>> {
    exact.or(from).or(to)?;
    Some(exact.max(from).unwrap_or(min)..=exact.into_iter().chain(to).min().unwrap_or(max))
}

/// Whether an optional filter lets this value through.
pub fn passes<F: ?Sized + PartialEq<V>, V: ?Sized>(filter: Option<&F>, value: &V) -> bool {
    filter.is_none_or(|wanted| wanted == value)
}
