//! The count, quantities and amounts of the movements that a filter of the ledger finds.

use std::collections::BTreeMap;

use bigdecimal::BigDecimal;
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    movements::MovementFilter,
    walk::{Ledger, START},
};
use crate::{
    model::{Name, plain},
    service::{App, Result, access::Caller, paging::MAX_LIMIT, triage::dead_letters::text},
};

/// Each is read, since the running totals know no ASN, winner or amount.
const MAX_MOVEMENTS: usize = 100_000;

#[derive(Serialize, ToSchema)]
pub struct MovementSums {
    /// False if the filter finds more than 100,000 movements. `items` is then empty.
    pub is_complete: bool,
    pub items: Vec<MovementSum>,
}

/// Of one event type, unit and currency, since none of them adds up with another.
#[derive(Serialize, ToSchema)]
pub struct MovementSum {
    pub event_type: String,
    pub uom: Option<String>,
    pub currency: Option<String>,
    pub movements: i64,
    /// Null for an event type that states a level.
    pub quantity: Option<String>,
    /// Null for a level, and for the movements that have no amount.
    pub amount: Option<String>,
}

#[derive(Default)]
struct Sums {
    movements: i64,
    quantity: BigDecimal,
    amount: BigDecimal,
}

pub async fn sum(app: &App, caller: &Caller, filter: MovementFilter) -> Result<MovementSums> {
    let mut view = app.read().await?;
    let position = view.position(filter.as_of_seq, filter.as_of).await?;
    let (mut ledger, mut read) = (Ledger::new(caller, filter, position, START), 0);
    let mut rows: BTreeMap<(Name, Name, Option<Name>), Sums> = BTreeMap::new();
    while let Some(movements) = ledger.step(&mut view, MAX_LIMIT).await? {
        read += movements.len();
        if read > MAX_MOVEMENTS {
            return Ok(MovementSums { is_complete: false, items: Vec::new() });
        }
        for (_, it) in movements {
            let sums = rows.entry((it.event_type, it.uom, it.amount.map(|_| it.currency))).or_default();
            sums.movements += 1;
            sums.quantity += it.quantity.wide();
            sums.amount += it.amount.unwrap_or_default().wide();
        }
    }
    let settings = view.rulebook.history.settings(view.rulebook.policy.version);
    let items = rows.into_iter().map(|((event_type, uom, currency), sums)| {
        let adds_up = !settings.is_level(&event_type);
        MovementSum {
            event_type: event_type.into(),
            uom: text(&uom),
            movements: sums.movements,
            quantity: adds_up.then(|| plain(&sums.quantity)),
            amount: (adds_up && currency.is_some()).then(|| plain(&sums.amount)),
            currency: currency.as_deref().and_then(text),
        }
    });
    Ok(MovementSums { is_complete: true, items: items.collect() })
}
