//! Finds the SKUs on which a quantity was booked and then undone.

use std::{collections::BTreeSet, ops::RangeInclusive};

use super::survey::{Signal, phantom_adjustments};
use crate::{
    log::{Movement, Tag},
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

fn around(window: &RangeInclusive<Day>) -> MovementFilter {
    MovementFilter {
        fiscal_day_from: Some(*window.start() - 2),
        fiscal_day_to: Some(*window.end() + 2),
        ..MovementFilter::default()
    }
}

pub async fn signals(view: &mut View, caller: &Caller, window: &RangeInclusive<Day>) -> Result<Vec<Signal>> {
    let position = view.position(None, None).await?;
    let mut negatives = Ledger::new(caller, around(window), position, START).on_pages_with(Tag::NegativeQuantity);
    let mut skus = BTreeSet::new();
    while skus.len() < MAX_SKUS_WITH_NEGATIVES
        && let Some(movements) = negatives.step(view, MAX_LIMIT).await?
    {
        skus.extend(movements.into_iter().filter(|(_, it)| it.quantity.is_negative()).map(|(_, it)| it.sku_id));
    }
    let mut signals = Vec::new();
    for sku in skus.into_iter().take(MAX_SKUS_WITH_NEGATIVES) {
        signals.extend(phantom_adjustments(&movements_of(view, caller, &sku, window).await?, window));
    }
    Ok(signals)
}

/// The SKU's bookings in and around the window, without those that state a level.
pub async fn movements_of(
    view: &mut View,
    caller: &Caller,
    sku: &str,
    window: &RangeInclusive<Day>,
) -> Result<Vec<Movement>> {
    let (rulebook, position) = (view.rulebook.clone(), view.position(None, None).await?);
    let settings = rulebook.history.settings(rulebook.policy.version);
    let of_sku = MovementFilter { sku_id: Some(sku.into()), ..around(window) };
    let (mut ledger, mut movements) = (Ledger::new(caller, of_sku, position, START), Vec::new());
    while let Some(more) = ledger.step(view, MAX_LIMIT).await? {
        movements.extend(more.into_iter().map(|(_, it)| it).filter(|it| !settings.is_level(&it.event_type)));
    }
    Ok(movements)
}
