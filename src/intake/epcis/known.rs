//! The events that are known, indexed for the questions that a new one raises.

use std::collections::{BTreeMap, BTreeSet};

use bigdecimal::BigDecimal;
use foldhash::{HashMap, HashSet};

use super::{
    entry::{Entry, number},
    event::Statement,
    key::{self, Key},
};
use crate::{policy::StepMeaning, time::Instant};

/// Places among the entries, in order of their events' time.
pub(super) type Timeline = BTreeSet<(Instant, usize)>;

/// A report in the ledger.
pub struct StoredReport {
    pub asn: String,
    pub sku: String,
    pub event_type: String,
    pub event_id: String,
    pub quantity: BigDecimal,
}

/// What one node has said of one product on one shipment, as dispatches or as receipts.
#[derive(Default)]
pub(super) struct Account {
    pub stated_by_step: BTreeMap<String, BigDecimal>,
    /// Less what was voided.
    pub booked: BigDecimal,
    pub voided: BigDecimal,
    pub last_void: Option<Instant>,
    pub loose_lines: i64,
}

/// By node and event type.
pub(super) type Accounts = BTreeMap<(String, &'static str), Account>;

#[derive(Default)]
pub(super) struct Known {
    pub entries: Vec<Entry>,
    pub by_id: HashMap<Key, usize>,
    /// The movements that count an item.
    pub by_item: HashMap<Key, Timeline>,
    /// The aggregations that fill or empty a container.
    pub by_container: HashMap<Key, Timeline>,
    /// The movements that name an order and one despatch advice, by order and product.
    pub by_order: HashMap<Key, Timeline>,
    /// The movements that say the same of the same goods at the same instant, by their event's type.
    pub by_substance: HashMap<Key, BTreeMap<String, BTreeSet<usize>>>,
    /// The `likeness` of each event with no id that was declared an error before it came.
    pub declared_ahead: HashSet<Key>,
    /// How many movements each step has, by their goods, their day and whether they name a transaction.
    pub by_day: HashMap<Key, BTreeMap<String, i64>>,
    pub accounts: HashMap<Key, Accounts>,
    /// The sender's reports in the ledger, by `line_key`.
    pub stored: HashMap<Key, Vec<StoredReport>>,
    /// The ids of the reports that entries gave.
    pub report_ids: HashSet<Key>,
}

pub(super) fn line_key(asn: &str, sku: &str, uom: Option<&str>) -> Key {
    key::of(&[asn, sku, uom.unwrap_or_default()])
}

pub(super) fn substance(node: &str, statement: &Statement) -> Key {
    let asn = statement.own_asn().filter(|_| statement.naming() > 0).unwrap_or_default();
    let said = key::of(&[node, statement.meaning.into(), asn, &statement.instant.0.to_string()]);
    key::joined(said, &statement.goods_key().to_le_bytes())
}

/// Finds an event with no id from its other binding, in which the id that is made from its text is another.
pub(super) fn likeness(node: &str, statement: &Statement, in_xml: bool) -> Key {
    let binding = if in_xml { "xml" } else { "json" };
    key::joined(key::of(&[binding, &statement.kind, &statement.step]), &substance(node, statement).to_le_bytes())
}

fn toggle<T: Ord>(set: &mut BTreeSet<T>, value: T, sign: i64) {
    if sign > 0 {
        set.insert(value)
    } else {
        set.remove(&value)
    };
}

impl Known {
    pub fn push(&mut self, entry: Entry) -> usize {
        let at = self.entries.len();
        self.by_id.insert(entry.key(), at);
        self.entries.push(entry);
        self.add(at);
        at
    }

    pub fn add(&mut self, at: usize) {
        self.index(at, 1);
    }

    /// The entry stays, and counts for nothing until it is added again.
    pub fn remove(&mut self, at: usize) {
        self.index(at, -1);
    }

    fn index(&mut self, at: usize, sign: i64) {
        let Entry { node, statement, lines, is_withdrawn, is_fixed, .. } = &self.entries[at];
        let reports = lines.iter().filter_map(|line| line.report.as_ref());
        self.report_ids.extend(reports.map(|told| key::of_event(node, &told.event_id)));
        let place = (statement.instant, at);
        if *is_withdrawn {
            self.declared_ahead
                .extend((*is_fixed && statement.lacks_id()).then(|| likeness(node, statement, statement.is_xml)));
            return;
        }
        if let Some(container) = statement.packs() {
            toggle(self.by_container.entry(container.key).or_default(), place, sign);
        }
        if lines.iter().any(|line| line.report.is_some()) {
            let kinds = self.by_substance.entry(substance(node, statement)).or_default();
            toggle(kinds.entry(statement.kind.clone()).or_default(), at, sign);
        }
        if !lines.is_empty() && statement.meaning != StepMeaning::Void {
            let day =
                if statement.naming() == 0 { statement.day_key(node, 0) } else { statement.named_day_key(node, 0) };
            let steps = self.by_day.entry(day).or_default();
            *steps.entry(statement.step.clone()).or_default() += sign;
        }
        for line in lines {
            let (Some(asn), Some(booked)) = (&line.asn, line.booked()) else { continue };
            line.items.iter().for_each(|item| toggle(self.by_item.entry(*item).or_default(), place, sign));
            for order in statement.orders.iter().filter(|_| statement.naming() == 2) {
                toggle(self.by_order.entry(line_key(order, &line.sku, None)).or_default(), place, sign);
            }
            let accounts = self.accounts.entry(line_key(asn, &line.sku, line.uom.as_deref())).or_default();
            let account = accounts.entry((node.clone(), statement.event_type())).or_default();
            account.booked += &booked * sign;
            account.loose_lines += i64::from(line.is_loose) * sign;
            if statement.meaning == StepMeaning::Void {
                account.voided -= booked * sign;
                account.last_void = account.last_void.max(Some(statement.instant));
            } else {
                *account.stated_by_step.entry(statement.step.clone()).or_default() += number(&line.stated) * sign;
            }
        }
    }

    /// The node's reports on a line that no entry gave: they came as JSON or CSV, or before entries were kept.
    pub fn other_reports(&self, entry: &Entry, asn: &str, sku: &str) -> impl Iterator<Item = &StoredReport> {
        let stored = self.stored.get(&key::of(&[&entry.node, asn, sku])).into_iter().flatten();
        stored.filter(|report| {
            report.event_type == entry.statement.event_type()
                && !self.report_ids.contains(&key::of_event(&entry.node, &report.event_id))
        })
    }
}
