//! A partner's codes: what they stand for, and which of them negate or skip a row.

use foldhash::{HashMap, HashSet};

use super::{Record, Value, same_column};
use crate::{
    model::{Name, Shape, canonical_id, quoted},
    policy::Feed,
};

pub(super) const SKIPPED_BY_FEED: &str = "the feed skips rows whose";

/// Finds a code as it is spelled, or else whatever its letter case and the zeros that a spreadsheet drops.
struct Table<T> {
    exact: HashMap<Name, T>,
    /// `None` where two codes that mean different things would be one.
    loose: HashMap<Name, Option<T>>,
}

impl<T: Clone + PartialEq> Table<T> {
    fn new(codes: impl Iterator<Item = (Name, T)>) -> Self {
        let (exact, mut loose): (HashMap<_, _>, HashMap<_, Option<T>>) = (codes.collect(), HashMap::default());
        for (code, meaning) in &exact {
            loose.entry(canonical_id(code)).or_insert_with(|| Some(meaning.clone())).take_if(|first| first != meaning);
        }
        Self { exact, loose }
    }

    fn get(&self, code: &str) -> Option<&T> {
        self.exact.get(code).or_else(|| self.loose.get(&canonical_id(code))?.as_ref())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Skip,
    Negate,
}

/// One column of `skip_when` or `negate_when`.
struct Condition {
    column: Name,
    effect: Effect,
    /// False for a code that the feed lists only elsewhere, so that `A` is not taken for `a` where it has both.
    holds_for: Table<bool>,
    /// What the record being read has in the column.
    seen: Name,
}

#[derive(Default)]
pub(super) struct Codes {
    /// Each with its field, and the column to name if two rows differ only in their code.
    values: Vec<(usize, Name, Table<Name>)>,
    conditions: Vec<Condition>,
}

impl Codes {
    pub fn new(shape: &Shape, feed: &Feed) -> Self {
        let values = shape.fields.iter().enumerate().filter_map(|(field, name)| {
            let codes = feed.values.get(*name)?.iter().map(|(code, value)| (code.trim().into(), value.text()));
            let column = feed.columns.get(*name).map_or((*name).into(), |columns| columns.names().join(" ").into());
            Some((field, column, Table::new(codes)))
        });
        let values: Vec<(usize, Name, Table<Name>)> = values.collect();
        let rules = [(Effect::Skip, &feed.skip_when), (Effect::Negate, &feed.negate_when)];
        let conditions = rules.into_iter().flat_map(|(effect, rule)| rule.iter().map(move |listed| (effect, listed)));
        let conditions = conditions.map(|(effect, (column, codes))| {
            let codes: HashSet<Name> = codes.iter().map(|code| code.text().trim().into()).collect();
            let tables = values.iter().filter(|(_, coded, _)| same_column(coded, column));
            let others = tables.flat_map(|(.., table)| table.exact.keys().cloned());
            let holds_for = Table::new(others.chain(codes.clone()).map(|code| (code.clone(), codes.contains(&code))));
            Condition { column: column.into(), effect, holds_for, seen: Name::default() }
        });
        Self { conditions: conditions.collect(), values }
    }

    /// The conditions that look at this column.
    pub fn conditions_on(&self, column: &str) -> impl Iterator<Item = usize> {
        (0..self.conditions.len()).filter(move |at| same_column(&self.conditions[*at].column, column))
    }

    pub fn see(&mut self, condition: usize, value: &Value) {
        self.conditions[condition].seen = value.text().unwrap_or_default().trim().into();
    }

    /// Puts the meaning of each code in its place. The feed's constants are no codes, and come later.
    pub fn translate(&self, record: &mut Record) {
        for (field, column, table) in &self.values {
            let value = &mut record.named[*field];
            let code = Name::from(value.text().unwrap_or_default().trim());
            match table.get(&code) {
                Some(meaning) if meaning.is_empty() => *value = Value::Missing,
                Some(meaning) => *value = Value::Text(meaning.clone()),
                None if code.is_empty() => continue,
                None => *value = Value::Unlisted(code.clone()),
            }
            if !record.shape.has_signals {
                record.note_unread(column, &canonical_id(&code));
            }
        }
    }

    /// Skips or negates the record if any of the columns has a listed code, and forgets what it saw.
    pub fn apply_conditions(&mut self, record: &mut Record) {
        let mut negates = false;
        for condition in &mut self.conditions {
            let seen = std::mem::take(&mut condition.seen);
            // The cells of a broken row may have moved to other columns.
            if condition.holds_for.get(&seen) != Some(&true) || record.flaw.is_some() {
                continue;
            }
            negates |= condition.effect == Effect::Negate;
            if condition.effect == Effect::Skip {
                let cause = format!("{SKIPPED_BY_FEED} {} is {}", condition.column, quoted(&seen));
                record.spoil(&cause);
                record.skip = Some(cause);
            }
        }
        if negates {
            let fields = record.shape.fields.iter().zip(&mut record.named);
            fields.filter(|(name, _)| record.shape.numeric.contains(name)).for_each(|(_, value)| negate(value));
        }
    }
}

/// Changes the text itself, so that a reversal never looks like its original sent again.
fn negate(value: &mut Value) {
    if value.is_blank() {
        return;
    }
    if let Value::Text(text) | Value::Cell(text) | Value::Number(text) = value {
        let number = text.trim();
        let bracketed = || number.strip_prefix('(')?.strip_suffix(')');
        *text = match number.strip_prefix(['-', '−']).or_else(|| number.strip_suffix('-')).or_else(bracketed) {
            Some(unsigned) if unsigned.starts_with(|c: char| c.is_ascii_digit() || ".,".contains(c)) => unsigned.into(),
            _ => compact_str::format_compact!("-{}", number.strip_prefix('+').unwrap_or(number)),
        };
    }
}
