//! Two layouts in which a record's keys are not simply its signals: Telegraf's metrics, and a row for each tag.

use std::ops::Range;

use compact_str::format_compact;

use super::same_column;
use crate::{
    intake::{Record, Value},
    model::{MAX_ID_BYTES, Name, quoted},
};

/// Where a Telegraf metric's tags and fields lie among the record's signals.
#[derive(Default)]
pub struct Metric {
    pub tags: Range<usize>,
    pub fields: Option<Range<usize>>,
}

impl Metric {
    /// Names the metric by its name and its tags. Telegraf lets a tag, a field and the metric's own `name` share a key,
    /// as its modbus input does, so the later ones get a suffix.
    pub fn name(self, record: &mut Record) {
        let (Self { tags, fields: Some(fields) }, signals) = (self, &mut record.signals) else { return };
        let own = (0..signals.len()).find(|at| signals[*at].0 == "name" && !tags.contains(at) && !fields.contains(at));
        // The agent's host says nothing about what was measured.
        let parts = own.into_iter().chain(tags.clone().filter(|at| signals[*at].0 != "host"));
        let mut name = Name::default();
        for part in parts.filter_map(|at| signals[at].1.text()) {
            name.extend([if name.is_empty() { "" } else { "." }, part]);
        }
        record.metric = Some(name);
        let clash = |signals: &[(Name, Value)], at: usize, other: usize| {
            signals[other].0 == signals[at].0 && signals[other].1 != signals[at].1
        };
        for at in tags {
            if own.into_iter().chain(fields.clone()).any(|other| clash(signals, at, other)) {
                signals[at].0.push_str("_tag");
            }
        }
        for at in fields {
            if own.is_some_and(|own| clash(signals, at, own)) {
                signals[at].0 = format_compact!("{}_field", signals[at].0);
            }
        }
    }
}

/// Makes one signal of the two columns that hold its name and its value.
pub fn join_tag(record: &mut Record, [name_column, value_column]: &[String; 2]) {
    let mut take = |column: &str| {
        let place = record.signals.iter().position(|(name, _)| same_column(name, column));
        place.map(|place| record.signals.remove(place).1).unwrap_or_default()
    };
    let (name, value) = (take(name_column), take(value_column));
    match name.text().map(str::trim).filter(|name| !name.is_empty()) {
        Some(name) if name.len() <= MAX_ID_BYTES => record.signals.push((name.into(), value)),
        Some(name) => record.spoil(format!("the name {} is longer than {MAX_ID_BYTES} bytes", quoted(name))),
        None => record.spoil(format!("{} is missing, so the value has no signal", quoted(name_column))),
    }
}
