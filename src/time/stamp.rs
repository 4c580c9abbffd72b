//! The choice between the spellings of a stamp. jiff does the parsing.

use jiff::{
    civil::{self, Date, Time},
    fmt::{
        strtime::{self, BrokenDownTime},
        temporal::{Pieces, PiecesOffset, TimeZoneAnnotationKind},
    },
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{DAY, Day, Epoch, Instant, SECOND, Serial, WallClock};
use crate::model::Name;

/// How to read `05/04/2026`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    Dmy,
    Mdy,
}

#[derive(Debug, PartialEq)]
pub(super) enum Stamp {
    Epoch(Instant),
    Date(Day),
    Clock(WallClock, Suffix),
}

/// What follows the time of day.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Suffix {
    pub offset: Option<i32>,
    /// The offset is said to be the zone's own, as `+00:00[Europe/London]` says and `Z[Europe/London]` does not.
    pub is_local_offset: bool,
    pub zone: Option<Name>,
    pub abbreviation: Option<Name>,
}

/// What to do about a stamp that was not read.
type Advice = &'static str;

const UNKNOWN: Advice =
    "is not a date and time that exists in a known spelling; send ISO 8601, or set timestamp_format";
const NEEDS_ORDER: Advice = "does not say which is the day and which the month; set date_order to dmy or mdy";
const ODD_DIGITS: Advice = "has neither the 8, 12 or 14 digits of a calendar form nor the 10, 13, 16 or 19 of an \
                            epoch; if it is a spreadsheet's day number, set timestamp_format to \"spreadsheet\", or to \
                            \"spreadsheet-1904\" for a workbook that counts from 1904";
const ROUNDED_EPOCH: Advice = "is an epoch that has lost its last digits; export it as a whole number";
const ODD_OFFSET: Advice = "has an offset that no place uses; offsets run from -12:00 to +14:00";
const OTHER_FORMAT: Advice = "does not match the source's timestamp_format";

const YEAR_FIRST: &[&str] = &["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y %m %d", "%Y-%b-%d", "%Y %B %d", "%Y %b %d"];
const MONTH_NAME_FIRST: &[&str] = &["%B %d, %Y", "%b %d, %Y", "%B %d %Y", "%b %d %Y", "%b. %d, %Y", "%b-%d-%Y"];
const MONTH_NAME_SECOND: &[&str] = &["%d %B %Y", "%d %b %Y", "%d-%B-%Y", "%d-%b-%Y", "%d/%b/%Y", "%d. %B %Y"];
const DAY_FIRST: &[&str] =
    &["%d/%m/%Y", "%d-%m-%Y", "%d. %m. %Y", "%d/%m/%y", "%d-%m-%y", "%d.%m.%y", "%d-%b-%y", "%d %b %y"];
const MONTH_FIRST: &[&str] = &["%m/%d/%Y", "%m-%d-%Y", "%m.%d.%Y", "%m/%d/%y", "%m-%d-%y", "%m.%d.%y"];

pub(super) fn read(text: &str, order: Option<DateOrder>, format: Option<&str>) -> Result<Stamp, Advice> {
    match choose_form(text.trim(), order, format)? {
        Stamp::Clock(_, Suffix { offset: Some(offset), .. }) if !(-12 * 3600..=14 * 3600).contains(&offset) => {
            Err(ODD_OFFSET)
        }
        stamp => Ok(stamp),
    }
}

fn choose_form(text: &str, order: Option<DateOrder>, format: Option<&str>) -> Result<Stamp, Advice> {
    if let Some(epoch) = format.and_then(Epoch::named) {
        return read_serial(text, epoch).map_or_else(|| choose_form(text, order, None), Ok);
    }
    if let Some(format) = format {
        // ISO stays open to every source, unless its own format would read the same text another way.
        let iso = || read_iso(text).filter(|_| !format.starts_with("%Y-%d") && text.contains('-'));
        return read_with_format(text, format).or_else(iso).ok_or(OTHER_FORMAT);
    }
    if let Some(inner) = text.strip_prefix("/Date(").and_then(|rest| rest.strip_suffix(")/")) {
        // The milliseconds are UTC whatever offset follows them.
        let end = inner.rfind(['+', '-']).filter(|at| *at > 0).unwrap_or(inner.len());
        let millis: i64 = inner[..end].parse().or(Err(UNKNOWN))?;
        return Ok(Stamp::Epoch(Instant(millis.saturating_mul(1000)).clamp(Instant::MIN, Instant::MAX)));
    }
    if let Some(plain) = without_exponent(text) {
        return choose_form(&plain?, order, None);
    }
    let (digits, rest) = text.split_at(leading_digits(text));
    let fraction = rest.strip_prefix(['.', ',']).filter(|rest| !rest.is_empty() && leading_digits(rest) == rest.len());
    if !digits.is_empty() && (rest.is_empty() || fraction.is_some()) {
        match digits.len() {
            10 | 13 | 16 | 19 => return read_epoch(digits, fraction.unwrap_or_default()).ok_or(UNKNOWN),
            8 | 12 if rest.is_empty() => {}
            14 => {}
            _ => return Err(ODD_DIGITS),
        }
    }
    match read_iso(text) {
        Some(stamp) => Ok(stamp),
        None => read_spelled(&text.replace(['\u{a0}', '\u{202f}'], " ").replace("Sept ", "Sep "), order),
    }
}

