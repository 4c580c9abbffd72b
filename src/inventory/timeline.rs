//! The leads of a key's groups by instant, to find the earliest that a report may join without looking at all.

use std::ops::Range;

use smallvec::SmallVec;

use super::grouping::Seen;
use crate::time::Instant;

pub struct Timeline<'l> {
    /// Each with its group's kind and index.
    leads: SmallVec<[(Instant, u32, u32); 8]>,
    reach: i64,
    /// A stretch of leads whose groups are closed to this node's further pallets. Thousands can share an instant.
    taken: (&'l str, Range<usize>),
}

impl<'l> Timeline<'l> {
    pub fn new(reach: i64) -> Self {
        Self { leads: SmallVec::new(), reach, taken: ("", 0..0) }
    }

    /// The earliest group of that kind within reach that `fits`. `has_node` is whether a group has the report's node.
    pub fn find(
        &mut self,
        (seen, kind): (&Seen<'l>, u32),
        has_node: impl Fn(usize) -> bool,
        fits: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let (claim, instant) = (seen.claim(), seen.moment.instant);
        let mut first = self.count_before(instant - self.reach);
        let end = self.count_before(instant + self.reach + 1);
        if !claim.event_id.is_empty() {
            let (node, taken) = &mut self.taken;
            if *node != claim.node || !(taken.start..=taken.end).contains(&first) {
                (*node, *taken) = (claim.node.as_str(), first..first);
            }
            while taken.end < end && has_node(self.leads[taken.end].2 as usize) {
                taken.end += 1;
            }
            first = taken.end.min(end);
        }
        let of_kind = self.leads[first..end].iter().filter(|lead| lead.1 == kind);
        of_kind.map(|lead| lead.2 as usize).find(|group| fits(*group))
    }

    /// A node's reports come in order of time, so that is usually all of them.
    fn count_before(&self, instant: Instant) -> usize {
        match self.leads.last() {
            Some((last, ..)) if *last >= instant => self.leads.partition_point(|(at, ..)| *at < instant),
            _ => self.leads.len(),
        }
    }

    pub fn add(&mut self, (lead, kind): (&Seen, u32), group: usize) {
        let place = self.count_before(lead.moment.instant + 1);
        self.leads.insert(place, (lead.moment.instant, kind, group as u32));
        let (node, taken) = &mut self.taken;
        if *node == lead.claim().node && (taken.start..=taken.end).contains(&place) {
            taken.end += 1;
        } else if place < taken.end {
            *taken = 0..0;
        }
    }
}
