//! A spreadsheet's dates and times: a count of days, with the time of day as its fraction.

use std::fmt::{self, Display};

use jiff::{SignedDuration, civil};

use super::{DAY, Day, HOUR, MINUTE, SECOND, WallClock};

const MILLISECOND: i64 = SECOND / 1000;

/// Which day a workbook counts from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Epoch {
    From1900,
    From1904,
}

impl Epoch {
    /// The one that a source's `timestamp_format` names.
    pub(super) fn named(format: &str) -> Option<Self> {
        match format {
            "spreadsheet" => Some(Self::From1900),
            "spreadsheet-1904" => Some(Self::From1904),
            _ => None,
        }
    }

    /// Day 0 is 30 December 1899 for all days after the 29 February 1900 that Excel believes in.
    fn start(self) -> Day {
        Day(if self == Self::From1900 { -25_569 } else { -24_107 })
    }
}

/// A wall-clock value, rid of the error of the float that it was stored as.
#[derive(Clone, Copy)]
pub struct Serial {
    micros: i64,
    epoch: Epoch,
}

impl Serial {
    /// To the millisecond, which is the finest that a spreadsheet shows. `None` outside the years it can show.
    pub fn of(days: f64, epoch: Epoch) -> Option<Self> {
        Self::rounded(days, epoch, MILLISECOND)
    }

    fn rounded(days: f64, epoch: Epoch, step: i64) -> Option<Self> {
        let micros = || (days * (DAY / step) as f64).round() as i64 * step;
        (0.0..2_900_000.0).contains(&days).then(|| Self { micros: micros(), epoch })
    }

    /// From a CSV file, where `45474,04167` is 01:00 and not a third of a second later.
    pub(super) fn of_text(text: &str, epoch: Epoch) -> Option<Self> {
        let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
        let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
        let step = if fraction.len() < 9 { SECOND } else { MILLISECOND };
        let days = format!("{whole}.{fraction}")
            .parse()
            .ok()
            .filter(|_| whole.len() == 5 && is_digits(whole) && is_digits(fraction))?;
        Self::rounded(days, epoch, step)
    }

    pub fn of_iso_date(text: &str) -> Option<Self> {
        let since = text.parse::<civil::DateTime>().ok()?.duration_since(civil::date(1899, 12, 30).at(0, 0, 0, 0));
        // An offset would be dropped without a word.
        Self::of_span(since).filter(|_| !text.get(10..).is_some_and(|time| time.contains(['+', '-', 'Z', '['])))
    }

    /// `PT13H05M00S`
    pub fn of_iso_duration(text: &str) -> Option<Self> {
        Self::of_span(text.parse().ok()?)
    }

    fn of_span(span: SignedDuration) -> Option<Self> {
        Self::of(span.as_secs_f64() / 86_400.0, Epoch::From1900)
    }

    pub(super) fn clock(self) -> WallClock {
        WallClock(self.epoch.start().midnight().0 + self.micros)
    }

    /// `13:05:00`, with hours that may pass 23.
    pub fn as_time(self) -> impl Display {
        time_of(self.micros)
    }

    /// `2024-07-01 13:05:00`. Midnight is the date alone, unless the cell shows a time.
    pub fn as_date(self, shows_time: bool) -> impl Display {
        fmt::from_fn(move |f| match self.micros % DAY {
            0 if !shows_time => self.clock().day().fmt(f),
            time => write!(f, "{} {}", self.clock().day(), time_of(time)),
        })
    }
}

fn time_of(micros: i64) -> impl Display {
    fmt::from_fn(move |f| {
        write!(f, "{:02}:{:02}:{:02}", micros / HOUR, micros % HOUR / MINUTE, micros % MINUTE / SECOND)?;
        match micros % SECOND / MILLISECOND {
            0 => Ok(()),
            millis => write!(f, ".{millis:03}"),
        }
    })
}
