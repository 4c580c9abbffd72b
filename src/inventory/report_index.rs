//! Finds the reports that rule 1 must compare a newcomer with, without a scan of a long line for each.

use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet, fast::FixedState};
use itertools::Either;
use smallvec::SmallVec;

use super::{Action, Claim, Line, Moment, Report, Slot, Verdict};

/// For fewer newcomers, scanning is cheaper than indexing.
const WORTH_IT_FROM: usize = 8;

/// Which of the reports with a newcomer's event id a look-up is for.
#[derive(Clone, Copy)]
pub enum Concern {
    /// Those that hold the id against it.
    Holders,
    /// Those that a correction or a cancel takes the place of.
    Replaceable,
}

impl Concern {
    /// Once false for a report, it stays so until a ruling or a repair.
    pub(super) fn applies_to(self, report: &Report) -> bool {
        match self {
            Self::Holders => !report.set_aside || matches!(report.verdict(), Verdict::Cancels | Verdict::ClosedPeriod),
            Self::Replaceable => !report.set_aside || report.reason().is_some(),
        }
    }

    /// Of the reports with its event id: all of them, or those with one serial, since a document may list thousands.
    fn mark(self, claim: &Claim, serial: Option<&str>) -> Option<u64> {
        (!claim.event_id.is_empty()).then(|| FixedState::default().hash_one((origin(claim), self as u8, serial)))
    }
}

/// The default has no index, and gives every report.
#[derive(Default)]
pub struct ReportIndex(Option<HashMap<u64, SmallVec<[Slot; 4]>>>);

impl ReportIndex {
    /// Knows the reports that are present, as far as they matter to these newcomers.
    pub fn of<'c>(line: &Line, newcomers: impl ExactSizeIterator<Item = &'c Claim> + Clone) -> Self {
        if newcomers.len() < WORTH_IT_FROM {
            return Self::default();
        }
        let sought = newcomers.clone().flat_map(|claim| marks(claim).chain(id_marks(claim, Some(""))));
        let mut index = Self(Some(sought.map(|mark| (mark, SmallVec::new())).collect()));
        // Every mark holds one of these two, which are far cheaper to compare.
        let (texts, ids): (HashSet<_>, HashSet<_>) = newcomers.map(|it| (it.fingerprint, it.event_id.as_str())).unzip();
        let may_matter = |claim: &Claim| texts.contains(&claim.fingerprint) || ids.contains(claim.event_id.as_str());
        for (slot, report) in line.slots().filter(|(_, it)| it.verdict() != Verdict::Absent && may_matter(&it.claim)) {
            index.add(slot, &report.claim);
        }
        index
    }

    pub fn add(&mut self, slot: Slot, claim: &Claim) {
        let Some(index) = &mut self.0 else { return };
        marks(claim).for_each(|mark| index.get_mut(&mark).into_iter().for_each(|slots| slots.push(slot)));
    }

    /// Those that the claim may repeat, and those of the `concern`, in order of slot. It may give more, and never fewer.
    pub fn find(
        &mut self,
        line: &Line,
        claim: &Claim,
        concern: Option<Concern>,
    ) -> impl DoubleEndedIterator<Item = Slot> + use<> {
        let Some(index) = &mut self.0 else { return Either::Left(0..line.reports.len() as Slot) };
        let mut found: SmallVec<[Slot; 4]> =
            sayings(claim).filter_map(|mark| index.get(&mark)).flatten().copied().collect();
        let mut with_serial = |serial| {
            let slots = concern.and_then(|it| Some((it, index.get_mut(&it.mark(claim, serial)?)?)));
            slots.map_or_else(SmallVec::new, |(concern, slots)| {
                slots.retain(|slot| concern.applies_to(line.at(*slot)));
                slots.clone()
            })
        };
        let serial = claim.extras().serial.as_str();
        let same = if serial.is_empty() { SmallVec::new() } else { with_serial(Some(serial)) };
        let is_of_pallet = |slot: &Slot| {
            let old = &line.at(*slot).claim;
            !std::ptr::eq(old, claim) && old.pallet() == claim.pallet()
        };
        let is_enough = !serial.is_empty() && (claim.action == Action::Report || same.iter().any(is_of_pallet));
        found.extend(same.into_iter().chain(with_serial(is_enough.then_some(""))));
        found.sort_unstable();
        found.dedup();
        Either::Right(found.into_iter())
    }
}

fn marks(claim: &Claim) -> impl Iterator<Item = u64> {
    sayings(claim).chain(id_marks(claim, None)).chain(id_marks(claim, Some(&claim.extras().serial)))
}

fn id_marks(claim: &Claim, serial: Option<&str>) -> impl Iterator<Item = u64> + use<> {
    [Concern::Holders, Concern::Replaceable].map(|it| it.mark(claim, serial)).into_iter().flatten()
}

/// Its text, and what it says in each pass. An unreadable stamp says nothing.
fn sayings(claim: &Claim) -> impl Iterator<Item = u64> {
    let numbers = [claim.quantity, claim.extras().amount].map(|number| number.map(|it| it.to_bytes()));
    let said = |at: Option<Moment>| {
        FixedState::default().hash_one((origin(claim), claim.pallet(), numbers, at.map(|at| at.instant)))
    };
    let first = (claim.moment.is_some() || claim.fault().is_none()).then(|| said(claim.moment));
    [Some(claim.fingerprint), first, claim.extras().second_pass.map(|pass| said(Some(pass)))].into_iter().flatten()
}

fn origin(claim: &Claim) -> u64 {
    FixedState::default().hash_one((&claim.node, &claim.event_type, &claim.event_id))
}
