//! Finds the claims whose movement another account may have told under another id of their product.
//!
//! A document can give a product several ids. With no catalog entry, reports that lead with different ones are on
//! different lines, where both would be booked. Joining the lines would be a guess, since a further id may be a style's
//! or that of what was ordered, so the later claim is marked and waits. For it to find the earlier one, the line of
//! each further id keeps a list of the lines on which it was given.

use foldhash::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::Posting;
use crate::{
    inventory::{Action, Arrivals, Claim, Line, Verdict},
    log::Facts,
    model::{LineId, Name},
};

fn lines_of_further_ids<'c>(line: &'c LineId, claim: &'c Claim) -> impl Iterator<Item = LineId> {
    let may_be_doubled = !claim.is_in_catalog && line.stray == 0 && claim.action != Action::Cancel;
    let ids = claim.other_skus().take_while(move |_| may_be_doubled);
    ids.map(|sku| LineId::new(sku, &line.asn)).filter(move |other| other != line)
}

/// For the line of each further id in a batch, the SKUs of the lines on which it is given.
pub struct Listings(IndexMap<LineId, Vec<Name>, foldhash::fast::RandomState>);

impl Listings {
    pub fn of(arrivals: &Arrivals) -> Self {
        let mut listings = IndexMap::<_, Vec<Name>, _>::default();
        for (_, line, claim) in arrivals.claims() {
            lines_of_further_ids(line, claim).for_each(|id| listings.entry(id).or_default().push(line.sku.clone()));
        }
        Self(listings)
    }

    pub fn listed(&self) -> impl Iterator<Item = &LineId> {
        self.0.keys()
    }
}

impl Posting<'_> {
    pub(super) fn note_listings<'l>(&mut self, listings: Listings, lines: impl Iterator<Item = &'l mut Line>) {
        for line in lines.take_while(|_| !listings.0.is_empty()) {
            let Some(skus) = listings.0.get(&line.id) else { continue };
            let mut known: HashSet<&Name> = line.listed_on.iter().collect();
            let added = skus.iter().filter(|sku| known.insert(sku)).cloned().collect_vec();
            if !added.is_empty() {
                line.listed_on.extend_from_slice(&added);
                self.add_encoded_facts(line, Facts::encode_listings(line, added), None);
            }
        }
    }
}

/// The further lines on which the SKUs of these are listed.
pub fn lines_that_list(loaded: &[Line]) -> Vec<LineId> {
    let listing = loaded.iter().flat_map(|line| line.listed_on.iter().map(|sku| LineId::new(sku, &line.id.asn)));
    let mut listing: IndexSet<LineId> = listing.collect();
    if !listing.is_empty() {
        loaded.iter().for_each(|line| _ = listing.swap_remove(&line.id));
    }
    listing.into_iter().collect()
}

type Account<'l> = (&'l Name, &'l Name);

/// The lines on which standing reports of one event type give one id, as their first or as a further one.
struct Tellers<'l> {
    /// The first id of the first of those reports.
    sku: &'l Name,
    lines: HashSet<&'l LineId>,
    /// All that have reported that event type on those lines.
    accounts: HashSet<Account<'l>>,
}

struct Told<'l> {
    accounts: HashMap<(&'l LineId, &'l Name), HashSet<Account<'l>>>,
    /// By the id's line and the event type. What a confined sender told is kept under its entity, and delays no other.
    tellers: HashMap<(LineId, &'l Name, Option<&'l Name>), Tellers<'l>>,
}

impl<'l> Told<'l> {
    fn add(&mut self, line: &'l LineId, claim: &'l Claim, is_confined: bool) {
        for id in lines_of_further_ids(line, claim).chain([line.clone()]) {
            let new = || Tellers { sku: &claim.sku, lines: HashSet::default(), accounts: HashSet::default() };
            let key = (id, &claim.event_type, is_confined.then_some(&claim.entity));
            let tellers = self.tellers.entry(key).or_insert_with(new);
            if tellers.lines.insert(line) {
                tellers.accounts.extend(&self.accounts[&(line, &claim.event_type)]);
            }
        }
    }

    /// An account that reports on both lines says that they are two products.
    fn elsewhere(&self, line: &LineId, claim: &Claim) -> Option<&'l Name> {
        let ids = lines_of_further_ids(line, claim).chain([line.clone()]);
        let keys =
            ids.cartesian_product([None, Some(&claim.entity)]).map(|(id, entity)| (id, &claim.event_type, entity));
        let mut tellers = keys.filter_map(|key| self.tellers.get(&key));
        tellers.find(|it| !it.lines.contains(line) && !it.accounts.contains(&claim.account())).map(|it| it.sku)
    }
}

/// By each such claim's place in the batch, the SKU under which it may have been told. `loaded` has the batch's lines,
/// the listed ones and those that list any of them.
pub fn told_elsewhere(
    arrivals: &Arrivals,
    listings: &Listings,
    loaded: &[Line],
    confined_to: Option<&[Name]>,
) -> HashMap<u32, Name> {
    let mut found = HashMap::default();
    if listings.0.is_empty() && loaded.iter().all(|line| line.listed_on.is_empty()) {
        return found;
    }
    let stored = loaded.iter().flat_map(|line| line.reports.iter().map(|report| (&line.id, report)));
    let stored = stored.filter(|(_, it)| !it.set_aside && confined_to.is_none_or(|own| own.contains(&it.claim.entity)));
    let arriving = arrivals.claims().filter(|(.., claim)| claim.action != Action::Cancel);
    let arriving = arriving.sorted_unstable_by_key(|(index, ..)| *index).collect_vec();
    let mut told = Told { accounts: HashMap::default(), tellers: HashMap::default() };
    let claims = stored.clone().map(|(line, report)| (line, &report.claim));
    for (line, claim) in claims.chain(arriving.iter().map(|(_, line, claim)| (*line, *claim))) {
        told.accounts.entry((line, &claim.event_type)).or_default().insert(claim.account());
    }
    for (line, report) in stored.filter(|(_, report)| report.verdict() != Verdict::ListedId) {
        told.add(line, &report.claim, report.circumstances().confined_to.is_some());
    }
    for (index, line, claim) in arriving {
        match told.elsewhere(line, claim) {
            Some(sku) => _ = found.insert(index, sku.clone()),
            None => told.add(line, claim, confined_to.is_some()),
        }
    }
    found
}
