//! Shipments between warehouses, and what three kinds of system report about them.
//!
//! Warehouses see every movement and write bare local time. The ERP sees most and writes UTC. The carrier sees some
//! and writes an offset. Every clock is a few seconds off, and every system delivers late and sometimes twice.

use std::collections::HashMap;

use chrono::{FixedOffset, SecondsFormat};
use compact_str::{ToCompactString, format_compact};
use fastrand::Rng;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    model::Name,
    time::{DAY, Day, HOUR, Instant, MINUTE, Resolution, SECOND, Zone, ZoneRules},
};

/// Each is a receiving entity with one warehouse: entity, node, zone, currency.
const SITES: [(&str, &str, &str, &str); 6] = [
    ("us", "memphis", "America/Chicago", "USD"),
    ("de", "hamburg", "Europe/Berlin", "EUR"),
    ("jp", "wms-osaka", "Asia/Tokyo", "JPY"),
    ("nz", "auckland", "Pacific/Auckland", "NZD"),
    ("in", "chennai", "Asia/Kolkata", "INR"),
    ("mx", "monterrey", "America/Monterrey", "MXN"),
];
const CARRIER_ZONE: &str = "Europe/Copenhagen";
const MAX_SKEW_S: i64 = 20;
const SECOND_PALLET_SHARE: f64 = 0.04;
const REDELIVERY_SHARE: f64 = 0.02;
const PRICED_SHARE: f64 = 0.1;

#[derive(Clone, Copy, Debug)]
pub struct Scenario {
    /// The simulation ends with the shipment that reaches this many reports.
    pub reports: usize,
    /// Every stamp lies within `days` of `start`.
    pub start: Instant,
    pub days: u32,
    /// The share of movements that one system miscounts or stamps an hour off.
    pub fault_rate: f64,
    pub seed: u64,
}

impl Scenario {
    /// Seven weeks from 2025-09-20, in which three of the sites change their clocks, with 1% faults.
    pub fn new(reports: usize, seed: u64) -> Self {
        Self { reports, start: Instant(1_758_326_400 * SECOND), days: 49, fault_rate: 0.01, seed }
    }
}

/// Serializes to the record that the service takes.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub event_id: Name,
    pub sku_id: Name,
    pub asn_id: Name,
    pub event_type: &'static str,
    pub source_node: &'static str,
    pub receiving_entity: &'static str,
    pub event_ts: String,
    pub quantity: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub amount: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub currency: Option<&'static str>,
}

/// What physically happened, dated by the warehouse's clock. An item of the movements list deserializes to this.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Movement {
    pub sku_id: Name,
    pub asn_id: Name,
    pub event_type: Name,
    pub quantity: Name,
    pub fiscal_day: Day,
}

pub struct SupplyChain {
    /// In order of arrival.
    pub reports: Vec<Report>,
    pub movements: Vec<Movement>,
}

/// How a ledger differs from the truth.
#[derive(Debug, Default, PartialEq)]
pub struct Difference<'a> {
    /// Booked, and never happened.
    pub wrong: usize,
    /// Happened, and not booked.
    pub missing: Vec<&'a Movement>,
}

impl SupplyChain {
    pub fn simulate(scenario: Scenario) -> Self {
        let mut world = World::new(scenario);
        while world.arrivals.len() < scenario.reports {
            world.ship();
        }
        world.arrivals.sort_by_key(|&(arrival, _)| arrival);
        Self { reports: world.arrivals.into_iter().map(|(_, report)| report).collect(), movements: world.movements }
    }

    /// The policy document that describes these nodes and entities.
    pub fn policy() -> Value {
        let mut policy =
            json!({"nodes": {"erp": {"trust_rank": 20, "timezone": "UTC"}, "carrier": {"trust_rank": 10}}});
        for (entity, warehouse, zone, currency) in SITES {
            policy["nodes"][warehouse] = json!({"trust_rank": 30, "timezone": zone});
            policy["entities"][entity] = json!({"fiscal_zone": zone, "currency": currency});
        }
        policy
    }

    /// The reports as JSON arrays of at most `size`.
    pub fn batches(&self, size: usize) -> impl Iterator<Item = Vec<u8>> {
        self.reports.chunks(size).map(|batch| serde_json::to_vec(batch).expect("reports are plain data"))
    }

