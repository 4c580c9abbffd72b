//! A stored line read in place. Reports go through millions of them, and need no copy of any.

use std::borrow::Cow;

use super::{Extras, Reading, Span};
use crate::time::Instant;

#[derive(Debug, thiserror::Error)]
#[error("a stored reading cannot be read")]
pub struct DamagedLine;

/// One version of one reading.
#[derive(Clone, Copy, Debug)]
pub struct Row<'t> {
    pub line: &'t str,
    pub at: Instant,
    pub counter: Option<u64>,
    pub arrival: Option<Instant>,
    pub assumed: bool,
    pub signals: &'t str,
    is_kept: bool,
    extras: &'t str,
}

/// The members of a line's JSON array, one after the other.
struct Fields<'t> {
    line: &'t str,
    next: usize,
}

impl<'t> Fields<'t> {
    #[inline(always)]
    fn json(&mut self) -> Option<&'t str> {
        let end = end_of_value(self.line.as_bytes(), self.next);
        self.line.get(std::mem::replace(&mut self.next, end + 1)..end)
    }

    /// Passes over this text if it comes next.
    #[inline(always)]
    fn skip(&mut self, text: &str) -> bool {
        let is_next = self.line.as_bytes().get(self.next..self.next + text.len()) == Some(text.as_bytes());
        self.next += if is_next { text.len() } else { 0 };
        is_next
    }

    /// The outer `None` is a damaged line, the inner one `null`.
    #[inline(always)]
    fn unsigned(&mut self) -> Option<Option<u64>> {
        if self.skip("null,") {
            return Some(None);
        }
        let (bytes, mut number) = (self.line.as_bytes(), 0u64);
        while let Some(digits) = word_at(bytes, self.next).and_then(eight_digits) {
            (number, self.next) = (number.wrapping_mul(100_000_000).wrapping_add(digits), self.next + 8);
        }
        while let digit @ 0..=9 = bytes.get(self.next)?.wrapping_sub(b'0') {
            (number, self.next) = (number.wrapping_mul(10).wrapping_add(digit.into()), self.next + 1);
        }
        self.skip(",").then_some(Some(number))
    }

    #[inline(always)]
    fn signed(&mut self) -> Option<Option<i64>> {
        let is_negative = *self.line.as_bytes().get(self.next)? == b'-';
        self.next += usize::from(is_negative);
        Some(self.unsigned()?.map(|number| if is_negative { (number as i64).wrapping_neg() } else { number as i64 }))
    }
}

/// The instant of a line whose prefix is this long.
pub(super) fn instant_of(line: &str, prefix: usize) -> Option<Instant> {
    Fields { line, next: prefix }.signed()?.map(Instant)
}

impl<'t> Row<'t> {
    /// `fields` stands after the instant.
    #[inline(always)]
    fn read(at: Instant, mut fields: Fields<'t>) -> Option<Self> {
        let line = fields.line;
        // Only numbers lie before the standing.
        fields.next = closing_quote(line.as_bytes(), fields.next);
        let is_kept = fields.skip("\"kept\",") || fields.json().map(|_| false)?;
        let (counter, arrival) = (fields.unsigned()?, fields.signed()?.map(Instant));
        fields.next = closing_quote(line.as_bytes(), fields.next + 1) + 2;
        let (pass, extras) = if fields.skip("null,null,") { ("", "null") } else { (fields.json()?, fields.json()?) };
        let signals = line.get(fields.next..line.len() - "]\n".len())?;
        Some(Self { line, at, counter, arrival, assumed: pass.ends_with("true]"), signals, is_kept, extras })
    }

    /// Its instant, its batch and its place there, and whether a person corrected it. Its versions share these.
    fn identity(&self, prefix: usize) -> Option<([u64; 3], bool)> {
        let mut fields = Fields { line: self.line, next: prefix };
        let numbers = [fields.signed()?? as u64, fields.unsigned()??, fields.unsigned()??];
        let may_be_corrected = self.extras != "null" && self.extras.contains("\"corrections\"");
        Some((numbers, may_be_corrected && !self.extras()?.corrections.is_empty()))
    }

