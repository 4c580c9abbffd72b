//! Rows that a report adds for its reader: totals, lines of dashes, and units under the header.
//!
//! Only a row that could not have been a record is taken for one. If in doubt it stays, and waits for a person.

use crate::intake::{CsvLayout, Record, Value, rows::Cells};

/// What spreadsheets and ERPs call a total, in lower case.
const TOTALS: [&str; 24] = [
    "total",
    "totals",
    "subtotal",
    "sum",
    "summe",
    "gesamt",
    "gesamtsumme",
    "zwischensumme",
    "endsumme",
    "ergebnis",
    "gesamtergebnis",
    "totaal",
    "subtotaal",
    "eindtotaal",
    "totale",
    "totales",
    "somme",
    "suma",
    "summa",
    "razem",
    "итого",
    "合計",
    "合计",
    "总计",
];

/// Why this row is no record, if it is none. `is_first` says that no record stands between it and the header.
pub fn decoration(record: &Record, raw: &str, layout: &CsvLayout, is_first: bool) -> Option<&'static str> {
    let stamp = record.value("event_ts").or_else(|| record.value("local_ts"))?;
    let stamp = stamp.text().unwrap_or_default();
    if stamp.starts_with(|c: char| c.is_ascii_digit()) && stamp.ends_with(|c: char| c.is_ascii_digit() || c == 'Z') {
        return None;
    }
    if stamp.contains(|c: char| c.is_ascii_digit()) && !names_a_total(stamp) {
        return None;
    }
    let mut cutter = Cells::new(layout.delimiter as u8);
    let cells: Vec<&str> = cutter.of(raw).filter(|cell| !cell.is_empty()).collect();
    if raw.chars().all(|c| c == layout.delimiter || "-=_+*:|–—─\" ".contains(c)) {
        return Some("a line of dashes");
    }
    // A cancel needs no stamp.
    if record.flaw.is_some() || record.value("action").is_some_and(is_own_word) && cells.len() > 2 {
        return None;
    }
    // Ids that the feed's constants give say nothing about the row.
    let ids = record.named[..2].iter().filter(|id| is_own_word(id)).filter_map(Value::text);
    let ids: Vec<&str> = ids.filter(|id| !names_a_total(id)).collect();
    if ids.len() < 2 && cells.iter().any(|cell| names_a_total(cell)) && !is_undated_record(record, &ids, stamp) {
        return Some("a total line");
    }
    let has_numbers = cells.iter().any(|cell| record.numbers.read(cell.trim_start_matches('=')) != Ok(None));
    let signals = record.signals.iter().map(|(_, value)| value);
    let mut measures = record.shape.numeric.iter().filter_map(|name| record.value(name)).chain(signals);
    let has_unit = measures.any(|value| matches!(value, Value::Cell(_)) && !value.is_blank());
    (is_first && ids.is_empty() && !has_numbers && has_unit).then_some("a row of units")
}

/// A row with one id and its own event type may be a movement of a product with "total" in its name.
fn is_undated_record(record: &Record, ids: &[&str], stamp: &str) -> bool {
    let has_type =
        record.value("event_type").is_some_and(|kind| is_own_word(kind) && !kind.text().is_some_and(names_a_total));
    !ids.is_empty() && has_type && !names_a_total(stamp)
}

/// Whether the row itself gives it, and not as a dash or a note in brackets.
fn is_own_word(value: &Value) -> bool {
    matches!(value, Value::Cell(text) | Value::Unlisted(text) if !value.is_blank() && text != "-" && !text.starts_with(['[', '(']))
}

/// `Total`, `Grand total:`, `Total for plant 1000`, `A-1 Total`, or the stars of an SAP list.
fn names_a_total(cell: &str) -> bool {
    let mut words = cell.split(|c: char| c.is_whitespace() || c == ':').filter(|word| !word.is_empty());
    let is_total = |word: &str| {
        let word = word.trim_matches(['*', '.']).to_lowercase();
        word.is_empty() || TOTALS.contains(&word.strip_prefix("sub-").or(word.strip_prefix("sous-")).unwrap_or(&word))
    };
    words.next().is_some_and(is_total) || words.next_back().is_some_and(is_total)
}

/// `Total` or `Grand total`, with nothing that could make it the name of a product.
pub fn is_bare_total(cell: &str) -> bool {
    cell.len() < 32
        && names_a_total(cell)
        && cell.split_whitespace().all(|word| names_a_total(word) || word.eq_ignore_ascii_case("grand"))
}