    pub fn compare(&self, booked: impl IntoIterator<Item = Movement>) -> Difference<'_> {
        let mut unbooked: HashMap<&Movement, usize> = HashMap::new();
        self.movements.iter().for_each(|movement| *unbooked.entry(movement).or_default() += 1);
        let mut surplus: HashMap<Movement, usize> = HashMap::new();
        booked.into_iter().for_each(|movement| *surplus.entry(movement).or_default() += 1);
        let mut missing = Vec::new();
        for (movement, happened) in unbooked {
            let booked = surplus.entry(movement.clone()).or_default();
            missing.extend(std::iter::repeat_n(movement, happened.saturating_sub(*booked)));
            *booked = booked.saturating_sub(happened);
        }
        Difference { wrong: surplus.values().sum(), missing }
    }
}

#[derive(Clone, Copy)]
enum Spelling {
    Bare,
    Utc,
    Offset,
}

struct System {
    node: &'static str,
    zone: Zone,
    spelling: Spelling,
    skew: i64,
    /// The share of movements that it sees.
    coverage: f64,
    longest_delay: i64,
}

impl System {
    fn stamp(&self, instant: Instant) -> String {
        let offset = FixedOffset::east_opt(self.zone.offset_at(instant)).expect("zones are under a day from UTC");
        let mut stamp = instant.to_chrono().with_timezone(&offset).to_rfc3339_opts(SecondsFormat::Secs, false);
        let bare = "2025-01-01T00:00:00".len();
        match self.spelling {
            Spelling::Bare => stamp.truncate(bare),
            Spelling::Utc => stamp.replace_range(bare.., "Z"),
            Spelling::Offset => {}
        }
        stamp
    }

    fn is_in_repeated_hour(&self, instant: Instant) -> bool {
        matches!(self.zone.resolve(instant.at_offset(self.zone.offset_at(instant))), Resolution::Twice { .. })
    }
}

/// One line of a shipment.
struct Line {
    sku_id: Name,
    asn_id: Name,
    origin: usize,
    destination: usize,
    quantity: u32,
    unit_price: Option<u32>,
}

struct World {
    scenario: Scenario,
    rng: Rng,
    /// The warehouses in the order of `SITES`, then the ERP and the carrier.
    systems: Vec<System>,
    /// How late each system delivers the current shipment.
    delays: Vec<i64>,
    arrivals: Vec<(i64, Report)>,
    movements: Vec<Movement>,
}

impl World {
    fn new(scenario: Scenario) -> Self {
        let (mut rng, rules) = (Rng::with_seed(scenario.seed), ZoneRules::bundled());
        let warehouses = SITES.map(|(_, node, zone, _)| (node, zone, Spelling::Bare, 1.0, 3 * HOUR));
        let others =
            [("erp", "UTC", Spelling::Utc, 0.7, 12 * HOUR), ("carrier", CARRIER_ZONE, Spelling::Offset, 0.3, DAY)];
        let systems = warehouses.into_iter().chain(others).map(|(node, zone, spelling, coverage, longest_delay)| {
            let zone = rules.zone(zone).expect("the bundled rules have these zones");
            System { node, zone, spelling, skew: rng.i64(-MAX_SKEW_S..=MAX_SKEW_S) * SECOND, coverage, longest_delay }
        });
        let systems = systems.collect();
        Self { scenario, rng, systems, delays: Vec::new(), arrivals: Vec::new(), movements: Vec::new() }
    }

    fn ship(&mut self) {
        let rng = &mut self.rng;
        let origin = rng.usize(..SITES.len());
        let destination = (origin + rng.usize(1..SITES.len())) % SITES.len();
        // The margin at each end keeps even an hour-off stamp inside the period.
        let margin = 2 * HOUR;
        let period = i64::from(self.scenario.days.max(1)) * DAY - 2 * margin;
        let transit = rng.i64(4 * HOUR..=(period / 3).min(12 * DAY));
        let left = self.scenario.start.0 + margin + rng.i64(0..period - transit);
        self.delays = self.systems.iter().map(|system| rng.i64(0..system.longest_delay)).collect();

        let asn_id = format_compact!("ASN-{:012X}", rng.u64(..1 << 48));
        let (mut sku, priced) = (rng.u32(..40_000), rng.f64() < PRICED_SHARE);
        for position in 0..self.rng.i64(1..=8) {
            sku += self.rng.u32(1..1_000);
            let (sku_id, quantity) = (format_compact!("SKU-{sku:05}"), self.rng.u32(1..=500));
            let unit_price = priced.then(|| self.rng.u32(2..200));
            let line = Line { sku_id, asn_id: asn_id.clone(), origin, destination, quantity, unit_price };
            let loaded = left + 2 * MINUTE * position;
            self.handle(&line, "dispatch", origin, Instant(loaded).floor(SECOND));
            self.handle(&line, "receipt", destination, Instant(loaded + transit).floor(SECOND));
        }
    }

