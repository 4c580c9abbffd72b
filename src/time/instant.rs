//! Points in time as plain numbers, spelled the ISO way wherever people read them.

use std::{fmt, ops, str::FromStr};

use chrono::{DateTime, Datelike, NaiveDate, Timelike, Utc};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use utoipa::ToSchema;

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

/// An RFC 3339 instant in UTC, to the microsecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
#[schema(value_type = String, format = DateTime, example = "2024-06-30T23:00:00Z")]
pub struct Instant(pub i64);

/// A calendar date.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
#[schema(value_type = String, format = Date, example = "2024-06-30")]
pub struct Day(pub i32);

/// What a clock on the wall shows, in microseconds since it showed 1970-01-01 00:00.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WallClock(pub i64);

impl Instant {
    /// 0001-01-01 and 9999-01-01: the range that every zone, Postgres and RFC 3339 can all express.
    pub const MIN: Self = Self(-719_162 * DAY);
    pub const MAX: Self = Self(2_932_532 * DAY);

    pub fn floor(self, step: i64) -> Self {
        if step == 0 { self } else { Self(self.0 - self.0.rem_euclid(step)) }
    }

    pub fn distance(self, other: Self) -> i64 {
        (self - other).abs()
    }

    pub fn utc_day(self) -> Day {
        self.at_offset(0).day()
    }

    pub fn at_offset(self, seconds: i32) -> WallClock {
        WallClock(self.0 + i64::from(seconds) * SECOND)
    }

    pub fn to_chrono(self) -> DateTime<Utc> {
        DateTime::from_timestamp_micros(self.clamp(Self::MIN, Self::MAX).0).expect("the clamped range is valid")
    }

    // Spelled by hand because every audit entry holds several.
    fn spell(self, out: &mut [u8; 27]) -> &str {
        *out = *b"0000-00-00T00:00:00.000000Z";
        let time = self.to_chrono().naive_utc();
        spell_date(time.date(), out);
        put_digits(&mut out[11..13], time.hour());
        put_digits(&mut out[14..16], time.minute());
        put_digits(&mut out[17..19], time.second());
        let length = match time.nanosecond() / 1000 {
            0 => {
                out[19] = b'Z';
                20
            }
            micros => {
                put_digits(&mut out[20..26], micros);
                27
            }
        };
        str::from_utf8(&out[..length]).expect("digits are ASCII")
    }
}

impl Day {
    pub fn utc_start(self) -> Instant {
        Instant(self.midnight().0)
    }

    pub fn midnight(self) -> WallClock {
        WallClock(i64::from(self.0) * DAY)
    }

    pub fn to_chrono(self) -> NaiveDate {
        self.utc_start().to_chrono().date_naive()
    }

    fn spell(self, out: &mut [u8; 27]) -> &str {
        out[..10].copy_from_slice(b"0000-00-00");
        spell_date(self.to_chrono(), out);
        str::from_utf8(&out[..10]).expect("digits are ASCII")
    }
}

impl WallClock {
    pub fn day(self) -> Day {
        Day(self.0.div_euclid(DAY) as i32)
    }

    pub fn with_offset(self, seconds: i32) -> Instant {
        Instant(self.0 - i64::from(seconds) * SECOND)
    }
}

fn spell_date(date: NaiveDate, out: &mut [u8]) {
    put_digits(&mut out[..4], date.year().unsigned_abs());
    put_digits(&mut out[5..7], date.month());
    put_digits(&mut out[8..10], date.day());
}

fn put_digits(out: &mut [u8], mut value: u32) {
    for digit in out.iter_mut().rev() {
        *digit = b'0' + (value % 10) as u8;
        value /= 10;
    }
}

/// A length of time in its two largest units, such as `1 h` or `2 d 11 h`.
pub fn span_in_words(micros: i64) -> String {
    let mut rest = micros.abs();
    let mut parts = Vec::new();
    for (unit, name) in [(DAY, "d"), (HOUR, "h"), (MINUTE, "min"), (SECOND, "s")] {
        if rest >= unit && parts.len() < 2 {
            parts.push(format!("{} {name}", rest / unit));
        }
        rest %= unit;
    }
    if parts.is_empty() { "under 1 s".into() } else { parts.join(" ") }
}

impl From<DateTime<Utc>> for Instant {
    fn from(time: DateTime<Utc>) -> Self {
        Self(time.timestamp_micros())
    }
}

impl From<NaiveDate> for Day {
    fn from(date: NaiveDate) -> Self {
        Self(date.to_epoch_days())
    }
}

impl FromStr for Instant {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let time = DateTime::parse_from_rfc3339(text).or(Err("expected an instant such as 2026-01-31T23:00:00Z"))?;
        Ok(Self::from(time.to_utc()).clamp(Self::MIN, Self::MAX))
    }
}

impl FromStr for Day {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Read by hand, since a scan of the log reads one on every line.
        let fits = |(byte, form): (u8, u8)| if form == b'-' { byte == form } else { byte.is_ascii_digit() };
        let date = || {
            (text.len() == 10 && text.bytes().zip(*b"0000-00-00").all(fits)).then_some(())?;
            NaiveDate::from_ymd_opt(text[..4].parse().ok()?, text[5..7].parse().ok()?, text[8..].parse().ok()?)
        };
        let day = date().map(Self::from).ok_or("expected a date such as 2026-01-31")?;
        Ok(day.clamp(Instant::MIN.utc_day(), Instant::MAX.utc_day()))
    }
}

/// Arithmetic in the type's own unit, text for people, and the bare number in binary formats.
macro_rules! point_in_time {
    ($point:ident, $unit:ty) => {
        impl ops::Add<$unit> for $point {
            type Output = Self;
            fn add(self, span: $unit) -> Self {
                Self(self.0 + span)
            }
        }

        impl ops::Sub<$unit> for $point {
            type Output = Self;
            fn sub(self, span: $unit) -> Self {
                Self(self.0 - span)
            }
        }

        impl ops::Sub for $point {
            type Output = $unit;
            fn sub(self, earlier: Self) -> $unit {
                self.0 - earlier.0
            }
        }

        impl fmt::Display for $point {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(self.spell(&mut [0; 27]))
            }
        }

        impl Serialize for $point {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() {
                    serializer.serialize_str(self.spell(&mut [0; 27]))
                } else {
                    self.0.serialize(serializer)
                }
            }
        }

        impl<'de> Deserialize<'de> for $point {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                if deserializer.is_human_readable() {
                    crate::model::Name::deserialize(deserializer)?.parse().map_err(D::Error::custom)
                } else {
                    Deserialize::deserialize(deserializer).map(Self)
                }
            }
        }
    };
}

point_in_time!(Instant, i64);
point_in_time!(Day, i32);