/// Refuses a `timestamp_format` that cannot read back the date and hour that it writes.
pub fn check_format(format: &str) -> Result<(), String> {
    if Epoch::named(format).is_some() {
        return Ok(());
    }
    if format.len() > 100 {
        return Err("is longer than 100 bytes".into());
    }
    let sample = civil::date(2026, 11, 23).at(17, 45, 0, 0).to_zoned_datetime(jiff::tz::TimeZone::UTC);
    let written = sample.and_then(|sample| strtime::format(format, &sample)).map_err(|error| error.to_string())?;
    let day = day_of(civil::date(2026, 11, 23));
    match read_with_format(&written, format) {
        Some(Stamp::Epoch(_)) => Ok(()),
        Some(Stamp::Date(read)) if read == day && !written.contains("45") => Ok(()),
        Some(Stamp::Clock(clock, _)) if (clock.0 - day.midnight().0) / super::HOUR == 17 => Ok(()),
        _ => Err("must give the year, month and day, with %p beside %I and without %Z, as in %d-%b-%y %H:%M".into()),
    }
}

fn read_with_format(text: &str, format: &str) -> Option<Stamp> {
    let parsed = strtime::parse(format, text).ok()?;
    if let Some(epoch) = parsed.timestamp() {
        return Some(Stamp::Epoch(Instant(epoch.as_microsecond())));
    }
    // 130 under %H%M has lost a zero, and would be read as 13:0.
    let written = parsed.to_string(format).unwrap_or_default();
    let is_short = |(sent, full): (&str, &str)| full.len() > 3 && sent.len() < full.len();
    // A fraction may have any length, or not be written back at all.
    let comparable = if parsed.subsec_nanosecond().is_some() { 1 } else { usize::MAX };
    if digit_runs(text).zip(digit_runs(&written)).take(comparable).any(is_short) {
        return None;
    }
    let day = day_of(parsed.to_date().ok()?);
    if parsed.hour().is_none() {
        return Some(Stamp::Date(day));
    }
    let suffix = Suffix {
        offset: parsed.offset().map(|offset| offset.seconds()),
        zone: parsed.iana_time_zone().map(Name::from),
        ..Suffix::default()
    };
    Some(Stamp::Clock(WallClock(day.midnight().0 + since_midnight(parsed.to_time().ok()?)), suffix))
}

/// `45474.5`, or a day and a time of day from two columns: `45474 0.5` or `45474 12:00`. A whole number is a date.
fn read_serial(text: &str, epoch: Epoch) -> Option<Stamp> {
    let (day, time) = text.split_once(' ').unwrap_or((text, ""));
    let clock = Serial::of_text(day, epoch)?.clock();
    let clock = match (day.contains(['.', ',']), time) {
        (false, "") => return Some(Stamp::Date(clock.day())),
        (true, "") => clock,
        (true, _) => return None,
        (false, _) if time.contains(':') => WallClock(clock.0 + read_time(time).filter(|(_, rest)| rest.is_empty())?.0),
        (false, _) => {
            let fraction = time.strip_prefix('0').filter(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))?;
            Serial::of_text(&format!("{day}{fraction}"), epoch)?.clock()
        }
    };
    Some(Stamp::Clock(clock, Suffix::default()))
}

/// Spells out an epoch that was written as a float, such as `1.76722560025e9`.
fn without_exponent(text: &str) -> Option<Result<String, Advice>> {
    let [first @ b'1'..=b'9', b'.' | b',', ..] = *text.as_bytes() else { return None };
    let (fraction, exponent) = text[2..].split_once(['e', 'E'])?;
    let power = exponent
        .parse()
        .ok()
        .filter(|power| [9, 12, 15, 18].contains(power) && leading_digits(fraction) == fraction.len())?;
    // A spreadsheet, R and printf round to six or seven digits, and write a plus. Java writes all that it has.
    if exponent.starts_with('+') && fraction.len() < 7 {
        return Some(Err(ROUNDED_EPOCH));
    }
    let digits = format!("{fraction:0<width$}", width = power + 1);
    Some(Ok(format!("{}{}.{}", char::from(first), &digits[..power], &digits[power..])))
}

