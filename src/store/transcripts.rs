//! Reads the log back whole, a stretch of acts at a time.

use super::{
    Link, Result, from_json, log,
    pages::{self, PageFilter, Shelf},
};
use crate::{
    audit::{Act, RawPage, Transcript},
    id::Id,
};

/// About 6 MB, unless one act alone is larger.
const LINES_AT_ONCE: u64 = 10_000;

/// Walks the acts up to entry `last`.
pub struct Transcripts {
    next: u64,
    last: u64,
    changes_read: u64,
}

impl Transcripts {
    pub fn until(last: u64) -> Self {
        Self { next: 1, last, changes_read: 0 }
    }

    /// Empty at the end. Whatever is damaged or missing is passed on as it is, for a verifier to name.
    pub async fn more(&mut self, link: &mut Link) -> Result<Vec<Transcript>> {
        let mut lines = 0;
        let mut acts = log::acts_from(link, self.next, self.last, 500).await?;
        acts.retain(|stored| {
            let fits = lines < LINES_AT_ONCE;
            let size = |act: Act| act.entries.max(act.batch().map_or(0, |batch| batch.records.into()));
            lines += if fits { from_json(&stored.header).map_or(1, size) } else { 0 };
            fits
        });
        let (Some(first), Some(last)) = (acts.first(), acts.last()) else { return Ok(Vec::new()) };
        let (everything, all) = (PageFilter::default(), i32::MAX as usize);
        let entries = pages::find(link, Shelf::Entries, self.next..=last.last_seq, &everything, all).await?;
        let changes = self.changes_read + 1..=last.last_change;
        let changes = pages::find(link, Shelf::Changes, changes, &everything, all).await?;
        let records = log::raw_pages_between(link, first.act, last.act).await?;
        (self.next, self.changes_read) = (last.last_seq.max(last.act.0) + 1, last.last_change);

        let numbers: Vec<Id> = acts.iter().map(|stored| stored.act).collect();
        let transcripts =
            acts.into_iter().map(|it| Transcript { header: it.header, hash: it.hash, ..Transcript::default() });
        let mut transcripts: Vec<_> = transcripts.collect();
        let place = |act: Id| numbers.binary_search(&act).ok();
        for (at, page) in entries.into_iter().filter_map(|page| Some((place(page.act)?, page))) {
            transcripts[at].entries.push_str(&page.lines);
        }
        for (at, page) in changes.into_iter().filter_map(|page| Some((place(page.act)?, page))) {
            transcripts[at].changes.push_str(&page.lines);
        }
        for (at, compressed) in records.into_iter().filter_map(|(act, _, page)| Some((place(act)?, page))) {
            transcripts[at].records.push(RawPage::unpack(&compressed).unwrap_or(RawPage(Vec::new())));
        }
        Ok(transcripts)
    }
}
