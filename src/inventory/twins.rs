//! Rule 1 for rows of one batch that have no event id and the same named fields, yet are not one row sent twice.

use foldhash::HashMap;
use itertools::Itertools;
use smallvec::SmallVec;

use super::Claim;
use crate::model::Name;

/// What tells a row from its twins. It is kept, since the twins may be redeliveries, which are not.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Twin {
    /// The columns that nothing reads and in which they differ.
    pub columns: Vec<Name>,
    /// How often the batch had reversed the row before it came again.
    pub turn: u32,
}

impl Twin {
    /// One for each of a batch's claims on one line, in their order. Empty if no two are alike.
    pub fn of_each<'c>(claims: impl Iterator<Item = &'c Claim> + Clone) -> Vec<Self> {
        let unnamed = claims.clone().filter(|claim| claim.event_id.is_empty());
        let mut texts: SmallVec<[u64; 8]> = unnamed.clone().map(|claim| claim.fingerprint).collect();
        texts.sort_unstable();
        if texts.windows(2).all(|pair| pair[0] != pair[1]) {
            return Vec::new();
        }
        let mut columns: HashMap<u64, (&Claim, Vec<Name>)> = HashMap::default();
        for claim in unnamed {
            let (first, known) = columns.entry(claim.fingerprint).or_insert((claim, Vec::new()));
            let differing = claim.unread_differences(first).filter(|name| !known.contains(name));
            let differing = differing.unique().cloned().collect_vec();
            known.extend(differing);
        }
        // Where each text, and each quantity of an account's pallet, last stood.
        let (mut turns, mut quantities) = (HashMap::<u64, (usize, u32)>::default(), HashMap::default());
        let twins = claims.enumerate().map(|(at, claim)| {
            let Some(quantity) = claim.quantity.filter(|_| claim.event_id.is_empty()) else { return Self::default() };
            let [own, opposite] = [quantity, quantity.negated()]
                .map(|it| (claim.account(), &claim.event_type, claim.pallet(), it.to_bytes()));
            let (last, turn) = turns.entry(claim.fingerprint).or_insert((at, 0));
            *turn += u32::from(own != opposite && quantities.get(&opposite).is_some_and(|reversal| *reversal > *last));
            *last = at;
            quantities.insert(own, at);
            Self { columns: columns[&claim.fingerprint].1.clone(), turn: *turn }
        });
        twins.collect()
    }

    pub(super) fn tells_apart(&self, one: &Claim, other: &Claim) -> bool {
        !self.columns.is_empty() && one.unread_differences(other).any(|name| self.columns.contains(name))
    }
}
