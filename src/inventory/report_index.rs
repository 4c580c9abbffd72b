//! Finds the reports that rule 1 must compare a newcomer with, without a scan of a long line for each.

use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet, fast::FixedState};
use itertools::Either;
use smallvec::SmallVec;

use super::{Claim, Line, Moment, Report, Slot, Verdict};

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
    fn applies_to(self, report: &Report) -> bool {
        match self {
            Self::Holders => !report.set_aside || matches!(report.verdict(), Verdict::Cancels | Verdict::ClosedPeriod),
            Self::Replaceable => !report.set_aside || report.reason().is_some(),
        }
    }

    fn mark(self, claim: &Claim) -> Option<u64> {
        (!claim.event_id.is_empty()).then(|| origin(claim).wrapping_add(self as u64))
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
        let mut index = Self(Some(newcomers.clone().flat_map(marks).map(|mark| (mark, SmallVec::new())).collect()));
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
        if let Some(concern) = concern
            && let Some(slots) = concern.mark(claim).and_then(|mark| index.get_mut(&mark))
        {
            slots.retain(|slot| concern.applies_to(line.at(*slot)));
            found.extend_from_slice(slots);
        }
        found.sort_unstable();
        found.dedup();
        Either::Right(found.into_iter())
    }
}

fn marks(claim: &Claim) -> impl Iterator<Item = u64> {
    sayings(claim).chain([Concern::Holders, Concern::Replaceable].into_iter().filter_map(|it| it.mark(claim)))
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
