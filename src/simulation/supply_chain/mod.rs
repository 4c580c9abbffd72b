//! Shipments between six warehouses, what three kinds of system report about them, and what really happened.
//!
//! Warehouses scan pallets and write bare local time. The ERP posts most movements, in UTC. The carrier scans some and
//! writes an offset. Every clock is a few seconds off, and every system delivers late and sometimes twice. [`Habits`]
//! adds the ways in which real systems tell one delivery differently.

mod products;
mod score;
mod senders;
#[cfg(test)]
mod tests;
mod world;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    model::Name,
    time::{DAY, Day, Instant, SECOND},
};
pub use products::Product;
pub use score::Score;
pub use senders::{SITES, Site};

/// The `posting_lag_s` that covers every posting of the ERP.
pub const POSTING_LAG_S: i64 = 4 * DAY / SECOND;

/// Without any, all systems report pallet for pallet, at once, in eaches and under the same ids.
#[derive(Clone, Copy, Debug, Default)]
pub struct Habits {
    /// A line comes on several pallets, sometimes on two trucks. The ERP posts a truck's total, or splits it its own
    /// way, and alone knows the price.
    pub sums: bool,
    /// The ERP posts up to three days after the scan, also across a month end, and for two entities gives only a date.
    pub posting_lag: bool,
    /// The ERP pads ids with zeros and writes `ST`. The carrier writes ids in lower case, and `PCE`.
    pub spellings: bool,
    /// Two warehouses count in cases.
    pub cases: bool,
    /// One warehouse has product codes of its own. Without the catalog its movements are booked twice.
    pub own_codes: bool,
    /// Three warehouses send a file each night, and one of those has lots but no row ids.
    pub nightly_files: bool,
    /// The ERP reverses a wrong posting and posts again. A warehouse corrects or cancels a wrong scan.
    pub slips: bool,
    /// A warehouse's feed is down. It catches up days later, or a truck's scans never come.
    pub outages: bool,
    /// Part of a delivery goes back, as a negative receipt or as a `return`.
    pub returns: bool,
}

impl Habits {
    pub const ALL: Self = Self {
        sums: true,
        posting_lag: true,
        spellings: true,
        cases: true,
        own_codes: true,
        nightly_files: true,
        slips: true,
        outages: true,
        returns: true,
    };
    /// All that a policy of ranks and zones must survive with no wrong booking.
    pub const WITHOUT_OWN_CODES: Self = Self { own_codes: false, ..Self::ALL };
}

#[derive(Clone, Copy, Debug)]
pub struct Scenario {
    /// The simulation ends with the shipment that reaches this many reports.
    pub reports: usize,
    /// Every stamp lies within `days` of `start`. With all habits a shipment needs 21 days.
    pub start: Instant,
    pub days: u32,
    /// How many products there are to ship. At least 8.
    pub products: u32,
    pub habits: Habits,
    /// The share of deliveries that one system miscounts, posts twice or stamps an hour off.
    pub fault_rate: f64,
    pub seed: u64,
}

impl Scenario {
    /// No habits. Seven weeks from 2025-09-20, in which three of the sites change their clocks, with 1% faults.
    pub fn new(reports: usize, seed: u64) -> Self {
        let start = Instant(1_758_326_400 * SECOND);
        Self { reports, start, days: 49, products: 40_000, habits: Habits::default(), fault_rate: 0.01, seed }
    }

    /// The same weeks with every habit, and few enough products that each is shipped several times.
    pub fn realistic(reports: usize, seed: u64) -> Self {
        Self { habits: Habits::ALL, products: (reports / 200).clamp(8, 40_000) as u32, ..Self::new(reports, seed) }
    }
}

/// Serializes to the record that the service takes.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event_id: Option<Name>,
    pub sku_id: Name,
    pub asn_id: Name,
    pub event_type: &'static str,
    pub source_node: &'static str,
    pub receiving_entity: &'static str,
    pub event_ts: String,
    pub quantity: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uom: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lot: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub amount: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub currency: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<&'static str>,
    /// What it is about, whatever its system calls that.
    #[serde(skip)]
    pub product: Product,
    /// When its system delivers it.
    #[serde(skip)]
    pub arrives: Instant,
}

