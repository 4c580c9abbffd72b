//! What was dispatched on a line and has not been received.

use bigdecimal::{BigDecimal, Signed};
use itertools::Itertools;

use crate::log::Movement;

/// The balance of one line in one unit.
pub struct InTransit<'m> {
    pub dispatched: BigDecimal,
    pub received: BigDecimal,
    /// The oldest dispatch that receipts have not used up.
    pub oldest: &'m Movement,
    /// The dispatch with the lowest id, which stands for the balance in a listing.
    pub first_booked: &'m Movement,
}

/// `movements` are those of one line.
pub fn in_transit(movements: &[Movement]) -> Vec<InTransit<'_>> {
    let shipped = movements.iter().filter(|it| it.event_type == "dispatch" || it.event_type == "receipt");
    let units =
        shipped.clone().map(|it| it.uom.to_ascii_lowercase()).filter(|unit| !unit.is_empty()).unique().collect_vec();
    // Where the line knows only one unit, a movement that names none is in that one.
    let unit_of = |movement: &Movement| (units.len() > 1).then(|| movement.uom.to_ascii_lowercase());
    let balances = shipped.into_group_map_by(|movement| unit_of(movement)).into_values().filter_map(|movements| {
        let (mut dispatches, receipts): (Vec<_>, Vec<_>) =
            movements.into_iter().partition(|it| it.event_type == "dispatch");
        dispatches.sort_by_key(|dispatch| (dispatch.event_ts, dispatch.movement_id));
        let sum = |movements: &[&Movement]| movements.iter().map(|it| it.quantity.wide()).sum::<BigDecimal>();
        let (dispatched, received) = (sum(&dispatches), sum(&receipts));
        let mut unmatched = -&received;
        let oldest = dispatches.iter().find(|dispatch| {
            unmatched += dispatch.quantity.wide();
            unmatched.is_positive()
        })?;
        let first_booked = dispatches.iter().min_by_key(|dispatch| dispatch.movement_id)?;
        (dispatched > received).then_some(InTransit { dispatched, received, oldest, first_booked })
    });
    balances.collect()
}
