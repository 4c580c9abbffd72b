//! Which reports of a key are one movement: rules 3 and 4.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use smallvec::SmallVec;

use super::{Claim, Moment, Report, Ruled, Slot, Verdict, timeline::Timeline};
use crate::time::DAY;

/// A report that has a place in time.
#[derive(Clone, Copy)]
pub struct Seen<'l> {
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

pub struct Movement<'l> {
    pub lead: Seen<'l>,
    pub reports: SmallVec<[&'l Report; 3]>,
    /// Why none of it is booked, and because of which report.
    pub hold: Option<(Verdict, Option<Slot>)>,
}

pub struct Member<'l> {
    pub seen: Seen<'l>,
    pub movement: usize,
    /// Its verdict if the movement is booked.
    pub verdict: Verdict,
}

#[derive(Default)]
pub struct Grouped<'l> {
    /// Key by key, in rank order.
    pub movements: SmallVec<[Movement<'l>; 4]>,
    pub members: SmallVec<[Member<'l>; 8]>,
}

/// Reports that agree with each other.
struct Side<'l> {
    lead: Seen<'l>,
    reports: SmallVec<[&'l Report; 3]>,
}

fn has_node(reports: &[&Report], claim: &Claim) -> bool {
    reports.iter().rev().any(|old| old.claim.node == claim.node)
}

impl Side<'_> {
    fn agrees_with(&self, new: &Claim) -> bool {
        // The last to join was compared with all the others, and so was its like.
        let is_alike = |old: &&Report| {
            let said = |it: &Claim| (it.quantity, it.names_entity);
            old.ruled().is_none()
                && said(&old.claim) == said(new)
                && (&old.claim.entity, &old.claim.extras().uom) == (&new.entity, &new.extras().uom)
        };
        // One that a person overruled must not keep later reports from agreeing with the winner.
        let is_overruled = |old: &Report| old.ruled() == Some(Ruled::Joins(self.lead.slot));
        self.reports[1..].last().is_some_and(is_alike)
            || self.reports.iter().all(|old| old.claim.agrees_with(new) || is_overruled(old))
    }
}

/// Equal for equal quantities.
fn kind_of(claim: &Claim) -> u32 {
    FixedState::default().hash_one(claim.quantity.map(|it| it.to_bytes())) as u32
}

/// `key` holds the reports of one key, in rank order.
pub fn group<'l>(key: &[Seen<'l>], tolerance: i64, grouped: &mut Grouped<'l>) {
    let reach = if key.iter().any(|seen| seen.moment.is_date()) { 2 * DAY } else { tolerance };
    let first_member = grouped.members.len();
    let mut nodes_with_ids: SmallVec<[&str; 4]> = SmallVec::new();
    for claim in key.iter().map(Seen::claim).filter(|claim| !claim.event_id.is_empty()) {
        if !nodes_with_ids.contains(&claim.node.as_str()) {
            nodes_with_ids.push(&claim.node);
        }
    }
    // Two reports of one node are two pallets, unless neither has an event id.
    let may_share = |reports: &[&Report], new: &Claim| {
        let is_no_pallet = |old: &Claim| old.event_id.is_empty() && new.event_id.is_empty();
        (new.event_id.is_empty() && !nodes_with_ids.contains(&new.node.as_str()))
            || reports.iter().all(|old| old.claim.node != new.node || is_no_pallet(&old.claim))
    };

    // Rule 3.
    let (mut sides, mut timeline) = (SmallVec::<[Side; 4]>::new(), Timeline::new(reach));
    for &seen in key {
        let (claim, sought) = (seen.claim(), (&seen, kind_of(seen.claim())));
        let fits = |side: &Side| {
            side.lead.moment.is_near(&seen.moment, tolerance)
                && may_share(&side.reports, claim)
                && side.agrees_with(claim)
        };
        let ruled_side = match seen.report.ruled() {
            Some(Ruled::Joins(winner)) => sides.iter().position(|side| side.lead.slot == winner),
            _ => None,
        };
        let mut found = || timeline.find(sought, |at| has_node(&sides[at].reports, claim), |at| fits(&sides[at]));
        let (side, verdict) = match ruled_side.or_else(|| found().filter(|_| !seen.is_pinned())) {
            Some(side) if ruled_side.is_some() => (side, Verdict::Joined),
            Some(side) if has_node(&sides[side].reports, claim) => (side, Verdict::Restamped),
            Some(side) => (side, Verdict::Joined),
            None => {
                timeline.add(sought, sides.len());
                sides.push(Side { lead: seen, reports: SmallVec::new() });
                (sides.len() - 1, Verdict::Won)
            }
        };
        sides[side].reports.push(seen.report);
        grouped.members.push(Member { seen, movement: side, verdict });
    }

    // Rule 4.
    let (movements, mut timeline) = (&mut grouped.movements, Timeline::new(reach));
    let placed = sides.into_iter().map(|side| {
        let fits = |movement: &Movement| {
            side.reports.iter().all(|new| may_share(&movement.reports, &new.claim))
                && movement.lead.moment.is_near(&side.lead.moment, tolerance)
        };
        let (claim, sought) = (side.lead.claim(), (&side.lead, 0));
        let found = timeline.find(sought, |at| has_node(&movements[at].reports, claim), |at| fits(&movements[at]));
        let Some(index) = found.filter(|_| !side.lead.is_pinned()) else {
            timeline.add(sought, movements.len());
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
