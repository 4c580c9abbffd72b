//! Two nodes that have different ids for the same products. Their reports never meet on a line, so each delivery is
//! booked twice and no dead letter says so. What gives it away is that the two ids keep coming on the same ASNs with
//! the same totals, each from a node that never uses the other.

use std::collections::{BTreeMap, BTreeSet};

use bigdecimal::Zero;
use itertools::Itertools;

use super::{
    LEAST_EVIDENCE, Proposal, ProposalKind, ProposedProduct,
    evidence::{Booked, Shipment},
};
use crate::{
    model::{Name, Reason, canonical_id},
    policy::Policy,
    service::triage::causes::{Cause, diagnosis::counted},
};

/// A node and its id for a product.
type Usage<'s> = (&'s Name, &'s Name);

fn usage(booked: &Booked) -> Usage<'_> {
    (&booked.winner, &booked.sku)
}

/// Bookings of one shipment and event type, by two nodes, neither of which the other node has a report of.
fn unmatched(shipment: &Shipment) -> impl Iterator<Item = (&Booked, &Booked)> {
    shipment.iter().cartesian_product(shipment).filter(|(one, other)| {
        one.event_type == other.event_type && !one.nodes.contains(&other.winner) && !other.nodes.contains(&one.winner)
    })
}

fn have_one_total((one, other): &(&Booked, &Booked)) -> bool {
    let is_one_unit = one.uom == other.uom || one.uom.is_empty() || other.uom.is_empty();
    is_one_unit && one.total == other.total && !one.total.is_zero()
}

pub fn any_sign(shipments: &[Shipment]) -> bool {
    shipments.iter().flat_map(unmatched).any(|pair| have_one_total(&pair))
}

/// Two ids that are probably one product, and on how many shipments they met.
struct Twins<'s> {
    ids: [Usage<'s>; 2],
    meetings: usize,
}

/// For an id and another node: on how many shipments it could have met an id of that node, and which ones it met.
type Tally<'s> = (usize, BTreeMap<&'s Name, usize>);

/// Each pair once. `users` has the nodes that use each canonical id.
fn twins<'s>(shipments: &'s [Shipment], users: &BTreeMap<Name, BTreeSet<&Name>>) -> Vec<Twins<'s>> {
    let mut tallies: BTreeMap<(Usage, &Name), Tally> = BTreeMap::new();
    for shipment in shipments {
        for chance in unmatched(shipment).map(|(one, other)| (usage(one), &other.winner)).unique() {
            tallies.entry(chance).or_default().0 += 1;
        }
        let met = unmatched(shipment).filter(have_one_total).map(|(one, other)| (usage(one), usage(other)));
        for (one, (node, sku)) in met.unique() {
            *tallies.entry((one, node)).or_default().1.entry(sku).or_default() += 1;
        }
    }
    let best = |one: Usage<'s>, node: &'s Name| {
        let (chances, met) = tallies.get(&(one, node))?;
        let (sku, meetings) = met.iter().max_set_by_key(|(_, count)| **count).into_iter().exactly_one().ok()?;
        let is_foreign = users.get(&canonical_id(one.1)).is_none_or(|users| !users.contains(node));
        (is_foreign && 2 * meetings > *chances).then_some(((node, *sku), *meetings))
    };
    let mutual = tallies.keys().filter(|(one, node)| one.0 < *node).filter_map(|&(one, node)| {
        let (other, meetings) = best(one, node)?;
        (best(other, one.0)?.0 == one).then_some(Twins { ids: [one, other], meetings })
    });
    mutual.collect()
}