    /// All of it, for the few that are shown.
    pub fn reading(&self) -> Reading {
        Reading::read(self.line).unwrap_or_default()
    }

    /// The Telegraf metric that it is, as JSON.
    pub fn metric(&self) -> Option<&'t str> {
        (self.extras != "null").then_some(())?;
        members(self.extras).find(|(name, _)| *name == "\"metric\"").map(|(_, metric)| metric)
    }

    pub fn extras(&self) -> Option<Extras> {
        (self.extras != "null").then(|| serde_json::from_str(self.extras).ok()).flatten()
    }
}

/// A device's kept readings in a span, by instant, counter and the order in which they were sent. `text` has its lines
/// among others, in the order in which they were written.
pub fn kept_rows<'t>(prefix: &str, text: &'t str, span: &Span) -> Result<Vec<Row<'t>>, DamagedLine> {
    let mut rows = Vec::new();
    add_kept_rows(prefix, text, span, &mut rows).map(|()| rows)
}

pub fn add_kept_rows<'t>(prefix: &str, text: &'t str, span: &Span, rows: &mut Vec<Row<'t>>) -> Result<(), DamagedLine> {
    let (first, mut start, mut is_plain) = (rows.len(), 0, true);
    rows.reserve(text.len() / 100);
    for end in memchr::memchr_iter(b'\n', text.as_bytes()) {
        let mut fields = Fields { line: &text[std::mem::replace(&mut start, end + 1)..=end], next: 0 };
        if fields.skip(prefix) {
            let at = Instant(fields.signed().flatten().ok_or(DamagedLine)?);
            if span.contains(&at) {
                let row = Row::read(at, fields).ok_or(DamagedLine)?;
                is_plain &= row.is_kept && rows.last().is_none_or(|last| last.at < at);
                rows.push(row);
            }
        }
    }
    if !is_plain {
        // The sort is stable, so the last version of each comes last.
        rows[first..].sort_by_key(|row| row.at);
        let mut versions = Vec::new();
        for same_instant in rows.split_off(first).chunk_by(|one, other| one.at == other.at) {
            for row in same_instant {
                versions.push((row.identity(prefix.len()).ok_or(DamagedLine)?, *row));
            }
            versions.sort_by_key(|(identity, _)| *identity);
            let (start, current) = (rows.len(), versions.chunk_by(|one, other| one.0 == other.0));
            rows.extend(current.map(|versions| versions[versions.len() - 1].1).filter(|row| row.is_kept));
            rows[start..].sort_by_key(|row| row.counter);
            versions.clear();
        }
    }
    Ok(())
}

/// A byte of 1 in each place of a word, for looking at eight bytes at once.
const EACH_BYTE: u64 = u64::from_le_bytes([1; 8]);

fn word_at(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// Their number, if all eight are digits. Neighbours are joined into pairs, then fours, then the whole.
fn eight_digits(word: u64) -> Option<u64> {
    let digits = word ^ (EACH_BYTE * u64::from(b'0'));
    if (digits | digits.wrapping_add(EACH_BYTE * 6)) & (EACH_BYTE * 0xf0) != 0 {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours & 0xffff) * 10_000 + (fours >> 32))
}

/// Has its lowest set bit in the first byte of `word` that is `byte`.
fn bytes_equal(word: u64, byte: u8) -> u64 {
    let zero_if_equal = word ^ (EACH_BYTE * u64::from(byte));
    zero_if_equal.wrapping_sub(EACH_BYTE) & !zero_if_equal & (EACH_BYTE * 0x80)
}

