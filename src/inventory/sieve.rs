//! Spares a long line a scan for each report of a batch: most have nothing in common with any before them.

use std::hash::BuildHasher;

use foldhash::{HashSet, fast::FixedState};

use super::{Claim, Line, Verdict};

/// For fewer reports, scanning is cheaper than filling the sieve.
const WORTH_IT_FROM: usize = 8;

pub(super) struct Sieve(Option<HashSet<u64>>);

impl Sieve {
    /// Starts out knowing the reports that are present on the line.
    pub fn of(line: &Line, newcomers: usize) -> Self {
        Self((newcomers >= WORTH_IT_FROM).then(|| {
            let mut seen = HashSet::with_capacity_and_hasher(2 * (line.reports.len() + newcomers), Default::default());
            let present = line.reports.iter().filter(|report| report.verdict() != Verdict::Absent);
            seen.extend(present.flat_map(|report| marks(&report.claim)));
            seen
        }))
    }

    /// Adds the claim. False only if it neither repeats one before it nor shares an event id with one.
    pub fn may_have_kin(&mut self, claim: &Claim) -> bool {
        self.0.as_mut().is_none_or(|seen| marks(claim).map(|mark| seen.insert(mark)) != [true, true])
    }
}

/// Its text, and its event id or else what it says.
fn marks(claim: &Claim) -> [u64; 2] {
    let said =
        claim.event_id.is_empty().then(|| (claim.moment.map(|at| at.instant), claim.quantity.map(|it| it.to_bytes())));
    [claim.fingerprint, FixedState::default().hash_one((&claim.node, &claim.event_id, said))]
}
