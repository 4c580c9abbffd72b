//! What the filters of the lists have in common.

use std::ops::RangeInclusive;

use serde::Deserialize;
use utoipa::IntoParams;

use crate::{
    model::same_id,
    time::{Day, Instant},
};

#[derive(Clone, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Period {
    /// The first day. Inclusive.
    pub from: Option<Day>,
    /// The last day. Inclusive.
    pub to: Option<Day>,
}

/// The days between two optional, inclusive bounds.
pub fn days(from: Option<Day>, to: Option<Day>) -> RangeInclusive<Day> {
    from.unwrap_or(Instant::MIN.utc_day())..=to.unwrap_or(Instant::MAX.utc_day())
}

/// The days that an exact filter and a range leave, or `None` if none of them is set.
pub fn narrowed_days(exact: Option<Day>, from: Option<Day>, to: Option<Day>) -> Option<RangeInclusive<Day>> {
    narrowed(exact, from, to, days(None, None))
}

/// The same for instants, whose ranges leave out their end.
pub fn narrowed_instants(
    exact: Option<Instant>,
    from: Option<Instant>,
    before: Option<Instant>,
) -> Option<RangeInclusive<Instant>> {
    narrowed(exact, from, before.map(|before| before - 1), Instant::MIN..=Instant::MAX)
}

fn narrowed<T: Ord + Copy>(
    exact: Option<T>,
    from: Option<T>,
    to: Option<T>,
    all: RangeInclusive<T>,
) -> Option<RangeInclusive<T>> {
    exact.or(from).or(to)?;
    Some(exact.max(from).unwrap_or(*all.start())..=exact.into_iter().chain(to).min().unwrap_or(*all.end()))
}

/// Whether an optional filter lets this value through.
pub fn passes<F: ?Sized + PartialEq<V>, V: ?Sized>(filter: Option<&F>, value: &V) -> bool {
    filter.is_none_or(|wanted| wanted == value)
}

/// An event type as it is stored.
pub fn in_lower_case(event_type: Option<String>) -> Option<String> {
    event_type.map(|word| word.trim().to_lowercase())
}

/// Whether an optional filter on a SKU or an ASN lets this spelling through.
pub fn passes_id(filter: Option<&str>, id: &str) -> bool {
    filter.is_none_or(|wanted| same_id(wanted, id))
}
