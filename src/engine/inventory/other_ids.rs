//! Finds the claims that list, among their product's further ids, one that another account has reported already.
//!
//! With no catalog entry the two are on different lines, where both would be booked. Joining the lines would be a
//! guess, since a further id may be a style's or that of what was ordered, so the later claim is marked and waits.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use crate::{
    inventory::{Action, Arrivals, Claim, Line, Verdict},
    model::{LineId, Name, Scope},
};

fn other_lines<'c>(line: &'c LineId, claim: &'c Claim) -> impl Iterator<Item = (LineId, &'c str)> {
    let may_be_doubled = !claim.is_in_catalog && line.stray == 0 && claim.action != Action::Cancel;
    let ids = claim.other_skus().take_while(move |_| may_be_doubled);
    ids.map(|sku| (LineId::new(sku, &line.asn), sku)).filter(move |(other, _)| other != line)
}

/// The lines that `listed_elsewhere` has to see.
pub fn lines_of_other_ids(arrivals: &Arrivals) -> Vec<LineId> {
    arrivals.claims().flat_map(|(_, line, claim)| other_lines(line, claim)).map(|(id, _)| id).unique().collect()
}

/// Each such id, by its claim's place in the batch.
pub fn listed_elsewhere<'l>(
    arrivals: &'l Arrivals,
    others: &[LineId],
    loaded: impl Iterator<Item = &'l Line>,
    scope: &Scope,
) -> HashMap<u32, Name> {
    if others.is_empty() {
        return HashMap::default();
    }
    let others: HashSet<&LineId> = others.iter().collect();
    // By line and event type: the accounts that stand there, and those that have reported there at all.
    let (mut standing, mut present) = (HashSet::default(), HashSet::default());
    for line in loaded.filter(|line| others.contains(&line.id)) {
        for report in line.reports.iter().filter(|it| scope.sees(&it.claim.entity) && !it.set_aside) {
            present.insert((&line.id, &report.claim.event_type, report.claim.account()));
            standing.extend((report.verdict() != Verdict::ListedId).then_some((&line.id, &report.claim.event_type)));
        }
    }
    present.extend(arrivals.claims().map(|(_, line, claim)| (line, &claim.event_type, claim.account())));
    let mut listed = HashMap::default();
    for (index, line, claim) in arrivals.claims().sorted_unstable_by_key(|(index, ..)| *index) {
        // An account that reports both ids says that they are two products.
        let is_told = |other: &LineId| {
            standing.contains(&(other, &claim.event_type))
                && !present.contains(&(other, &claim.event_type, claim.account()))
        };
        match other_lines(line, claim).find(|(other, _)| is_told(other)) {
            Some((_, sku)) => _ = listed.insert(index, sku.into()),
            None => standing.extend((claim.action != Action::Cancel).then_some((line, &claim.event_type))),
        }
    }
    listed
}