    /// A warehouse moves one line, on one pallet or two.
    fn handle(&mut self, line: &Line, event_type: &'static str, warehouse: usize, start: Instant) {
        let mut pallets = vec![start];
        if self.rng.f64() < SECOND_PALLET_SHARE {
            pallets.push(Instant(start.0 + self.rng.i64(5..=15) * SECOND));
        }
        let mut witnesses = vec![warehouse];
        witnesses.extend((SITES.len()..self.systems.len()).filter(|&i| self.rng.f64() < self.systems[i].coverage));

        // Faults go only where the reports still determine the truth: a lone pallet that its warehouse stamps clearly.
        let skew = self.systems[warehouse].skew;
        let decidable = pallets.len() == 1 && !self.systems[warehouse].is_in_repeated_hour(Instant(start.0 + skew));
        let faulty = (decidable && self.rng.f64() < self.scenario.fault_rate)
            .then(|| self.rng.choice(witnesses[1..].iter().copied()))
            .flatten();

        for happened in pallets {
            self.movements.push(Movement {
                sku_id: line.sku_id.clone(),
                asn_id: line.asn_id.clone(),
                event_type: event_type.into(),
                quantity: line.quantity.to_compact_string(),
                fiscal_day: self.systems[line.destination].zone.day_of(Instant(happened.0 + skew)),
            });
            for &witness in &witnesses {
                self.report(line, event_type, witness, happened, faulty == Some(witness));
            }
        }
    }

    fn report(&mut self, line: &Line, event_type: &'static str, witness: usize, happened: Instant, faulty: bool) {
        let (rng, system) = (&mut self.rng, &self.systems[witness]);
        let (clock_error, miscount) = match faulty.then(|| rng.u8(..4)) {
            None => (0, 0),
            Some(0) => (HOUR, 0),
            Some(1) => (-HOUR, 0),
            Some(_) => (0, rng.u32(1..=5)),
        };
        let (quantity, (.., currency)) = (line.quantity + miscount, SITES[line.origin]);
        let report = Report {
            event_id: format_compact!("{:012x}", rng.u64(..1 << 48)),
            sku_id: line.sku_id.clone(),
            asn_id: line.asn_id.clone(),
            event_type,
            source_node: system.node,
            receiving_entity: SITES[line.destination].0,
            event_ts: system.stamp(Instant(happened.0 + system.skew + clock_error)),
            quantity,
            amount: line.unit_price.map(|price| (price * quantity).to_compact_string()),
            currency: line.unit_price.map(|_| currency),
        };
        let arrival = happened.0 + self.delays[witness];
        if rng.f64() < REDELIVERY_SHARE {
            self.arrivals.push((arrival + rng.i64(SECOND..DAY), report.clone()));
        }
        self.arrivals.push((arrival, report));
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn a_seed_fixes_the_reports() {
        let reports = |seed| SupplyChain::simulate(Scenario::new(500, seed)).reports;
        assert_eq!(reports(1), reports(1));
        assert_ne!(reports(1), reports(2));
    }

    #[test]
    fn a_warehouse_reports_each_movement_inside_the_period() {
        let chain = SupplyChain::simulate(Scenario { days: 1, fault_rate: 0.5, ..Scenario::new(5_000, 3) });
        let by_warehouses = chain.reports.iter().filter(|report| !["erp", "carrier"].contains(&report.source_node));
        assert_eq!(by_warehouses.unique_by(|report| &report.event_id).count(), chain.movements.len());
        let mut by_erp = chain.reports.iter().filter(|report| report.source_node == "erp");
        assert!(by_erp.all(|report| report.event_ts.starts_with("2025-09-20T") && report.event_ts.ends_with('Z')));
        crate::policy::Document::from_json(&SupplyChain::policy().to_string()).unwrap();
    }

    #[test]
    fn comparing_counts_doubles_as_wrong_and_gaps_as_missing() {
        let chain = SupplyChain::simulate(Scenario::new(100, 4));
        assert_eq!(chain.compare(chain.movements.clone()), Difference::default());
        let (first, last) = (&chain.movements[0], chain.movements.last().unwrap());
        let booked = chain.movements[1..].iter().chain([last]).cloned();
        assert_eq!(chain.compare(booked), Difference { wrong: 1, missing: vec![first] });
    }
}
