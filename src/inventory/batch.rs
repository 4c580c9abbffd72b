//! A batch's claims, sorted by line.

use indexmap::IndexMap;
use smallvec::SmallVec;

use super::Claim;
use crate::model::LineId;

/// Lines are in order of first appearance. Claims are large, so they stay where they were put until a line takes them.
#[derive(Default)]
pub struct Arrivals {
    /// Each with its place in the batch.
    claims: Vec<Option<(u32, Claim)>>,
    lines: IndexMap<LineId, SmallVec<[u32; 4]>, foldhash::fast::RandomState>,
}

impl Arrivals {
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn lines(&self) -> Vec<&LineId> {
        self.lines.keys().collect()
    }

    /// The claims of the `number`th line.
    pub fn claims_on(&self, number: usize) -> impl ExactSizeIterator<Item = &Claim> + Clone {
        self.lines[number].iter().map(|at| &self.claims[*at as usize].as_ref().expect("it is not yet taken").1)
    }

    /// The same, with their places in the batch.
    pub fn take(&mut self, number: usize) -> impl ExactSizeIterator<Item = (u32, Claim)> {
        self.lines[number].iter().map(|at| self.claims[*at as usize].take().expect("a line's claims are taken once"))
    }

    /// Copies of the same.
    pub fn copy(&self, number: usize) -> impl ExactSizeIterator<Item = (u32, Claim)> {
        self.lines[number].iter().map(|at| self.claims[*at as usize].clone().expect("it is not yet taken"))
    }

    /// Each claim with its place in the batch and its line, in no order.
    pub fn claims(&self) -> impl Iterator<Item = (u32, &LineId, &Claim)> {
        let places = self.lines.iter().flat_map(|(line, places)| places.iter().map(move |at| (line, *at)));
        places.filter_map(|(line, at)| self.claims[at as usize].as_ref().map(|(index, claim)| (*index, line, claim)))
    }

    pub fn has_line(&self, id: &LineId) -> bool {
        self.lines.contains_key(id)
    }

    /// The same claims, each as `change` leaves it and on the line that it then has.
    pub fn refiled(self, change: impl Fn(u32, Claim) -> Claim) -> Self {
        self.claims
            .into_iter()
            .flatten()
            .map(|(index, claim)| change(index, claim))
            .map(|claim| (claim.line(), claim))
            .collect()
    }

    fn push(&mut self, index: u32, line: LineId, claim: Claim) {
        self.lines.entry(line).or_default().push(self.claims.len() as u32);
        self.claims.push(Some((index, claim)));
    }
}

impl FromIterator<(LineId, Claim)> for Arrivals {
    fn from_iter<I: IntoIterator<Item = (LineId, Claim)>>(claims: I) -> Self {
        let claims = claims.into_iter();
        let count = claims.size_hint().0;
        let lines = IndexMap::with_capacity_and_hasher(count, Default::default());
        let mut arrivals = Self { claims: Vec::with_capacity(count), lines };
        claims.zip(0..).for_each(|((line, claim), index)| arrivals.push(index, line, claim));
        arrivals
    }
}
