//! Stretches of plant time to report by. They follow the wall clock, so a clock change makes one longer or shorter.

use std::{collections::VecDeque, str::FromStr};

use super::Position;
use crate::{
    model::Name,
    policy::{Plant, Shift},
    telemetry::Span,
    time::{DAY, Day, HOUR, Instant, MINUTE, SECOND, WallClock, Zone},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Every {
    /// Counted from each local midnight.
    Length(i64),
    Day,
    Shift,
}

impl FromStr for Every {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (count, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let length = |unit: i64| Some(i64::from(count.parse::<u16>().ok()?) * unit).filter(|it| (1..=DAY).contains(it));
        let length = match (count, unit) {
            ("", "shift") => return Ok(Self::Shift),
            ("", "day") | ("1", "d") => return Ok(Self::Day),
            (_, "s") => length(SECOND),
            (_, "m" | "min") => length(MINUTE),
            (_, "h") => length(HOUR),
            _ => None,
        };
        length.map(Self::Length).ok_or("expected day, shift, or a length of up to a day such as 30s, 15m or 1h")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Period {
    pub span: Span,
    /// The local day on which it starts.
    pub day: Day,
    pub shift: Option<Name>,
}

struct Calendar {
    /// A plant with no zone is reported in UTC.
    zone: Option<Zone>,
    /// By start. A plant that names none has one that lasts all day.
    shifts: Vec<Shift>,
    every: Every,
}

impl Calendar {
    fn new(plant: &Plant, every: Every) -> Self {
        let mut shifts = if every == Every::Shift { plant.shifts.clone() } else { Vec::new() };
        shifts.sort_by_key(|shift| (shift.start, shift.end));
        if shifts.is_empty() {
            shifts.push(Shift { name: Name::const_new("day"), start: 0, end: DAY });
        }
        Self { zone: plant.clock.zone.clone(), shifts, every }
    }

    fn instant(&self, day: Day, since_midnight: i64) -> Instant {
        let clock = WallClock(day.midnight().0 + since_midnight);
        self.zone.as_ref().map_or(clock.with_offset(0), |zone| zone.first_reaching(clock))
    }

    fn day_of(&self, at: Instant) -> Day {
        self.zone.as_ref().map_or(at.utc_day(), |zone| zone.day_of(at))
    }

    /// The periods that end after `at`, by start. Shifts may overlap or leave time out.
    fn ending_after(&self, at: Instant) -> Box<dyn Iterator<Item = Period> + '_> {
        let days = (self.day_of(at).0 - 2..).map(Day);
        let shifts = days.flat_map(move |day| {
            self.shifts.iter().map(move |shift| Period {
                span: self.instant(day, shift.start)..self.instant(day, shift.end),
                day,
                shift: (self.every == Every::Shift).then(|| shift.name.clone()),
            })
        });
        let shifts = shifts.filter(move |period| period.span.end > at && !period.span.is_empty());
        let Every::Length(length) = self.every else { return Box::new(shifts) };
        Box::new(shifts.flat_map(move |Period { span: whole, day, .. }| {
            let first = whole.start + (at - whole.start).max(0) / length * length;
            let starts = (first.0..whole.end.0).step_by(length as usize).map(Instant);
            starts.map(move |start| Period { span: start..whole.end.min(start + length), day, shift: None })
        }))
    }
}

/// The periods that have begun and not yet ended, each with what has been summed up for it.
pub struct OpenPeriods<T> {
    calendar: Calendar,
    range: Span,
    pub open: VecDeque<(Period, T)>,
    /// No period that has yet to be opened starts before this.
    next_start: Instant,
}

impl<T: Default> OpenPeriods<T> {
    pub fn new(plant: &Plant, every: Every, range: Span) -> Self {
        let calendar = Calendar::new(plant, every);
        let next_start = calendar.ending_after(range.start).next().map_or(range.start, |first| first.span.start);
        Self { calendar, range, open: VecDeque::new(), next_start }
    }

    /// Opens the periods that overlap `span`, and gives all that are open.
    pub fn reach(&mut self, span: Span) -> impl Iterator<Item = &mut (Period, T)> {
        if span.end > self.next_start && self.next_start < self.range.end {
            let from = self.next_start;
            for period in
                self.calendar.ending_after(span.start.max(self.range.start)).filter(|it| it.span.start >= from)
            {
                self.next_start = period.span.start;
                if period.span.start >= span.end.min(self.range.end) {
                    break;
                }
                self.open.push_back((period, T::default()));
            }
        }
        self.open.iter_mut()
    }

    pub fn close(&mut self, at: Instant) -> impl Iterator<Item = (Position, Period, T)> {
        std::iter::from_fn(move || {
            let (period, sums) = self.open.pop_front_if(|(period, _)| period.span.end <= at)?;
            Some(((period.span.start, ((period.span.end - period.span.start) / SECOND) as u32), period, sums))
        })
    }

    /// The next instant at which a period starts or ends.
    pub fn next_edge(&self) -> Instant {
        let next_start = if self.next_start < self.range.end { self.next_start } else { Instant::MAX };
        self.open.front().map_or(next_start, |(period, _)| period.span.end.min(next_start))
    }

    /// From the start of the first period to the end of the range.
    pub fn span(&self) -> Span {
        self.next_start..self.range.end
    }

    pub fn wants_more(&self, at: Instant) -> bool {
        at < self.range.end || !self.open.is_empty()
    }
}

pub fn overlap(one: &Span, other: &Span) -> i64 {
    (one.end.min(other.end) - one.start.max(other.start)).max(0)
}
