//! A stored line read in place. Reports go through millions of them, and need no copy of any.

use std::borrow::Cow;

use super::{Extras, Reading, Span};
use crate::{
    model::{Id, RecordRef},
    time::Instant,
};

#[derive(Debug, thiserror::Error)]
#[error("a stored reading cannot be read")]
pub struct DamagedLine;

/// One version of one reading.
#[derive(Clone, Copy, Debug)]
pub struct Row<'t> {
    pub line: &'t str,
    pub at: Instant,
    pub record: RecordRef,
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
    fn json(&mut self) -> Option<&'t str> {
        let end = end_of_value(self.line.as_bytes(), self.next);
        self.line.get(std::mem::replace(&mut self.next, end + 1)..end)
    }

    /// The outer `None` is a damaged line, the inner one `null`.
    fn unsigned(&mut self) -> Option<Option<u64>> {
        let (bytes, mut number) = (self.line.as_bytes(), 0u64);
        if *bytes.get(self.next)? == b'n' {
            self.next += "null,".len();
            return Some(None);
        }
        while let digit @ 0..=9 = bytes.get(self.next)?.wrapping_sub(b'0') {
            (number, self.next) = (number.wrapping_mul(10).wrapping_add(digit.into()), self.next + 1);
        }
        self.next += 1;
        (bytes[self.next - 1] == b',').then_some(Some(number))
    }

    fn signed(&mut self) -> Option<Option<i64>> {
        let is_negative = *self.line.as_bytes().get(self.next)? == b'-';
        self.next += usize::from(is_negative);
        Some(self.unsigned()?.map(|number| if is_negative { (number as i64).wrapping_neg() } else { number as i64 }))
    }
}

impl<'t> Row<'t> {
    /// `fields` stands after the instant.
    fn read(at: Instant, mut fields: Fields<'t>) -> Option<Self> {
        let record = RecordRef { batch: Id(fields.unsigned()??), index: fields.unsigned()?? as u32 };
        let (_received, standing) = (fields.signed()?, fields.json()?);
        let (counter, arrival) = (fields.unsigned()?, fields.signed()?.map(Instant));
        let (_local_ts, pass, extras) = (fields.json()?, fields.json()?, fields.json()?);
        let (line, is_kept, assumed) = (fields.line, standing == "\"kept\"", pass.ends_with("true]"));
        let signals = line.get(fields.next..)?.strip_suffix("]\n")?;
        Some(Self { line, at, record, counter, arrival, assumed, signals, is_kept, extras })
    }

    /// All of it, for the few that are shown.
    pub fn reading(&self) -> Reading {
        Reading::read(self.line).unwrap_or_default()
    }

    pub fn extras(&self) -> Option<Extras> {
        (self.extras != "null").then(|| serde_json::from_str(self.extras).ok()).flatten()
    }

    fn is_corrected(&self) -> bool {
        self.extras().is_some_and(|extras| !extras.corrections.is_empty())
    }
}

/// A device's kept readings in a span, by instant, counter and the order in which they were sent. `text` has its lines
/// among others, in the order in which they were written.
pub fn kept_rows<'t>(prefix: &str, text: &'t str, span: &Span) -> Result<Vec<Row<'t>>, DamagedLine> {
    let (mut rows, mut start) = (Vec::with_capacity(text.len() / 100), 0);
    for end in memchr::memchr_iter(b'\n', text.as_bytes()) {
        let line = &text[std::mem::replace(&mut start, end + 1)..=end];
        if line.starts_with(prefix) {
            let mut fields = Fields { line, next: prefix.len() };
            let at = Instant(fields.signed().flatten().ok_or(DamagedLine)?);
            if span.contains(&at) {
                rows.push(Row::read(at, fields).ok_or(DamagedLine)?);
            }
        }
    }
    if !rows.is_sorted_by(|one, next| one.at < next.at) {
        rows.sort_by(|one, other| {
            let by_correction = || one.is_corrected().cmp(&other.is_corrected());
            (one.at, one.record).cmp(&(other.at, other.record)).then_with(by_correction)
        });
        rows.dedup_by(|later, earlier| {
            let is_same = (later.at, later.record) == (earlier.at, earlier.record)
                && later.is_corrected() == earlier.is_corrected();
            if is_same {
                *earlier = *later;
            }
            is_same
        });
        rows.chunk_by_mut(|one, other| one.at == other.at).for_each(|rows| rows.sort_by_key(|row| row.counter));
    }
    rows.retain(|row| row.is_kept);
    Ok(rows)
}

/// Where the JSON value that starts at `at` ends. It has no white space outside its strings.
fn end_of_value(json: &[u8], mut at: usize) -> usize {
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

fn closing_quote(json: &[u8], mut at: usize) -> usize {
    while let Some(byte) = json.get(at).filter(|byte| **byte != b'"') {
        at += if *byte == b'\\' { 2 } else { 1 };
    }
    at
}

/// The name and the value of each stored signal, both as JSON.
pub fn members(signals: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut next = 1;
    std::iter::from_fn(move || {
        let colon = closing_quote(signals.as_bytes(), next + 1) + 1;
        let end = end_of_value(signals.as_bytes(), colon + 1);
        Some((signals.get(std::mem::replace(&mut next, end + 1)..colon)?, signals.get(colon + 1..end)?))
    })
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
    use crate::telemetry::{Device, Fold};

    #[test]
    fn a_row_is_what_its_reading_wrote() {
        let signals = r#"{"a\"b":"x,\\\"}","list":[1,{"k":"]"}],"n":-1.5e-7,"ü":true}"#;
        let reading = Reading {
            at: Instant(5),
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
        let rows = kept_rows(&prefix, &text, &(Instant(0)..Instant(6))).unwrap();
        let Row { at, record, counter, arrival, assumed, .. } = rows[0];
        assert_eq!((at, record, counter, arrival), (reading.at, reading.record, reading.counter, reading.arrival));
        assert_eq!((assumed, rows[0].signals, rows[0].reading()), (true, signals, reading));
        let names: Vec<_> = members(signals).map(|(name, _)| text_of(name)).collect();
        assert_eq!(names, ["a\"b", "list", "n", "ü"]);
        assert_eq!((members(signals).nth(2), members("{}").count()), (Some(("\"n\"", "-1.5e-7")), 0));
        assert!(kept_rows(&prefix, &text.replace(",7,", ",x,"), &(Instant(0)..Instant(6))).is_err());
    }
}
