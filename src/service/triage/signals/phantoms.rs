//! Finds the SKUs on which a quantity was booked and then undone.

use std::{collections::BTreeSet, ops::RangeInclusive};

use super::survey::{Signal, phantom_adjustments};
use crate::{
    log::Tag,
    service::{
        Result, View,
        access::Caller,
        ledger::{
            movements::MovementFilter,
            walk::{Ledger, START},
        },
        paging::MAX_LIMIT,
    },
    time::Day,
};

/// Each costs a read of all its lines.
const MAX_SKUS_WITH_NEGATIVES: usize = 1000;

pub async fn signals(view: &mut View, caller: &Caller, window: &RangeInclusive<Day>) -> Result<Vec<Signal>> {
    let position = view.position(None, None).await?;
    let days = MovementFilter {
        fiscal_day_from: Some(*window.start() - 2),
        fiscal_day_to: Some(*window.end() + 2),
        ..MovementFilter::default()
    };
    let mut negatives = Ledger::new(caller, days.clone(), position, START).on_pages_with(Tag::NegativeQuantity);
    let mut skus = BTreeSet::new();
    while skus.len() < MAX_SKUS_WITH_NEGATIVES
        && let Some(movements) = negatives.step(view, MAX_LIMIT).await?
    {
        skus.extend(movements.into_iter().filter(|(_, it)| it.quantity.is_negative()).map(|(_, it)| it.sku_id));
    }
    let (mut signals, rulebook) = (Vec::new(), view.rulebook.clone());
    let settings = rulebook.history.settings(rulebook.policy.version);
    for sku in skus.into_iter().take(MAX_SKUS_WITH_NEGATIVES) {
        let of_sku = MovementFilter { sku_id: Some(sku.into()), ..days.clone() };
        let (mut ledger, mut movements) = (Ledger::new(caller, of_sku, position, START), Vec::new());
        while let Some(more) = ledger.step(view, MAX_LIMIT).await? {
            movements.extend(more.into_iter().map(|(_, it)| it).filter(|it| !settings.is_level(&it.event_type)));
        }
        signals.extend(phantom_adjustments(&movements, window));
    }
    Ok(signals)
}
