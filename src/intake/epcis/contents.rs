//! The goods that an event moves, with its pallets and parcels opened.

use std::collections::BTreeMap;

use bigdecimal::BigDecimal;
use foldhash::HashSet;
use indexmap::IndexMap;

use super::{
    entry::Entry,
    event::{Container, Goods},
    key::{self, Key},
    known::Known,
};
use crate::intake::MAX_DEPTH;

/// Goods that stay together.
pub(super) struct Item<'k> {
    pub goods: &'k Goods,
    /// What tells it from all other goods: its serial number, or its container.
    pub identity: Option<Key>,
}

#[derive(Default)]
pub(super) struct Contents<'k> {
    pub items: Vec<Item<'k>>,
    /// Those of which no aggregation tells.
    pub unknown: Vec<&'k Container>,
    /// The containers that were opened and the items that were found, so that nothing counts twice.
    pub met: HashSet<Key>,
}

impl Known {
    pub fn contents<'k>(&'k self, entry: &'k Entry) -> Contents<'k> {
        let (statement, mut contents) = (&entry.statement, Contents::default());
        let lists_nothing = statement.goods.is_empty() && statement.containers.is_empty();
        for container in statement.containers.iter().chain(statement.packs().filter(|_| lists_nothing)) {
            self.open(container, entry, 0, &mut contents);
        }
        // An event may list a pallet and also say how much is on it.
        let packed = totals(contents.items.iter().map(|item| item.goods));
        let listed = totals(statement.goods.iter().filter(|goods| !goods.is_serialized));
        let is_further = |goods: &&Goods| {
            let product = (goods.sku.as_str(), goods.uom.as_deref());
            goods.is_serialized || packed.get(&product) != listed.get(&product)
        };
        contents.add(statement.goods.iter().filter(is_further), statement.parent.as_ref().map(|parent| parent.key));
        contents
    }

    fn open<'k>(&'k self, container: &'k Container, entry: &Entry, depth: usize, contents: &mut Contents<'k>) {
        if !contents.met.insert(container.key) {
            return;
        }
        let (goods, inner) = self.packed_in(container.key, entry);
        if (goods.is_empty() && inner.is_empty()) || depth == MAX_DEPTH {
            return contents.unknown.push(container);
        }
        contents.add(goods.into_values().flatten(), Some(container.key));
        inner.into_values().for_each(|container| self.open(container, entry, depth + 1, contents));
    }

    /// As the aggregations up to the entry's time tell it: its own node's, else those of the last node that told.
    fn packed_in(&self, container: Key, entry: &Entry) -> (IndexMap<Key, Vec<&Goods>>, IndexMap<Key, &Container>) {
        let earlier = self.by_container.get(&container).into_iter();
        let earlier = earlier.flat_map(|timeline| timeline.range(..=(entry.statement.instant, usize::MAX)));
        let earlier = earlier.map(|(_, at)| &self.entries[*at]);
        let mut fills = earlier.clone().filter(|it| it.statement.action != "DELETE");
        let teller = fills.clone().find(|it| it.node == entry.node).or(fills.next_back()).map(|it| &it.node);
        let (mut goods, mut inner) = (IndexMap::<Key, Vec<&Goods>>::new(), IndexMap::new());
        for Entry { statement, .. } in earlier.filter(|it| Some(&it.node) == teller) {
            let lists_nothing = statement.goods.is_empty() && statement.containers.is_empty();
            let takes_an_amount =
                |it: &Goods| !it.is_serialized && goods.get(&it.key).is_some_and(|had| had[..] != [it]);
            // The standard does not say what is left when a part of a class is taken out, so nothing is known then.
            if statement.action == "DELETE" && (lists_nothing || statement.goods.iter().any(takes_an_amount)) {
                (goods, inner) = Default::default();
            }
            if statement.action != "ADD" {
                statement.goods.iter().for_each(|it| _ = goods.swap_remove(&it.key));
                statement.containers.iter().for_each(|it| _ = inner.swap_remove(&it.key));
            }
            if statement.action != "DELETE" {
                statement.goods.iter().for_each(|it| goods.entry(it.key).or_default().push(it));
                inner.extend(statement.containers.iter().map(|it| (it.key, it)));
            }
        }
        (goods, inner)
    }
}

impl<'k> Contents<'k> {
    fn add(&mut self, goods: impl Iterator<Item = &'k Goods>, container: Option<Key>) {
        for goods in goods {
            let in_container = || container.map(|container| key::joined(container, &goods.key.to_le_bytes()));
            let identity = if goods.is_serialized { Some(goods.key) } else { in_container() };
            if !goods.is_serialized || self.met.insert(goods.key) {
                self.items.push(Item { goods, identity });
            }
        }
    }
}

fn totals<'g>(goods: impl Iterator<Item = &'g Goods>) -> BTreeMap<(&'g str, Option<&'g str>), BigDecimal> {
    let mut totals = BTreeMap::new();
    for Goods { sku, uom, quantity, .. } in goods {
        *totals.entry((sku.as_str(), uom.as_deref())).or_default() += quantity.unwrap_or_default().wide();
    }
    totals
}
