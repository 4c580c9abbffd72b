//! What is remembered of an event: what it says, and the reports that it gave.

use std::collections::BTreeMap;

use bigdecimal::BigDecimal;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    event::Statement,
    key::{self, Key},
};
use crate::{model::plain, policy::StepMeaning};

/// It is stored as JSON, so its fields keep their names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub node: String,
    /// As its sender named it.
    pub receiving_entity: Option<String>,
    /// Of the event's bytes, in hex.
    pub(super) sha256: String,
    pub(super) statement: Statement,
    pub(super) lines: Vec<Line>,
    /// Its node has declared it to be an error.
    pub(super) is_withdrawn: bool,
    /// It was booked before entries were kept, so its lines stay as they are.
    pub(super) is_fixed: bool,
    /// How often one of its reports was cancelled. A cancel is final, so later reports need another id.
    pub(super) cancels: u32,
    /// By which it is found.
    pub keys: Vec<Key>,
}

/// The goods of one product, unit and shipment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Line {
    pub asn: Option<String>,
    pub sku: String,
    pub uom: Option<String>,
    /// Absent if no report is made, since other events have counted all of it.
    pub report: Option<Told>,
    /// What it adds to its step's total: all but the items that other events have counted.
    pub stated: String,
    /// Some of its goods have neither a serial number nor a container.
    pub is_loose: bool,
    /// The items that it counts, sorted.
    pub items: Vec<Key>,
    /// The event that has counted some of its goods, or nothing if other steps' totals have.
    pub repeats: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Told {
    pub event_id: String,
    pub quantity: Option<String>,
    /// Why a person has to look at it.
    pub hold: Option<String>,
    pub is_correction: bool,
}

pub(super) fn number(text: &str) -> BigDecimal {
    text.parse().unwrap_or_default()
}

impl Line {
    fn place(&self) -> (Option<String>, String, Option<String>) {
        (self.asn.clone(), self.sku.clone(), self.uom.clone())
    }

    /// What the ledger has of it. `None` while it waits for a person.
    pub fn booked(&self) -> Option<BigDecimal> {
        match &self.report {
            None => Some(BigDecimal::default()),
            Some(told) => told.quantity.as_deref().filter(|_| told.hold.is_none() && self.asn.is_some()).map(number),
        }
    }
}

impl Told {
    /// One product in two units is two reports on one key, and they need two ids.
    pub fn new(id: &str, uom: Option<&str>, quantity: Option<&BigDecimal>, hold: Option<String>) -> Self {
        let event_id = uom.map_or_else(|| id.into(), |uom| format!("{id}#{uom}"));
        Self { event_id, quantity: quantity.map(plain), hold, is_correction: false }
    }
}

impl Entry {
    pub fn key(&self) -> Key {
        key::of_event(&self.node, &self.statement.id)
    }

    /// Takes new lines in place of those whose reports were sent. Returns the reports to send for that, each with
    /// whether it is cancelled.
    pub(super) fn restate(&mut self, mut lines: Vec<Line>) -> Vec<(Line, bool)> {
        // Doubt that arises later does not take back what is booked.
        let waiting = |lines: &[Line]| lines.iter().filter(|line| line.booked().is_none()).count();
        if waiting(&lines) > waiting(&self.lines) {
            return Vec::new();
        }
        let sent = std::mem::take(&mut self.lines).into_iter().filter(|line| line.report.is_some());
        let mut sent: BTreeMap<_, _> = sent.map(|line| (line.place(), line)).collect();
        let mut reports = Vec::new();
        for line in &mut lines {
            let (place, booked) = (line.place(), line.booked());
            let Some(told) = &mut line.report else { continue };
            match sent.remove(&place).and_then(|old| Some((old.booked(), old.report?))) {
                Some((was, old)) if was == booked => {
                    *told = old;
                    continue;
                }
                Some((was, old)) => (told.event_id, told.is_correction) = (old.event_id, was.is_some()),
                None if self.cancels > 0 => told.event_id += &format!("~{}", self.cancels),
                None => {}
            }
            reports.push((line.clone(), false));
        }
        // A report that lacks its ASN is on no line, so no cancel could find it.
        let gone = sent.into_values().filter(|line| line.asn.is_some()).map(|line| (line, true)).collect::<Vec<_>>();
        self.cancels += u32::from(!gone.is_empty());
        self.lines = lines;
        [gone, reports].concat()
    }