impl Report {
    pub const COLUMNS: &[&str] = &[
        "event_id",
        "sku_id",
        "asn_id",
        "event_type",
        "source_node",
        "receiving_entity",
        "event_ts",
        "quantity",
        "uom",
        "lot",
        "amount",
        "currency",
        "action",
    ];
}

/// A line and an event type, under the ids that the catalog and the warehouses use.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub sku_id: Name,
    pub asn_id: Name,
    pub event_type: Name,
}

/// What physically happened on one key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Truth {
    pub receiving_entity: &'static str,
    /// Each pallet's fiscal day, by the warehouse's clock, and its eaches. Where nothing was ever scanned, each
    /// posting's.
    pub movements: Vec<(Day, i64)>,
    pub dispute: Dispute,
}

/// Whether a key's reports call for a person.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dispute {
    #[default]
    Needless,
    /// A stamp lies in a repeated hour, which another report may or may not settle.
    Allowed,
    /// The systems really disagree.
    Needed,
}

#[derive(Default)]
pub struct SupplyChain {
    /// In order of arrival.
    pub reports: Vec<Report>,
    pub truth: BTreeMap<Key, Truth>,
    /// Those that were shipped.
    pub products: BTreeSet<Product>,
}

impl SupplyChain {
    pub fn simulate(scenario: Scenario) -> Self {
        world::World::new(scenario).run()
    }

    /// A policy of ranks and zones alone.
    pub fn policy() -> Value {
        let mut policy =
            json!({"nodes": {"erp": {"trust_rank": 20, "timezone": "UTC"}, "carrier": {"trust_rank": 10}}});
        for Site { entity, node, zone, currency, .. } in SITES {
            policy["nodes"][node] = json!({"trust_rank": 30, "timezone": zone});
            policy["entities"][entity] = json!({"fiscal_zone": zone, "currency": currency});
        }
        policy
    }

    /// The policy that also knows of the ERP's lag. With [`Self::catalog`], the set-up is complete.
    pub fn set_up_policy() -> Value {
        let mut policy = Self::policy();
        policy["nodes"]["erp"]["posting_lag_s"] = POSTING_LAG_S.into();
        policy
    }

    /// The body for `POST /v1/products`.
    pub fn catalog(&self) -> Value {
        json!({"products": self.products.iter().map(|product| product.catalog_entry()).collect::<Value>()})
    }

    /// The reports as JSON arrays of at most `size`.
    pub fn batches(&self, size: usize) -> impl Iterator<Item = Vec<u8>> {
        self.reports.chunks(size).map(|batch| serde_json::to_vec(batch).expect("reports are plain data"))
    }

    /// Each line as a supply chain of its own, which is as small as a failing example gets.
    pub fn lines(&self) -> impl Iterator<Item = Self> {
        let mut lines: BTreeMap<(Name, Name), Self> = BTreeMap::new();
        for report in &self.reports {
            let line = lines.entry((report.product.sku_id(), report.asn_id.to_uppercase())).or_default();
            line.reports.push(report.clone());
            line.products.insert(report.product);
        }
        for (key, truth) in &self.truth {
            lines.entry((key.sku_id.clone(), key.asn_id.clone())).or_default().truth.insert(key.clone(), truth.clone());
        }
        lines.into_values()
    }

    /// Adds the shipments of a simulation with another seed.
    pub fn absorb(&mut self, other: Self) {
        self.reports.extend(other.reports);
        self.truth.extend(other.truth);
        self.products.extend(other.products);
    }
}

/// The reports as a CSV file with a header.
pub fn csv<'a>(reports: impl IntoIterator<Item = &'a Report>) -> String {
    let row = |report| {
        let fields = serde_json::to_value(report).expect("reports are plain data");
        let cells = Report::COLUMNS.iter().map(|column| match &fields[column] {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            number => number.to_string(),
        });
        // No cell has a comma, a quote or a line break.
        itertools::join(cells, ",") + "\n"
    };
    Report::COLUMNS.join(",") + "\n" + &reports.into_iter().map(row).collect::<String>()
}
