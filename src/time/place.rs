//! Puts a stamp on the UTC time line, or says why it cannot go there.

use super::{
    DAY, DateOrder, Day, HOUR, Instant, Resolution, WallClock, Zone, ZoneRules, span_in_words,
    stamp::{self, Stamp, Suffix},
};
use crate::model::{Failure, Reason, invalid, quoted};

/// 1990-01-01. Anything earlier is a placeholder or a dead clock.
const EARLIEST: Instant = Instant(7305 * DAY);

/// How a source writes time.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    pub zone: Option<Zone>,
    pub date_order: Option<DateOrder>,
    pub format: Option<String>,
    /// A stamp ends an interval, and may be on the clock that the interval had.
    pub ends_interval: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placed {
    /// `offset` is that of the sender's own wall clock, in seconds.
    At {
        instant: Instant,
        offset: i32,
    },
    /// Clocks showed this time twice. `offset` is that of the first pass.
    Repeated {
        first: Instant,
        second: Instant,
        offset: i32,
    },
    Date(Day),
}

/// Reads `text` in the record's own zone if it names one, else in its source's.
pub fn place(text: &str, own_zone: Option<&Zone>, clock: &Clock, rules: &ZoneRules) -> Result<Placed, Failure> {
    let stamp = stamp::read(text, clock.date_order, clock.format.as_deref())
        .map_err(|advice| Reason::UnparseableTimestamp.because(format!("{} {advice}", quoted(text))))?;
    let local = |instant: Instant, zone: Option<&Zone>| {
        let offset = zone.or(clock.zone.as_ref()).map_or(0, |zone| zone.offset_at(instant));
        Ok(Placed::At { instant, offset })
    };
    let (wall, suffix) = match stamp {
        Stamp::Date(day) => return Ok(Placed::Date(day)),
        Stamp::Epoch(instant) => return local(instant, own_zone),
        Stamp::Clock(wall, suffix) => (wall, suffix),
    };
    let find = |name| if suffix.offset.is_some() { rules.zone_beside_offset(name) } else { rules.zone(name) };
    let annotated = suffix.zone.as_deref().map(find).transpose()?;
    let own_zone = annotated.as_ref().or(own_zone);
    match suffix.offset {
        Some(0) if !suffix.is_local_offset => local(wall.with_offset(0), own_zone),
        Some(offset) => {
            let instant = wall.with_offset(offset);
            match own_zone.filter(|zone| zone.offset_at(instant) != offset) {
                None => Ok(Placed::At { instant, offset }),
                Some(zone) => Err(Reason::OffsetZoneMismatch.because(format!(
                    "{} carries an offset that {} does not use at that time",
                    quoted(text),
                    zone.name()
                ))),
            }
        }
        None => {
            let zone = own_zone.or(clock.zone.as_ref()).ok_or_else(|| {
                let advice = "has no offset and no zone; set the source's timezone in the policy, or send one";
                Reason::UnknownTimezone.because(format!("{} {advice}", quoted(text)))
            })?;
            place_in_zone(text, wall, &suffix, zone, clock.ends_interval)
        }
    }
}

fn place_in_zone(
    text: &str,
    wall: WallClock,
    suffix: &Suffix,
    zone: &Zone,
    ends_interval: bool,
) -> Result<Placed, Failure> {
    // An interval that ends at a change may be stamped on the clock that it had, or on the new one.
    let just_before = (ends_interval && suffix.abbreviation.is_none()).then(|| zone.resolve(WallClock(wall.0 - 1)));
    let resolution = match (just_before, zone.resolve(wall)) {
        (Some(old_clock @ Resolution::Twice { .. }), _) | (Some(old_clock), Resolution::Never { .. }) => old_clock,
        (_, new_clock) => new_clock,
    };
    let (first, second) = match resolution {
        Resolution::Once(offset) => (offset, offset),
        Resolution::Twice { first, second } => (first, second),
        Resolution::Never { .. } => {
            let detail = format!("{} never happened in {}: clocks skipped it", quoted(text), zone.name());
            return Err(Reason::NonexistentLocalTime.because(detail));
        }
    };
    let fits = |offset| suffix.abbreviation.as_ref().is_none_or(|name| zone.is_called(name, wall.with_offset(offset)));
    let at = |offset| Ok(Placed::At { instant: wall.with_offset(offset), offset });
    match (fits(first), first != second && fits(second)) {
        (true, true) => {
            Ok(Placed::Repeated { first: wall.with_offset(first), second: wall.with_offset(second), offset: first })
        }
        (true, false) => at(first),
        (false, true) => at(second),
        (false, false) => Err(Reason::UnparseableTimestamp.because(format!(
            "{} ends in a word that is not the abbreviation of {} at that time; send an offset, or set the timezone",
            quoted(text),
            zone.name()
        ))),
    }
}

impl Instant {
    /// Refuses an instant that no working clock could have reported by `arrival`.
    pub fn plausible(self, arrival: Instant) -> Result<Self, Failure> {
        if self < EARLIEST {
            Err(invalid(format!("{self} is before 1990, so it is a placeholder or a dead clock")))
        } else if self - arrival > HOUR {
            let ahead = span_in_words(self - arrival);
            Err(Reason::FutureTimestamp.because(format!("{self} is {ahead} after the record arrived")))
        } else {
            Ok(self)
        }
    }
}