    /// Whether an event that comes later can change what it gives.
    pub(super) fn may_change(&self, after_withdrawal: bool) -> bool {
        let is_open = |line: &Line| line.booked().is_none() || (after_withdrawal && line.repeats.is_some());
        let has_own_asn = |line: &Line| line.asn.as_deref() == self.statement.own_asn();
        !self.is_fixed
            && !self.is_withdrawn
            && self.statement.meaning != StepMeaning::Skip
            && (!self.statement.containers.is_empty()
                || self.lines.iter().any(|line| is_open(line) || (self.statement.naming() < 2 && has_own_asn(line))))
    }
}

impl Statement {
    pub fn event_type(&self) -> &'static str {
        if self.meaning == StepMeaning::Receipt { "receipt" } else { "dispatch" }
    }

    /// Those of the events that can bear on it. One that names its shipment looks for those that do not, and not for
    /// all the like shipments of its day.
    pub fn sought_keys(&self, node: &str) -> impl Iterator<Item = Key> {
        let days = match self.naming() {
            _ if !self.moves_loose_goods() => Vec::new(),
            0 => (-1..=1).map(|shift| self.named_day_key(node, shift)).collect(),
            _ => vec![self.day_key(node, 0)],
        };
        self.keys(node).chain(days)
    }

    /// Those by which other events find it.
    pub fn stored_keys(&self, node: &str) -> impl Iterator<Item = Key> {
        self.keys(node).chain((self.naming() > 0 && self.moves_loose_goods()).then(|| self.named_day_key(node, 0)))
    }

    fn moves_loose_goods(&self) -> bool {
        self.meaning != StepMeaning::Skip && self.goods.iter().any(|goods| !goods.is_serialized)
    }

    fn keys(&self, node: &str) -> impl Iterator<Item = Key> {
        let moves = self.meaning != StepMeaning::Skip;
        let transactions = self.despatch_advices.iter().chain(&self.orders).map(|id| key::of_transaction(id));
        let items = self.goods.iter().filter(|goods| goods.is_serialized).map(|goods| goods.key);
        let containers = self.containers.iter().chain(&self.parent).map(|container| container.key);
        let days = (-1..=1).filter(|_| self.naming() == 0).map(move |shift| self.day_key(node, shift));
        let of_movement = transactions.chain(items).chain(days).filter(move |_| moves);
        [key::of_event(node, &self.id)].into_iter().chain(containers).chain(of_movement)
    }

    /// Finds an event that names no transaction, by its goods and its day.
    pub fn day_key(&self, node: &str, shift: i32) -> Key {
        let day = (self.instant.utc_day().0 + shift).to_string();
        key::joined(key::of(&["day", node, self.event_type(), &day]), &self.goods_key().to_le_bytes())
    }

    /// The same for one that names a transaction.
    pub fn named_day_key(&self, node: &str, shift: i32) -> Key {
        key::joined(self.day_key(node, shift), b"named")
    }

    /// Its lines by its own words alone: an SSCC counts as a product, and no other event counts at all. That is how
    /// events were booked before entries were kept.
    pub fn plain_lines(&self) -> Vec<Line> {
        let mut totals = BTreeMap::new();
        let goods = self.goods.iter().map(|it| (&it.sku, &it.uom, it.quantity, it.is_serialized.then_some(it.key)));
        let containers = self.containers.iter().map(|it| (&it.identifier, &None, Some(1.into()), None));
        for (sku, uom, quantity, item) in goods.chain(containers) {
            let (total, items) = totals.entry((sku, uom)).or_insert((Some(BigDecimal::default()), Vec::new()));
            *total = total.take().zip(quantity).map(|(total, quantity)| total + quantity.wide());
            items.extend(item);
        }
        let lines = totals.into_iter().map(|((sku, uom), (total, items))| Line {
            asn: self.own_asn().map(String::from),
            sku: sku.clone(),
            uom: uom.clone(),
            report: Some(Told::new(&self.id, uom.as_deref(), total.as_ref(), None)),
            stated: total.as_ref().map(plain).unwrap_or_default(),
            is_loose: total != Some(BigDecimal::from(items.len() as u64)),
            items: items.into_iter().sorted().collect(),
            repeats: None,
        });
        lines.collect()
    }
}