fn read_epoch(digits: &str, fraction: &str) -> Option<Stamp> {
    // Ten digits are whole seconds in every unit, so the first sixteen are microseconds.
    let micros: String = digits.chars().chain(fraction.chars()).chain(std::iter::repeat('0')).take(16).collect();
    Some(Stamp::Epoch(Instant(micros.parse().ok()?)))
}

fn read_iso(text: &str) -> Option<Stamp> {
    let pieces = Pieces::parse(text).ok()?;
    let day = day_of(pieces.date());
    let Some(time) = pieces.time() else { return Some(Stamp::Date(day)) };
    let mut suffix = Suffix { offset: pieces.to_numeric_offset().map(|offset| offset.seconds()), ..Suffix::default() };
    match pieces.time_zone_annotation().map(|annotation| annotation.kind()) {
        Some(TimeZoneAnnotationKind::Named(name)) => {
            suffix.zone = Some(name.as_str().into());
            suffix.is_local_offset =
                matches!(pieces.offset(), Some(PiecesOffset::Numeric(offset)) if !offset.is_negative());
        }
        Some(TimeZoneAnnotationKind::Offset(offset)) if ![Some(0), Some(offset.seconds())].contains(&suffix.offset) => {
            return None;
        }
        _ => {}
    }
    Some(Stamp::Clock(WallClock(day.midnight().0 + since_midnight(time)), suffix))
}

fn read_spelled(text: &str, order: Option<DateOrder>) -> Result<Stamp, Advice> {
    let text = ["%A, ", "%a, ", "%A ", "%a "].iter().find_map(|day| prefix(day, text)).map_or(text, |(_, rest)| rest);
    let reordered = with_year_before_time(text);
    let (day, rest) = read_date(reordered.as_deref().unwrap_or(text), order)?;
    if rest.is_empty() {
        return Ok(Stamp::Date(day));
    }
    let rest = rest.trim_start_matches(['T', 't', ',', ':', '_', ' ']);
    let (time, rest) = read_time(rest.strip_prefix("at ").unwrap_or(rest)).ok_or(UNKNOWN)?;
    Ok(Stamp::Clock(WallClock(day.midnight().0 + time), read_suffix(rest.trim()).ok_or(UNKNOWN)?))
}

/// Java and `date` write `Jan 5 12:00:00 CST 2026`.
fn with_year_before_time(text: &str) -> Option<String> {
    let (start, year) = text.rsplit_once(' ').filter(|(_, year)| year.len() == 4 && leading_digits(year) == 4)?;
    let (date, time) = start.split_at(start[..start.find(':')?].rfind(' ')?);
    (leading_digits(date) == 0).then(|| format!("{date} {year}{time}"))
}

fn read_date(text: &str, order: Option<DateOrder>) -> Result<(Day, &str), Advice> {
    let any_of = |formats: &[&str]| {
        formats.iter().find_map(|format| {
            let (parsed, rest) = prefix(format, text)?;
            let date = parsed.to_date().ok()?;
            // The 12 of "5 Jan 12:00" is no year.
            let is_hour = format.ends_with("%y") && rest.starts_with([':', '.']);
            let is_whole = numbers_fit(format, &text[..text.len() - rest.len()]) && leading_digits(rest) == 0;
            (is_whole && !is_hour).then(|| (day_of(date), rest))
        })
    };
    let found = match (leading_digits(text), order) {
        (0, _) => any_of(MONTH_NAME_FIRST),
        (4, _) => any_of(YEAR_FIRST),
        (8 | 12 | 14, _) => text[..8].parse().ok().map(|date| (day_of(date), &text[8..])),
        (1 | 2, Some(DateOrder::Dmy)) => any_of(DAY_FIRST).or_else(|| any_of(MONTH_NAME_SECOND)),
        (1 | 2, Some(DateOrder::Mdy)) => any_of(MONTH_FIRST).or_else(|| any_of(MONTH_NAME_SECOND)),
        (1 | 2, None) => match any_of(&["%d. %m. %Y"]).or_else(|| any_of(MONTH_NAME_SECOND)) {
            None if any_of(DAY_FIRST).or_else(|| any_of(MONTH_FIRST)).is_some() => return Err(NEEDS_ORDER),
            found => found,
        },
        _ => None,
    };
    found.ok_or(UNKNOWN)
}

