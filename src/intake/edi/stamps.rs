//! The dates and times of X12 and EDIFACT, written as ISO 8601.

use crate::model::{Failure, Name, Reason, quoted};

#[derive(Clone, Copy, Debug)]
pub(super) enum Stamp<'s> {
    X12 {
        date: &'s str,
        time: &'s str,
        code: &'s str,
    },
    /// DTM's other form, in which a code says how the value is laid out.
    X12Period {
        format: &'s str,
        value: &'s str,
        time: &'s str,
        code: &'s str,
    },
    Edifact {
        value: &'s str,
        offset: &'s str,
        format: &'s str,
    },
}

impl Default for Stamp<'_> {
    fn default() -> Self {
        Self::X12 { date: "", time: "", code: "" }
    }
}

#[derive(Default)]
pub(super) struct IsoStamp {
    pub text: Name,
    /// For a time code that follows a zone's clock changes.
    pub zone: &'static str,
}

impl<'s> Stamp<'s> {
    /// The parts that say when, as they were sent.
    pub fn parts(self) -> [&'s str; 3] {
        match self {
            Self::X12 { date, time, code } | Self::X12Period { value: date, time, code, .. } => [date, time, code],
            Self::Edifact { value, offset, .. } => [value, offset, ""],
        }
    }

    pub fn is_given(self) -> bool {
        !self.parts()[0].is_empty()
    }

    /// Whether the day and the time exist is left to the reader of all stamps.
    pub fn to_iso(self) -> Result<IsoStamp, Failure> {
        let odd = |text: &str, cause: &str| Reason::UnparseableTimestamp.because(format!("{} {cause}", quoted(text)));
        match self {
            Self::X12 { date, time, code } => {
                let mut text = day(date).ok_or_else(|| odd(date, "is not a date of 6 or 8 digits"))?;
                if time.is_empty() {
                    return Ok(IsoStamp { text, zone: "" });
                }
                add_time(&mut text, time).ok_or_else(|| odd(time, "is not a time of 4 to 8 digits"))?;
                let zone = add_time_code(&mut text, code).ok_or_else(|| odd(code, "is not an X12 time code"))?;
                Ok(IsoStamp { text, zone })
            }
            Self::X12Period { format, value, time, code } => match (format, value.split_at_checked(8)) {
                ("D6" | "D8", _) => Stamp::X12 { date: value, time, code }.to_iso(),
                ("DT", Some((date, time))) => Stamp::X12 { date, time, code }.to_iso(),
                _ => Err(odd(value, &format!("is not one date and time in the format {}", quoted(format)))),
            },
            Self::Edifact { value, offset, format } => {
                let text = edifact(value, offset, format);
                let cause = || odd(value, &format!("is not one date and time in the format {}", quoted(format)));
                Ok(IsoStamp { text: text.ok_or_else(cause)?, zone: "" })
            }
        }
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// From CCYYMMDD or YYMMDD.
fn day(digits: &str) -> Option<Name> {
    let mut text = Name::const_new(match digits.len() {
        _ if !is_digits(digits) => return None,
        8 => "",
        6 if digits.starts_with('9') => "19",
        6 => "20",
        _ => return None,
    });
    let (year, rest) = digits.split_at(digits.len() - 4);
    text.extend([year, "-", &rest[..2], "-", &rest[2..]]);
    Some(text)
}

/// From HHMM, with seconds and their tenths or hundredths if it has them.
fn add_time(text: &mut Name, digits: &str) -> Option<()> {
    if !is_digits(digits) || !matches!(digits.len(), 4 | 6..=8) {
        return None;
    }
    text.extend(["T", &digits[..2], ":", &digits[2..4], ":", digits.get(4..6).unwrap_or("00")]);
    if digits.len() > 6 {
        text.extend([".", &digits[6..]]);
    }
    Some(())
}

/// Element 623. A code for standard or daylight time is an offset, and one that says neither is a zone.
fn add_time_code(text: &mut Name, code: &str) -> Option<&'static str> {
    let minutes = match (code, code.parse::<i32>().unwrap_or_default()) {
        ("" | "LT", _) => return Some(""),
        ("UT" | "GM", _) => 0,
        (_, east @ 1..=12) => east * 60,
        (_, west @ 13..=24) => (west - 25) * 60,
        (_, half @ 25..=29) => [-150, -210, 330, 570, 630][half as usize - 25],
        _ => {
            let (region, season) = code.split_at_checked(1)?;
            let (zone, standard) = match region {
                "N" => ("America/St_Johns", -210),
                "T" => ("America/Halifax", -240),
                "E" => ("America/New_York", -300),
                "C" => ("America/Chicago", -360),
                "M" => ("America/Denver", -420),
                "P" => ("America/Los_Angeles", -480),
                "A" => ("America/Anchorage", -540),
                "H" => ("Pacific/Honolulu", -600),
                _ => return None,
            };
            match season {
                "T" => return Some(zone),
                "S" => standard,
                "D" => standard + 60,
                _ => return None,
            }
        }
    };
    let (sign, minutes) = (if minutes < 0 { '-' } else { '+' }, minutes.abs());
    text.push_str(&compact_str::format_compact!("{sign}{:02}:{:02}", minutes / 60, minutes % 60));
    Some("")
}

/// Element 2379 names the format. Senders often give more or less of the time than it says, which misleads nobody.
fn edifact(value: &str, offset: &str, format: &str) -> Option<Name> {
    let (digits, zone) = value.split_at(value.bytes().take_while(u8::is_ascii_digit).count());
    let (date, time) = match (format, digits.len()) {
        ("101" | "201" | "202" | "301" | "302", 6 | 10) | ("202" | "302", 12) | ("", 6 | 10) => digits.split_at(6),
        ("102" | "203" | "204" | "205" | "303" | "304" | "", 8 | 12 | 14) => digits.split_at(8),
        ("2", 6) | ("4", 8) => return day(&[&digits[4..], &digits[2..4], &digits[..2]].concat()),
        ("3", 6) => return day(&[&digits[4..], &digits[..4]].concat()),
        _ => return None,
    };
    let mut text = day(date)?;
    if time.is_empty() {
        return Some(text);
    }
    add_time(&mut text, time)?;
    // Whatever stands before the sign is the release character.
    let (sign, hours) = match zone.find(['+', '-']).filter(|at| *at <= 1) {
        _ if !offset.is_empty() => ("+", offset),
        Some(at) => zone[at..].split_at(1),
        None if zone.is_empty() => return Some(text),
        None => return Some([&text, " ", zone].into_iter().collect()),
    };
    match hours.len() {
        _ if !is_digits(hours) => return None,
        1 => text.extend([sign, "0", hours, ":00"]),
        2 => text.extend([sign, hours, ":00"]),
        4 => text.extend([sign, &hours[..2], ":", &hours[2..]]),
        _ => return None,
    }
    Some(text)
}
