//! Which reports of a key are one movement: rules 3 and 4.

use smallvec::SmallVec;

use super::{
    Claim, Moment, Report, Verdict,
    line::{Ruled, Slot},
};
use crate::time::{DAY, Instant};

/// A report that has a place in time.
#[derive(Clone, Copy)]
pub(super) struct Seen<'l> {
    pub slot: Slot,
    pub report: &'l Report,
    pub moment: Moment,
}

impl<'l> Seen<'l> {
    pub fn new(slot: Slot, report: &'l Report) -> Option<Self> {
        Some(Self { slot, report, moment: report.moment()? })
    }

    pub fn claim(&self) -> &'l Claim {
        &self.report.claim
    }

    /// A person ruled that it is booked.
    pub fn is_pinned(&self) -> bool {
        self.report.ruled() == Some(Ruled::Books)
    }
}

pub(super) struct Movement<'l> {
    pub lead: Seen<'l>,
    pub reports: SmallVec<[&'l Report; 3]>,
    /// Why none of it is booked, and because of which report.
    pub hold: Option<(Verdict, Option<Slot>)>,
}

pub(super) struct Member<'l> {
    pub seen: Seen<'l>,
    pub movement: usize,
    /// Its verdict if the movement is booked.
    pub verdict: Verdict,
}

#[derive(Default)]
pub(super) struct Grouped<'l> {
    /// Key by key, in rank order.
    pub movements: SmallVec<[Movement<'l>; 4]>,
    pub members: SmallVec<[Member<'l>; 8]>,
}

/// Reports that agree with each other.
struct Side<'l> {
    lead: Seen<'l>,
    reports: SmallVec<[&'l Report; 3]>,
}

/// Leads by instant, to find the earliest near one without looking at all.
struct Timeline {
    leads: SmallVec<[(Instant, usize); 8]>,
    reach: i64,
}

impl Timeline {
    fn around(&self, instant: Instant) -> impl Iterator<Item = usize> {
        let first = self.leads.partition_point(|(at, _)| *at < instant - self.reach);
        self.leads[first..].iter().take_while(move |(at, _)| *at <= instant + self.reach).map(|(_, index)| *index)
    }

    fn add(&mut self, instant: Instant, index: usize) {
        self.leads.insert(self.leads.partition_point(|(at, _)| *at <= instant), (instant, index));
    }
}

/// Two reports of one node are two pallets, unless neither has an event id.
fn may_share(reports: &[&Report], new: &Claim) -> bool {
    reports.iter().all(|old| old.claim.node != new.node || (old.claim.event_id.is_empty() && new.event_id.is_empty()))
}

/// `key` holds the reports of one key, in rank order.
pub(super) fn group<'l>(key: &[Seen<'l>], tolerance: i64, grouped: &mut Grouped<'l>) {
    let reach = if key.iter().any(|seen| seen.moment.is_date()) { 2 * DAY } else { tolerance };
    let mut timeline = Timeline { leads: SmallVec::new(), reach };
    let first_member = grouped.members.len();

    // Rule 3.
    let mut sides: SmallVec<[Side; 4]> = SmallVec::new();
    for &seen in key {
        let fits = |side: &Side| {
            // One that a person overruled must not keep later reports from agreeing with the winner.
            let is_overruled = |old: &Report| old.ruled() == Some(Ruled::Joins(side.lead.slot));
            may_share(&side.reports, seen.claim())
                && side.lead.moment.is_near(&seen.moment, tolerance)
                && side.reports.iter().all(|old| old.claim.agrees_with(seen.claim()) || is_overruled(old))
        };
        let ruled_side = match seen.report.ruled() {
            Some(Ruled::Joins(winner)) => sides.iter().position(|side| side.lead.slot == winner),
            _ => None,
        };
        let found = || timeline.around(seen.moment.instant).find(|side| fits(&sides[*side]));
        let (side, verdict) = match ruled_side.or_else(|| found().filter(|_| !seen.is_pinned())) {
            Some(side) if ruled_side.is_some() => (side, Verdict::Joined),
            Some(side) if sides[side].reports.iter().any(|old| old.claim.node == seen.claim().node) => {
                (side, Verdict::Restamped)
            }
            Some(side) => (side, Verdict::Joined),
            None => {
                timeline.add(seen.moment.instant, sides.len());
                sides.push(Side { lead: seen, reports: SmallVec::new() });
                (sides.len() - 1, Verdict::Won)
            }
        };
        sides[side].reports.push(seen.report);
        grouped.members.push(Member { seen, movement: side, verdict });
    }

    // Rule 4.
    timeline.leads.clear();
    let movements = &mut grouped.movements;
    let placed = sides.into_iter().map(|side| {
        let fits = |movement: &Movement| {
            side.reports.iter().all(|new| may_share(&movement.reports, &new.claim))
                && movement.lead.moment.is_near(&side.lead.moment, tolerance)
        };
        let found = timeline.around(side.lead.moment.instant).find(|index| fits(&movements[*index]));
        let Some(index) = found.filter(|_| !side.lead.is_pinned()) else {
            timeline.add(side.lead.moment.instant, movements.len());
            movements.push(Movement { lead: side.lead, reports: side.reports, hold: None });
            return (movements.len() - 1, false);
        };
        let movement = &mut movements[index];
        if side.lead.claim().trust == movement.lead.claim().trust && !movement.lead.is_pinned() {
            movement.hold.get_or_insert((Verdict::Tied, Some(side.lead.slot)));
        }
        movement.reports.extend(side.reports);
        (index, true)
    });
    let placed: SmallVec<[(usize, bool); 4]> = placed.collect();
    for member in &mut grouped.members[first_member..] {
        let (movement, disagrees) = placed[member.movement];
        member.movement = movement;
        if disagrees {
            member.verdict = Verdict::Disagrees;
        }
    }
}
