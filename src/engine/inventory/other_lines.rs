//! Finds the claims of a batch that belong on another line than that of their own SKU.
//!
//! A catalog reaches stored reports only through a repair. Until then a node's further reports of the shipment go where
//! its earlier ones are, or a redelivery would be booked again and a cancel would miss. And with no catalog, two
//! documents that list a product's ids in different orders meet on the line of the one that came first.

use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use crate::{
    inventory::{Arrivals, Claim, Line, Verdict},
    model::{LineId, Name, same_id},
    policy::Policy,
};

/// Claims of one account that name one product alike, and the other lines that they may belong on.
struct Group {
    /// Their places in the batch.
    indexes: SmallVec<[u32; 2]>,
    first: Claim,
    line: LineId,
    others: SmallVec<[LineId; 1]>,
}

pub struct OtherLines(Vec<Group>);

impl OtherLines {
    pub fn of(arrivals: &Arrivals, Policy { catalog, .. }: &Policy) -> Self {
        let mut groups = Vec::<Group>::new();
        let may_have_one = |claim: &Claim| !catalog.is_empty() || !claim.extras().other_skus.is_empty();
        for (index, line, claim) in arrivals.claims().filter(|(_, line, claim)| line.stray == 0 && may_have_one(claim))
        {
            if let Some(group) =
                groups.last_mut().filter(|it| it.line == *line && it.first.names_its_product_like(claim))
            {
                group.indexes.push(index);
                continue;
            }
            let reported = claim.reported_sku().as_str();
            let ids = [reported].into_iter().chain(catalog.former_ids(&claim.node, reported)).chain(claim.other_skus());
            let others: SmallVec<_> =
                ids.filter(|sku| !same_id(sku, &claim.sku)).map(|sku| LineId::new(sku, &line.asn)).collect();
            if !others.is_empty() {
                groups.push(Group { indexes: smallvec![index], first: claim.clone(), line: line.clone(), others });
            }
        }
        Self(groups)
    }

    /// Those that have to be loaded. One may come twice.
    pub fn ids(&self) -> impl Iterator<Item = &LineId> {
        self.0.iter().flat_map(|group| &group.others)
    }

    /// The SKU that each claim which changes its line takes, by its place in the batch.
    pub fn moves<'l>(&self, arrivals: &Arrivals, loaded: impl Iterator<Item = &'l Line>) -> HashMap<u32, Name> {
        if self.0.is_empty() {
            return HashMap::default();
        }
        let known: HashMap<&LineId, &Line> =
            loaded.filter(|it| !it.reports.is_empty()).map(|it| (&it.id, it)).collect();
        let stored = |id: &LineId| {
            let reports = known.get(id).into_iter().flat_map(|line| &line.reports);
            reports.filter(|report| report.verdict() != Verdict::Moved).map(|report| &report.claim)
        };
        let (mut targets, mut unplaced) = (Vec::new(), HashMap::<_, Vec<&Group>>::default());
        for group @ Group { first, line, others, .. } in &self.0 {
            let is_earlier = |old: &Claim| old.node == first.node && old.reported_sku() == first.reported_sku();
            if let Some(earlier) = others.iter().flat_map(&stored).find(|old| is_earlier(old)) {
                targets.push((group, &earlier.sku));
            } else if !first.is_in_catalog && !stored(line).any(is_earlier) {
                match others.iter().flat_map(&stored).find(|old| old.lists_the_ids_of(first)) {
                    Some(partner) => targets.push((group, &partner.sku)),
                    None => unplaced.entry(line).or_default().push(group),
                }
            }
        }
        for group in unplaced.values().flatten() {
            let on_others = group.others.iter().filter_map(|id| unplaced.get(id)).flatten();
            let partners = on_others.filter(|other| other.first.lists_the_ids_of(&group.first));
            let first = partners.chain([group]).min_by_key(|it| arrivals.number_of(&it.line));
            targets.extend(first.filter(|first| first.line != group.line).map(|first| (*group, &first.first.sku)));
        }
        targets.into_iter().flat_map(|(group, sku)| group.indexes.iter().map(|index| (*index, sku.clone()))).collect()
    }
}
