//! Counts the breaks of lines that an older release stored, once, when the log is upgraded.

use itertools::Itertools;

use crate::{
    inventory::Line,
    log::{Change, Tag, Tallies},
    model::{LineId, Scope},
    service::{Result, scan::Scan},
    store::{self, pages::PageTable},
    writer::Transaction,
};

const AT_ONCE: usize = 2000;
/// Rules version 1 had no `confirms`, so only a line with one of these can have a break.
const EVENT_TYPES: [&str; 2] = ["dispatch", "invoice"];

/// Later acts take a line's breaks away before they add its new ones, so these must be counted first.
pub async fn count_breaks_of_older_lines(tx: &mut Transaction) -> Result<()> {
    let (rulebook, head) = (tx.rulebook.clone(), *tx.head());
    for event_type in EVENT_TYPES {
        let mut scan = Scan::new(PageTable::Changes, &Scope::ALL, 1, head.changes);
        scan.tag(Some(Tag::EventType(event_type)));
        scan.field("event_type", Some(event_type));
        while !scan.is_done() {
            let changes = scan.take(&mut tx.conn, AT_ONCE, |it: &Change| it.movement.event_type == event_type).await?;
            let ids = changes.iter().map(|(_, it)| LineId::new(&it.movement.sku_id, &it.movement.asn_id));
            let lines = store::lines::load(&mut tx.conn, ids.unique().collect_vec(), head.seq).await?;
            let is_here = |first: u64| changes.binary_search_by_key(&first, |(_, it)| it.change).is_ok();
            let mut tallies = Tallies::default();
            for line in lines.iter().filter(|line| first_change(line).is_some_and(is_here)) {
                tallies.count_breaks(line, rulebook.history.settings(line.policy_version), 1);
            }
            store::tallies::add(&mut tx.conn, &tallies).await?;
        }
    }
    Ok(())
}

/// A line is counted at this one of its changes.
fn first_change(line: &Line) -> Option<u64> {
    let booked = line.reports.iter().filter(|report| EVENT_TYPES.contains(&report.claim.event_type.as_str()));
    booked.filter_map(|report| Some(report.standing.booking?.change)).min()
}
