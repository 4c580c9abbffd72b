//! Holds a ledger against what happened, key by key and day by day, in eaches.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rust_decimal::Decimal;
use serde_json::Value;

use super::{Dispute, Key, Product, SupplyChain, Truth};
use crate::{model::Name, time::Day};

/// The keys on which a ledger falls short. The default is a perfect ledger.
#[derive(Debug, Default, PartialEq)]
pub struct Score {
    /// Something is booked that did not happen, or not on that day, and no dispute says so.
    pub silently_wrong: Vec<Key>,
    /// Something that happened is not booked, and no dispute says so.
    pub lost: Vec<Key>,
    /// More is booked than ever moved, with or without a dispute.
    pub overbooked: Vec<Key>,
    /// The systems disagree, and no dispute says so.
    pub missed_disputes: Vec<Key>,
    /// The systems agree, and a person is asked all the same.
    pub needless_disputes: Vec<Key>,
}

impl Score {
    /// Without the needless disputes, which cost time and harm no figure.
    pub fn harm(self) -> Self {
        Self { needless_disputes: Vec::new(), ..self }
    }
}

/// The simulation's own reading of an id, so that the score does not rest on the code that it judges.
fn plain(id: &str) -> Name {
    id.trim_start_matches('0').to_uppercase().into()
}

fn text<'a>(item: &'a Value, field: &str) -> &'a str {
    item[field].as_str().unwrap_or_default()
}

type Quantities = Vec<(Day, Decimal)>;

fn by_day(quantities: &Quantities) -> BTreeMap<Day, Decimal> {
    let mut sums = BTreeMap::new();
    quantities.iter().for_each(|(day, quantity)| *sums.entry(*day).or_default() += *quantity);
    sums.retain(|_, sum: &mut Decimal| !sum.is_zero());
    sums
}

/// Returns are left out, so that one which waits does not make its receipt look too large.
fn gross(quantities: &Quantities) -> Decimal {
    quantities.iter().map(|(_, quantity)| *quantity).filter(Decimal::is_sign_positive).sum()
}

impl SupplyChain {
    /// Takes the items of `/v1/inventory/movements` and of `/v1/dlq?status=open`, under any system's ids and units.
    pub fn score(
        &self,
        movements: impl IntoIterator<Item = Value>,
        open_disputes: impl IntoIterator<Item = Value>,
    ) -> Score {
        let spellings = self.products.iter().flat_map(|&it| [(it.sku_id(), it), (it.own_code(), it)]);
        let products: HashMap<Name, Product> = spellings.collect();
        let identify = |item: &Value| {
            let (sku, asn_id) = (plain(text(item, "sku_id")), plain(text(item, "asn_id")));
            let product = products.get(&sku).copied();
            let sku_id = product.map_or(sku, Product::sku_id);
            (Key { sku_id, asn_id, event_type: text(item, "event_type").into() }, product)
        };
        let disputed: BTreeSet<Key> = open_disputes.into_iter().map(|entry| identify(&entry).0).collect();
        let mut booked: BTreeMap<Key, Quantities> = self.truth.keys().map(|key| (key.clone(), Vec::new())).collect();
        for movement in movements {
            let (key, product) = identify(&movement);
            let factor = product.filter(|_| movement["uom"] == "CS").map_or(1, Product::case_size);
            let quantity: Decimal = text(&movement, "quantity").parse().expect("a movement has a quantity");
            let day = text(&movement, "fiscal_day").parse().expect("a movement has a fiscal day");
            booked.entry(key).or_default().push((day, quantity * Decimal::from(factor)));
        }

        let (mut score, nothing) = (Score::default(), Truth::default());
        let dispute_on = |key: &Key| self.truth.get(key).unwrap_or(&nothing).dispute;
        score.needless_disputes.extend(disputed.iter().filter(|key| dispute_on(key) == Dispute::Needless).cloned());
        for (key, booked) in booked {
            let truth = self.truth.get(&key).unwrap_or(&nothing);
            let happened: Quantities = truth.movements.iter().map(|&(day, eaches)| (day, eaches.into())).collect();
            if gross(&booked) > gross(&happened) {
                score.overbooked.push(key.clone());
            }
            if disputed.contains(&key) {
                continue;
            }
            if truth.dispute == Dispute::Needed {
                score.missed_disputes.push(key.clone());
            }
            let (booked, happened) = (by_day(&booked), by_day(&happened));
            let is_part = |(day, sum): (&Day, &Decimal)| {
                happened.get(day).is_some_and(|whole| (Decimal::ZERO..=Decimal::ONE).contains(&(sum / whole)))
            };
            if booked != happened {
                if booked.iter().all(is_part) { &mut score.lost } else { &mut score.silently_wrong }.push(key);
            }
        }
        score
    }
}
