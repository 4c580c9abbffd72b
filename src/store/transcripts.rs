//! Reads the log back whole and in order, in bounded memory however large an act is.

use std::collections::VecDeque;

use super::{
    Conn, Result,
    log::{self, ActPages, StoredAct},
    pages::{self, PageFilter, PageTable, StoredPage},
};
use crate::{
    log::{Part, RawPage},
    model::{Id, Scope},
};

const ACTS_AT_ONCE: i64 = 500;
const BYTES_AT_ONCE: usize = 1 << 20;
/// An export that its client has stopped reading holds this much beside the piece that waits, so it is kept small.
const LINES_AHEAD: u64 = 512;
const PAGE_BYTES_AHEAD: usize = 128 << 10;

/// Walks the acts up to entry `last`. Whatever is damaged or missing is passed on as it is, for a verifier to name.
pub struct Transcripts {
    next: u64,
    last: u64,
    /// The first is the one being read. Its header is empty once that is passed on.
    acts: VecDeque<StoredAct>,
    records: Pages,
    entries: Lines,
    changes: Lines,
    carried: Pages,
}

impl Transcripts {
    pub fn until(last: u64) -> Self {
        let (entries, changes) = (Lines::of(PageTable::Entries), Lines::of(PageTable::Changes));
        let (records, carried) = (Pages::of(ActPages::Raw), Pages::of(ActPages::Carried));
        Self { next: 1, last, acts: VecDeque::new(), records, entries, changes, carried }
    }

    /// Empty at the end.
    pub async fn more(&mut self, conn: &mut Conn) -> Result<Vec<Part>> {
        let (mut parts, mut bytes) = (Vec::new(), 0);
        while bytes < BYTES_AT_ONCE
            && let Some(part) = self.next_part(conn).await?
        {
            bytes += part.size();
            parts.push(part);
        }
        Ok(parts)
    }

    async fn next_part(&mut self, conn: &mut Conn) -> Result<Option<Part>> {
        if self.acts.is_empty() {
            self.acts = log::acts_from(conn, self.next, self.last, ACTS_AT_ONCE).await?.into();
        }
        let Some(&StoredAct { act: last_act, last_seq, last_change, .. }) = self.acts.back() else { return Ok(None) };
        self.next = last_seq.max(last_act.0) + 1;
        let StoredAct { act, header, .. } = &mut self.acts[0];
        Ok(if !header.is_empty() {
            Some(Part::Header(std::mem::take(header)))
        } else if let Some(page) = self.records.next_of(conn, *act, last_act).await? {
            Some(Part::Records(RawPage::unpack(&page).unwrap_or(RawPage(Vec::new()))))
        } else if let Some(lines) = self.entries.next_of(conn, *act, last_seq).await? {
            Some(Part::Entries(lines))
        } else if let Some(lines) = self.changes.next_of(conn, *act, last_change).await? {
            Some(Part::Changes(lines))
        } else if let Some(page) = self.carried.next_of(conn, *act, last_act).await? {
            Some(Part::Carried(String::from_utf8_lossy(&page).into()))
        } else {
            self.acts.pop_front().map(|stored| Part::Hash(stored.hash))
        })
    }
}

/// Raw or carried pages, read ahead.
struct Pages {
    table: ActPages,
    /// The act and number of the first page that has not been read.
    next: (Id, i32),
    /// And of the last one that was passed on.
    last: (Id, i32),
    pages: VecDeque<(Id, i32, Vec<u8>)>,
}

impl Pages {
    fn of(table: ActPages) -> Self {
        Self { table, next: (Id(0), 0), last: (Id(0), 0), pages: VecDeque::new() }
    }

    async fn next_of(&mut self, conn: &mut Conn, act: Id, until: Id) -> Result<Option<Vec<u8>>> {
        loop {
            if self.pages.is_empty() && self.next.0 <= until {
                self.pages = log::pages_from(conn, self.table, self.next, until, PAGE_BYTES_AHEAD).await?.into();
                self.next =
                    self.pages.back().map_or((Id(until.0 + 1), 0), |(batch, page, _)| (*batch, page.saturating_add(1)));
            }
            match self.pages.pop_front_if(|(batch, ..)| *batch <= act) {
                Some((batch, ..)) if batch < act => {}
                // A page under another number would be found by nobody else.
                Some((_, number, bytes)) => {
                    let expected = if self.last.0 == act { self.last.1 + 1 } else { 0 };
                    self.last = (act, expected);
                    return Ok(Some(if number == expected { bytes } else { Vec::new() }));
                }
                None => return Ok(None),
            }
        }
    }
}

/// Pages of entries or of changes, read ahead.
struct Lines {
    table: PageTable,
    next: u64,
    pages: VecDeque<StoredPage>,
}

impl Lines {
    fn of(table: PageTable) -> Self {
        Self { table, next: 1, pages: VecDeque::new() }
    }

    async fn next_of(&mut self, conn: &mut Conn, act: Id, until: u64) -> Result<Option<String>> {
        loop {
            if self.pages.is_empty() && self.next <= until {
                let (lines, all) = (self.next..=until.min(self.next + LINES_AHEAD - 1), i32::MAX as usize);
                self.pages =
                    pages::find(conn, self.table, &Scope::ALL, lines, &PageFilter::default(), all).await?.into();
                self.next = self.pages.back().map_or(until, |page| page.last) + 1;
            }
            match self.pages.pop_front_if(|page| page.act <= act) {
                Some(page) if page.act < act => {}
                page => return Ok(page.map(|page| page.lines)),
            }
        }
    }
}
