//! Finds the lines that have breaks, oldest first, through the counts that say where their bookings are.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    inventory::{Break, Line},
    log::{BreakPlace, Change, ChangeKind, Metric, TallyKey},
    model::{LineId, Scope},
    service::{Result, View, scan::Scan},
    store::{self, compute, pages::PageTable},
    time::Day,
};

const COUNTS_AT_ONCE: usize = 200;
/// Bounds the lines that are in memory together.
const STRETCHES_AT_ONCE: usize = 100;

/// Where a break stands in a listing: its day or its line's key, its booking's change, and its digest.
pub type Place = (i64, u64, u64);

pub struct Sought<'s> {
    pub scope: &'s Scope,
    /// Each with the last day that is wanted of it.
    pub metrics: Vec<(Metric, Day)>,
    pub first_day: Day,
    pub after: Option<Place>,
    pub wanted: usize,
}

/// The counts of one day and stretch.
type Counts = ((Day, u64), Vec<(TallyKey, i64)>);

impl View {
    /// At least `wanted` of what `show` makes of breaks, if there are that many. `may_hold` spares reading lines.
    pub async fn find_breaks<T: Send>(
        &mut self,
        sought: Sought<'_>,
        may_hold: impl Fn(&TallyKey) -> bool + Send + Sync,
        show: impl Fn(&Line, &Break) -> Option<T> + Send + Sync,
    ) -> Result<Vec<(Place, T)>> {
        let Sought { scope, metrics, first_day, after, wanted } = sought;
        self.fold().await?;
        // The lines must be no older than the counts that lead to them.
        self.head = store::log::head(&mut self.conn).await?;
        let resumed = after.map(|(day, change, _)| (Day(day as i32), BreakPlace::stretch_of(change)));
        let (mut next_day, mut found) = (resumed.map_or(first_day, |(day, _)| day.max(first_day)), Vec::new());
        loop {
            let rows = store::tallies::first_days(&mut self.conn, &metrics, next_day, scope, COUNTS_AT_ONCE).await?;
            let Some((last, _)) = rows.last() else { return Ok(found) };
            next_day = last.day + 1;
            let mut by_stretch = BTreeMap::<_, Vec<_>>::new();
            for (key, sum) in rows.into_iter().filter(|(key, _)| may_hold(key)) {
                let stretch = key.counter.breaks().map_or(0, |(_, place)| place.stretch);
                by_stretch.entry((key.day, stretch)).or_default().push((key, sum.count));
            }
            let mut rest = by_stretch.into_iter().filter(|(place, _)| Some(*place) >= resumed).peekable();
            while rest.peek().is_some() {
                let mut missing = (wanted - found.len()) as i64;
                let enough = rest.by_ref().take(STRETCHES_AT_ONCE).take_while_inclusive(|(_, counts)| {
                    missing -= counts.iter().map(|(_, count)| count).sum::<i64>();
                    missing > 0
                });
                let more = self.breaks_counted_in(&enough.collect_vec(), scope, &show).await?;
                found.extend(more.into_iter().filter(|(place, _)| Some(*place) > after));
                if found.len() >= wanted {
                    return Ok(found);
                }
            }
        }
    }

    async fn breaks_counted_in<T>(
        &mut self,
        counts: &[Counts],
        scope: &Scope,
        show: &(impl Fn(&Line, &Break) -> Option<T> + Sync),
    ) -> Result<Vec<(Place, T)>> {
        let counts_at = |day, change| {
            let at = counts.binary_search_by_key(&(day, BreakPlace::stretch_of(change)), |(place, _)| *place);
            at.map_or(&[][..], |at| &counts[at].1)
        };
        let is_counted = |Change { change, kind, movement, .. }: &Change| {
            let fits = |(key, _): &(TallyKey, i64)| {
                key.entity == movement.receiving_entity
                    && key.counter.breaks().is_some_and(|(_, place)| place.event_type == movement.event_type)
            };
            *kind != ChangeKind::Withdrawn && counts_at(movement.fiscal_day, *change).iter().any(fits)
        };
        let stretches = counts.iter().map(|((_, stretch), _)| *stretch).sorted_unstable().dedup();
        let runs = stretches.map(BreakPlace::changes_of).coalesce(|one, next| {
            if one.end() + 1 == *next.start() { Ok(*one.start()..=*next.end()) } else { Err((one, next)) }
        });
        let mut ids = Vec::new();
        for run in runs.collect_vec() {
            let mut scan = Scan::new(PageTable::Changes, scope, *run.start(), self.head.changes.min(*run.end()));
            let changes = scan.take(&mut self.conn, run.count(), is_counted).await?;
            ids.extend(changes.iter().map(|(_, it)| LineId::new(&it.movement.sku_id, &it.movement.asn_id)));
        }
        let lines = store::lines::load(&mut self.conn, ids.into_iter().unique().collect_vec(), self.head.seq).await?;
        let mut found = Vec::new();
        compute(lines.len(), || {
            for line in &lines {
                line.each_break(self.rulebook.history.settings(line.policy_version), |it| {
                    if !counts_at(it.day(), it.change()).is_empty() && scope.sees(it.booking.entity()) {
                        found.extend(
                            show(line, &it).map(|shown| ((it.day().0.into(), it.change(), it.digest()), shown)),
                        );
                    }
                });
            }
        });
        found.sort_by_key(|(place, _)| *place);
        Ok(found)
    }
}