pub fn causes(shipments: &[Shipment], policy: &Policy) -> Vec<Cause> {
    let mut users: BTreeMap<Name, BTreeSet<&Name>> = BTreeMap::new();
    for booked in shipments.iter().flatten() {
        users.entry(canonical_id(&booked.sku)).or_default().extend(&booked.nodes);
    }
    let place = |node: &Name| policy.document.nodes.get(node.as_str()).and_then(|it| it.location.as_ref());
    let by_nodes = twins(shipments, &users).into_iter().into_group_map_by(|twins| twins.ids.map(|(node, _)| node));
    // The accounts of two places add up, so equal totals there are no double booking.
    let by_nodes =
        by_nodes.into_iter().filter(|([one, other], _)| place(one).zip(place(other)).is_none_or(|(a, b)| a == b));

    let mut by_owner: BTreeMap<&Name, Vec<Twins>> = BTreeMap::new();
    for (nodes, mut all) in by_nodes.sorted_by_key(|(nodes, _)| *nodes) {
        // The product's own id is the catalog's, else the one that more nodes use, else the less trusted node's, which
        // is usually the ERP.
        let standing = |side: usize| {
            let skus = || all.iter().map(move |twins| twins.ids[side].1);
            let listed = skus().filter(|sku| policy.catalog.spelled_like(sku).next().is_some()).count();
            let used: usize = skus().map(|sku| users[&canonical_id(sku)].len()).sum();
            (listed, used, policy.document.nodes.get(nodes[side].as_str()).map(|node| -i64::from(node.trust_rank)))
        };
        if standing(0) > standing(1) {
            all.iter_mut().for_each(|twins| twins.ids.reverse());
        }
        by_owner.entry(all[0].ids[0].0).or_default().append(&mut all);
    }
    let mut shortest: BTreeMap<Name, &Name> = BTreeMap::new();
    for sku in shipments.iter().flatten().map(|booked| &booked.sku).sorted_by_key(|sku| (sku.len(), *sku)) {
        shortest.entry(canonical_id(sku)).or_insert(sku);
    }
    by_owner.into_iter().filter_map(|(node, all)| cause(node, &all, &shortest, policy)).collect()
}

/// Each of `all` has the id of `node` first. `shortest` has each id's spelling without padding.
fn cause(node: &Name, all: &[Twins], shortest: &BTreeMap<Name, &Name>, policy: &Policy) -> Option<Cause> {
    let mut proposal = Proposal::new(ProposalKind::Aliases, node);
    let (mut products, mut in_catalog, mut doubles) = (0, 0, 0);
    for (alias, with_partners) in
        all.iter().into_group_map_by(|twins| twins.ids[0].1).into_iter().sorted_by_key(|it| it.0)
    {
        let Ok(product) = with_partners.iter().map(|twins| canonical_id(twins.ids[1].1)).all_equal_value() else {
            continue;
        };
        let meetings: usize = with_partners.iter().map(|twins| twins.meetings).sum();
        let (partner, spelling) = with_partners[0].ids[1];
        let listed = policy.catalog.find(partner, spelling).map(|listed| listed.sku_id());
        match policy.catalog.find(node, alias).map(|meant| meant.sku_id()) {
            None => {
                let sku_id = listed.unwrap_or(shortest[&product]).into();
                let aliases = Some([(node.clone(), vec![alias.clone()])].into());
                let list = if meetings > 1 { &mut proposal.products } else { &mut proposal.unsure_products };
                list.push(ProposedProduct { sku_id, aliases, ..ProposedProduct::default() });
            }
            meant if meant == listed => in_catalog += 1,
            // The catalog says that they are two products.
            Some(_) => continue,
        }
        (products, doubles) = (products + 1, doubles + meetings);
    }
    // For a node that is known to have ids of its own, a single line is no coincidence.
    let least = if policy.catalog.has_aliases_of(node) { 1 } else { LEAST_EVIDENCE };
    if doubles < least && proposal.products.is_empty() && in_catalog == 0 {
        return None;
    }
    proposal.is_applied = proposal.products.is_empty() && in_catalog > 0;
    let Twins { ids: [(_, alias), (partner, sku)], .. } = all.iter().max_by_key(|twins| twins.meetings)?;
    let diagnosis = format!(
        "{node} has its own ids for at least {}, such as {alias} for {}: they come on the same ASNs with the same totals as \
         {partner}'s, so at least {} booked twice with no dead letter{}",
        counted(products, "product"),
        shortest[&canonical_id(sku)],
        counted(doubles, "line") + if doubles == 1 { " is" } else { " are" },
        if proposal.is_applied { "; the catalog now has these ids, so a repair will match them" } else { "" },
    );
    let cause = Cause::plain(diagnosis, doubles as i64, node, Some(partner), Reason::SuspectedDuplicate);
    Some(Cause { proposal: Some(proposal), ..cause })
}
