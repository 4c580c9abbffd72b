//! Where reports stand now. An audit entry, and a dead letter that is closed, tell only where they stood then.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use crate::{
    inventory::{Report, Verdict},
    log::{Entry, EntryKind, Tag},
    model::{LineId, RecordRef, Scope},
    service::{Result, View, scan::Scan},
    store::{self, pages::PageTable},
};

impl View {
    /// Each is given with a line that it once was on. An exact redelivery has no place on a line, and is left out.
    pub async fn present_reports(&mut self, wanted: Vec<(LineId, RecordRef)>) -> Result<HashMap<RecordRef, Report>> {
        let mut found = self.reports_on(&wanted).await?;
        let moved = found.values().filter(|report| report.verdict() == Verdict::Moved);
        let moved: HashSet<RecordRef> = moved.map(|report| report.record).collect();
        let Some(first) = moved.iter().map(|record| record.id().0).min() else { return Ok(found) };

        let mut scan = Scan::new(PageTable::Entries, &Scope::ALL, first, self.head.seq);
        scan.tag(Some(Tag::Kind(EntryKind::Refiled)));
        scan.field("kind", Some(EntryKind::Refiled));
        let is_wanted = |entry: &Entry| entry.record.is_some_and(|record| moved.contains(&record));
        let refiled = scan.take(&mut self.conn, usize::MAX, is_wanted).await?;
        let latest: HashMap<_, _> = refiled.iter().filter_map(|(_, it)| Some((it.record?, it.line_id()))).collect();
        let places = latest.into_iter().map(|(record, line)| (line, record)).collect_vec();
        found.extend(self.reports_on(&places).await?);
        Ok(found)
    }

    async fn reports_on(&mut self, places: &[(LineId, RecordRef)]) -> Result<HashMap<RecordRef, Report>> {
        let ids = places.iter().map(|(line, _)| line.clone()).unique().collect_vec();
        let lines = store::lines::load(&mut self.conn, ids.clone(), self.head.seq).await?;
        let lines: HashMap<_, _> = ids.into_iter().zip(lines).collect();
        let reports = places.iter().filter_map(|(id, record)| {
            let line = &lines[id];
            Some((*record, line.at(line.slot_of(record.id())?).clone()))
        });
        Ok(reports.collect())
    }
}
