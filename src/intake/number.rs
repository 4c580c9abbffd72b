//! Numbers as people write them, without ever guessing what a separator means.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use utoipa::ToSchema;

use crate::model::{DecimalMark, Name};

/// What the numbers of a file show about its decimal mark.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum MarkEvidence {
    #[default]
    None,
    Point,
    Comma,
    Both,
}

impl MarkEvidence {
    pub fn of(text: &str) -> Self {
        // "1." is an ordinal more often than a number.
        if !text.contains(['.', ',']) || text.ends_with(['.', ',']) {
            return Self::None;
        }
        match (spell(text, DecimalMark::Point), spell(text, DecimalMark::Comma)) {
            (Some(_), None) => Self::Point,
            (None, Some(_)) => Self::Comma,
            _ => Self::None,
        }
    }

    /// Leaves out what only grouping shows: in a column of unknown meaning, 1.234.567 may be any reference.
    pub(super) fn of_fraction(text: &str) -> Self {
        match Self::of(text) {
            Self::Point if text.contains('.') => Self::Point,
            Self::Comma if text.contains(',') => Self::Comma,
            _ => Self::None,
        }
    }

    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, one) | (one, Self::None) => one,
            (one, other) if one == other => one,
            _ => Self::Both,
        }
    }

    pub fn is_none(&self) -> bool {
        *self == Self::None
    }
}

/// How one file's numbers are read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Numbers {
    pub declared: Option<DecimalMark>,
    pub evidence: MarkEvidence,
    /// In JSON and in comma-separated files, `2.250` has a decimal point unless the file shows otherwise.
    pub point_is_usual: bool,
}

impl Numbers {
    /// The spelling that JSON would use. `Ok(None)` if the text is no number at all.
    pub fn read(&self, text: &str) -> Result<Option<Name>, &'static str> {
        let (point, comma) = (spell(text, DecimalMark::Point), spell(text, DecimalMark::Comma));
        if point == comma {
            return Ok(point);
        }
        match (self.declared, self.evidence) {
            (Some(DecimalMark::Point), _) => point.map(Some).ok_or("does not fit the feed's decimal_mark, a point"),
            (Some(DecimalMark::Comma), _) => comma.map(Some).ok_or("does not fit the feed's decimal_mark, a comma"),
            _ if point.is_none() || comma.is_none() => Ok(point.or(comma)),
            (_, MarkEvidence::Point) => Ok(point),
            (_, MarkEvidence::Comma) => Ok(comma),
            (_, MarkEvidence::None) if self.point_is_usual && text.contains('.') => Ok(point),
            _ => Err("can be read two ways; set the feed's decimal_mark"),
        }
    }
}

/// Whether the rest of the file could change how this text is read.
pub(super) fn has_two_readings(text: &str) -> bool {
    // Only a separator before exactly three last digits can be either kind.
    let digits = text.trim_end().trim_end_matches([')', '-']).as_bytes();
    digits.len() > 4
        && matches!(digits[digits.len() - 4], b'.' | b',')
        && spell(text, DecimalMark::Point).is_some()
        && spell(text, DecimalMark::Comma).is_some()
}

fn spell(text: &str, mark: DecimalMark) -> Option<Name> {
    let text = text.trim();
    let bracketed = || text.strip_prefix('(')?.strip_suffix(')');
    let negative = text.strip_prefix(['-', '−']).or_else(|| text.strip_suffix('-')).or_else(bracketed);
    let unsigned = negative.or_else(|| text.strip_prefix('+')).unwrap_or(text);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.' || c == ',') {
        return None;
    }
    let (mark, other) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let (mantissa, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let power = exponent.get(1..).map(|power| power.strip_prefix(['+', '-']).unwrap_or(power));
    let well_formed = is_digits(fraction)
        && !(whole.is_empty() && fraction.is_empty())
        && power.is_none_or(|power| !power.is_empty() && is_digits(power))
        && (is_digits(whole) || (exponent.is_empty() && is_grouped(whole, other)));
    if !well_formed {
        return None;
    }
    let mut spelled = Name::const_new(if negative.is_some() { "-" } else { "" });
    spelled.extend(whole.chars().filter(char::is_ascii_digit));
    if whole.is_empty() {
        spelled.push('0');
    }
    if !fraction.is_empty() {
        spelled.push('.');
        spelled.push_str(fraction);
    }
    spelled.push_str(exponent);
    Some(spelled)
}

/// Thousands in threes, or the Indian way (12,34,567), with one kind of separator.
fn is_grouped(whole: &str, other_mark: char) -> bool {
    let separators = [other_mark, ' ', '\u{a0}', '\u{202f}', '\'', '’'];
    let Some(separator) = whole.chars().find(|c| separators.contains(c)) else { return false };
    let groups: SmallVec<[&str; 8]> = whole.split(separator).collect();
    let [first, middle @ .., last] = groups.as_slice() else { return false };
    groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit()))
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && last.len() == 3
        && (middle.iter().all(|group| group.len() == 3)
            || (separator == ',' && first.len() < 3 && middle.iter().all(|group| group.len() == 2)))
        && whole.parse::<Ipv4Addr>().is_err()
}