/// Whether each number stands apart, and a year has all its digits: %Y alone would take 26 for the year 26.
fn numbers_fit(format: &str, date: &str) -> bool {
    let mut numbers = digit_runs(date);
    format.chars().filter(|letter| "Yymd".contains(*letter)).all(|letter| {
        matches!((letter, numbers.next().map(str::len)), ('Y', Some(4)) | ('y', Some(2)) | ('m' | 'd', Some(1 | 2)))
    })
}

/// Microseconds since midnight, and the text after them.
fn read_time(text: &str) -> Option<(i64, &str)> {
    let end = text.find(|c: char| !c.is_ascii_digit() && !":.,".contains(c)).unwrap_or(text.len());
    let (clock, rest) = (text[..end].replace(',', "."), text[end..].trim_start());
    let half_day = [("am", "AM"), ("pm", "PM"), ("a.m.", "AM"), ("p.m.", "PM")].into_iter().find_map(|(word, half)| {
        let (head, rest) = rest.split_at_checked(word.len())?;
        (head.eq_ignore_ascii_case(word) && !rest.starts_with(char::is_alphabetic)).then_some((half, rest))
    });
    let (whole, fraction) = clock.split_once('.').unwrap_or((&clock, ""));
    let format = match (whole.matches(':').count(), whole.len()) {
        (2, _) => "%H:%M:%S",
        (0, 6) => "%H%M%S",
        (1, _) => "%H:%M",
        (0, 4) => "%H%M",
        (0, 1 | 2) => "%H",
        _ => return None,
    };
    if leading_digits(fraction) != fraction.len() || (clock.contains('.') && !format.ends_with("%S")) {
        return None;
    }
    let micros: i64 = format!("{:0<6.6}", fraction).parse().ok()?;
    if let Some((half, rest)) = half_day {
        let time = Time::strptime(format.replace("%H", "%I") + " %p", format!("{whole} {half}")).ok()?;
        return Some((since_midnight(time) + micros, rest));
    }
    if whole.strip_prefix("24").is_some_and(|zeros| zeros.chars().all(|c| c == '0' || c == ':')) {
        return (micros == 0).then_some((DAY, rest));
    }
    Some((since_midnight(Time::strptime(format, whole).ok()?) + micros, rest))
}

fn read_suffix(text: &str) -> Option<Suffix> {
    let mut suffix = Suffix::default();
    // JavaScript ends its stamps with the zone's name in words, after the offset.
    let text = text.split_once(" (").map_or(text, |(before, _)| before);
    for word in text.split([' ', '[', ']']).filter(|word| !word.is_empty()) {
        let upper = word.to_ascii_uppercase();
        let signed = ["UTC", "GMT", "Z"].iter().find_map(|utc| upper.strip_prefix(utc)).unwrap_or(&upper);
        if signed.is_empty() {
            suffix.offset = suffix.offset.or(Some(0));
        } else if signed.starts_with(['+', '-']) {
            let padding = if leading_digits(&signed[1..]) == 1 { "0" } else { "" };
            let padded = format!("{}{padding}{}", &signed[..1], &signed[1..]);
            let parsed = ["%z", "%:z", "%:::z"].iter().find_map(|format| strtime::parse(format, &padded).ok())?;
            let offset = parsed.offset()?.seconds();
            if suffix.offset.replace(offset).is_some_and(|earlier| earlier != 0 && earlier != offset) {
                return None;
            }
        } else if word.contains('/') && suffix.zone.is_none() {
            suffix.zone = Some(word.into());
        } else if is_abbreviation(word) && suffix.abbreviation.is_none() {
            suffix.abbreviation = Some(word.into());
        } else {
            return None;
        }
    }
    Some(suffix)
}

/// Long enough not to be a PM that stands in the wrong place.
fn is_abbreviation(word: &str) -> bool {
    (3..=6).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_alphabetic())
}

fn prefix<'t>(format: &str, text: &'t str) -> Option<(BrokenDownTime, &'t str)> {
    let (parsed, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
    Some((parsed, text.get(length..)?))
}

fn leading_digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

fn digit_runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty())
}

fn day_of(date: Date) -> Day {
    Day((date.duration_since(civil::date(1970, 1, 1)).as_secs() / 86_400) as i32)
}

fn since_midnight(time: Time) -> i64 {
    let seconds = i64::from(time.hour()) * 3600 + i64::from(time.minute()) * 60 + i64::from(time.second());
    seconds * SECOND + i64::from(time.subsec_nanosecond() / 1000)
}
