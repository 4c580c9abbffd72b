//! Withdraws the stored reports of a file or a document that its sender replaced or cancelled.

use itertools::Itertools;

use super::Posting;
use crate::{
    engine::{Result, State},
    inventory::Ruled,
    model::{LineId, Objection, RecordRef, Scope},
};

impl Posting<'_> {
    /// Reports that no longer count are passed over. It is refused whole if one is booked on a closed day.
    pub async fn withdraw(
        mut self,
        reports: &[(LineId, Vec<RecordRef>)],
        scope: &Scope,
        state: &mut impl State,
    ) -> Result<()> {
        let by_line = reports.iter().map(|(line, records)| (line.canonical(), records)).into_group_map();
        let ids = by_line.keys().sorted().collect();
        let mut lines = self.copy_lines(state, ids).await?;
        for line in &mut lines {
            let slots = by_line[&line.id].iter().copied().flatten().filter_map(|record| line.slot_of(record.id()));
            let counts = |slot: &u32| line.may_be_withdrawn(line.at(*slot));
            let rulings = slots.filter(counts).unique().map(|slot| (slot, Ruled::Withdrawn)).collect_vec();
            if rulings.is_empty() {
                continue;
            }
            let before = line.clone();
            line.enact_all(self.draft.act, rulings);
            line.decide(&self.rules(line));
            if self.closed_bookings(line) != self.closed_bookings(&before) {
                return Err(Objection::Closed.into());
            }
            self.record(&before, line, &[]);
        }
        self.replace_lines(state, lines, scope).await
    }
}