/// Where the JSON value that starts at `at` ends. It has no white space outside its strings.
#[inline(always)]
fn end_of_value(json: &[u8], mut at: usize) -> usize {
    if json.get(at) == Some(&b'"') {
        return closing_quote(json, at + 1) + 1;
    }
    let mut depth = 0;
    while let Some(byte) = json.get(at) {
        match byte {
            b'"' => at = closing_quote(json, at + 1),
            b'[' | b'{' => depth += 1,
            b']' | b'}' | b',' if depth == 0 => break,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    at
}

#[inline(always)]
fn closing_quote(json: &[u8], mut at: usize) -> usize {
    while let Some(word) = word_at(json, at) {
        let passed = (bytes_equal(word, b'"') | bytes_equal(word, b'\\')).trailing_zeros() as usize / 8;
        at += passed;
        if passed < 8 {
            break;
        }
    }
    while let Some(byte) = json.get(at).filter(|byte| **byte != b'"') {
        at += if *byte == b'\\' { 2 } else { 1 };
    }
    at
}

/// The name and the value of each stored signal, both as JSON.
pub fn members(signals: &str) -> Members<'_> {
    Members(Fields { line: signals, next: 1 })
}

pub struct Members<'t>(Fields<'t>);

impl<'t> Members<'t> {
    /// The next value, if this is its name. That is quicker than finding where a name ends.
    #[inline(always)]
    pub fn next_if_named(&mut self, name: &str) -> Option<&'t str> {
        (self.0.skip(name) && self.0.skip(":")).then(|| self.0.json())?
    }
}

impl<'t> Iterator for Members<'t> {
    type Item = (&'t str, &'t str);

    fn next(&mut self) -> Option<Self::Item> {
        (self.0.next + 1 < self.0.line.len()).then_some(())?;
        let Fields { line, next } = self.0;
        let colon = closing_quote(line.as_bytes(), next + 1) + 1;
        self.0.next = colon + 1;
        Some((line.get(next..colon)?, self.0.json()?))
    }
}

/// The text of a JSON string, or any other JSON as it is.
pub fn text_of(json: &str) -> Cow<'_, str> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) if text.contains('\\') => serde_json::from_str::<String>(json).unwrap_or_default().into(),
        text => text.unwrap_or(json).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::{Id, RecordRef},
        telemetry::{Device, Fold},
    };

    #[test]
    fn a_row_is_what_its_reading_wrote() {
        let signals = r#"{"a\"b":"x,\\\"}","list":[1,{"k":"]"}],"n":-1.5e-7,"ü":true}"#;
        let reading = Reading {
            at: Instant(1_746_504_987_654_321),
            record: RecordRef { batch: Id(7), index: 3 },
            counter: Some(u64::MAX),
            arrival: Some(Instant(9)),
            local_ts: "\"odd\", [stamp]".into(),
            fold: Some(Fold { change: Instant(0), length: 0 }),
            assumed: true,
            signals: signals.into(),
            extras: Some(Extras { metric: Some("a},b".into()), ..Extras::default() }.into()),
            ..Reading::default()
        };
        let (prefix, mut text) = (Device { plant: "p\"".into(), id: "d".into() }.prefix(), String::new());
        reading.write(&prefix, &mut text);
        let rows = kept_rows(&prefix, &text, &(Instant(0)..Instant::MAX)).unwrap();
        let Row { at, counter, arrival, assumed, .. } = rows[0];
        assert_eq!((at, counter, arrival), (reading.at, reading.counter, reading.arrival));
        assert_eq!((assumed, rows[0].signals, rows[0].reading()), (true, signals, reading));
        let names: Vec<_> = members(signals).map(|(name, _)| text_of(name)).collect();
        assert_eq!(names, ["a\"b", "list", "n", "ü"]);
        assert_eq!((members(signals).nth(2), members("{}").count()), (Some(("\"n\"", "-1.5e-7")), 0));
        assert!(kept_rows(&prefix, &text.replace("654", "6:4"), &(Instant(0)..Instant::MAX)).is_err());
    }
}
