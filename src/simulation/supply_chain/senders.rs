//! The systems that report, and how each spells what it saw.

use chrono::{FixedOffset, SecondsFormat};
use compact_str::format_compact;
use fastrand::Rng;

use super::{Habits, Product};
use crate::{
    model::Name,
    time::{DAY, HOUR, Instant, Resolution, SECOND, Zone, ZoneRules},
};

const MAX_SKEW_S: i64 = 20;

/// A receiving entity with one warehouse. Each flag counts only if the scenario has that habit.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub entity: &'static str,
    pub node: &'static str,
    pub zone: &'static str,
    pub currency: &'static str,
    pub counts_cases: bool,
    pub has_own_codes: bool,
    pub sends_nightly: bool,
    pub lacks_row_ids: bool,
    /// The ERP's postings for this entity have a date and no time.
    pub is_posted_by_date: bool,
}

const fn site(entity: &'static str, node: &'static str, zone: &'static str, currency: &'static str) -> Site {
    Site {
        entity,
        node,
        zone,
        currency,
        counts_cases: false,
        has_own_codes: false,
        sends_nightly: false,
        lacks_row_ids: false,
        is_posted_by_date: false,
    }
}

pub const SITES: [Site; 6] = [
    Site { sends_nightly: true, ..site("us", "memphis", "America/Chicago", "USD") },
    Site { has_own_codes: true, is_posted_by_date: true, ..site("de", "hamburg", "Europe/Berlin", "EUR") },
    site("jp", "wms-osaka", "Asia/Tokyo", "JPY"),
    Site { sends_nightly: true, lacks_row_ids: true, ..site("nz", "auckland", "Pacific/Auckland", "NZD") },
    Site { counts_cases: true, is_posted_by_date: true, ..site("in", "chennai", "Asia/Kolkata", "INR") },
    Site { counts_cases: true, sends_nightly: true, ..site("mx", "monterrey", "America/Monterrey", "MXN") },
];

#[derive(Clone, Copy)]
enum Kind {
    Warehouse(Site),
    Erp,
    Carrier,
}

pub struct Sender {
    pub node: &'static str,
    pub zone: Zone,
    kind: Kind,
    habits: Habits,
    skew: i64,
    /// How late it delivers the current shipment.
    delay: i64,
}

/// Where the ERP and the carrier stand in [`Sender::all`], after the warehouses.
pub const ERP: usize = SITES.len();
pub const CARRIER: usize = ERP + 1;

impl Sender {
    pub fn all(habits: Habits, rng: &mut Rng) -> Vec<Self> {
        let rules = ZoneRules::bundled();
        let warehouses = SITES.map(|site| (site.node, site.zone, Kind::Warehouse(site)));
        let others = [("erp", "UTC", Kind::Erp), ("carrier", "Europe/Copenhagen", Kind::Carrier)];
        let senders = warehouses.into_iter().chain(others).map(|(node, zone, kind)| {
            let zone = rules.zone(zone).expect("the bundled rules have these zones");
            Self { node, zone, kind, habits, skew: rng.i64(-MAX_SKEW_S..=MAX_SKEW_S) * SECOND, delay: 0 }
        });
        senders.collect()
    }

    pub fn start_shipment(&mut self, rng: &mut Rng) {
        self.delay = rng.i64(
            0..match self.kind {
                Kind::Warehouse(_) => 3 * HOUR,
                Kind::Erp => 12 * HOUR,
                Kind::Carrier => DAY,
            },
        );
    }

    fn is_site(&self, has: impl Fn(Site) -> bool) -> bool {
        matches!(self.kind, Kind::Warehouse(site) if has(site))
    }

    /// What its clock shows at that time.
    pub fn clock(&self, instant: Instant) -> Instant {
        Instant(instant.0 + self.skew)
    }

    pub fn stamp(&self, instant: Instant) -> String {
        let shown = self.clock(instant);
        let offset = FixedOffset::east_opt(self.zone.offset_at(shown)).expect("zones are under a day from UTC");
        let mut stamp = shown.to_chrono().with_timezone(&offset).to_rfc3339_opts(SecondsFormat::Secs, false);
        let bare = "2025-01-01T00:00:00".len();
        match self.kind {
            Kind::Warehouse(_) => stamp.truncate(bare),
            Kind::Erp => stamp.replace_range(bare.., "Z"),
            Kind::Carrier => {}
        }
        stamp
    }

    pub fn is_in_repeated_hour(&self, instant: Instant) -> bool {
        let shown = self.clock(instant);
        matches!(self.zone.resolve(shown.at_offset(self.zone.offset_at(shown))), Resolution::Twice { .. })
    }

    /// When a report that it writes at that time reaches the service.
    pub fn arrival(&self, written: Instant) -> Instant {
        match self.habits.nightly_files && self.is_site(|site| site.sends_nightly) {
            true => Instant(written.floor(DAY).0 + DAY + HOUR),
            false => Instant(written.0 + self.delay),
        }
    }

    pub fn has_row_ids(&self) -> bool {
        !(self.habits.nightly_files && self.is_site(|site| site.lacks_row_ids))
    }

    pub fn sku_id(&self, product: Product) -> Name {
        let sku = product.sku_id();
        match self.kind {
            Kind::Warehouse(site) if self.habits.own_codes && site.has_own_codes => product.own_code(),
            Kind::Erp if self.habits.spellings && sku.bytes().all(|it| it.is_ascii_digit()) => {
                format_compact!("{sku:0>18}")
            }
            Kind::Carrier if self.habits.spellings => sku.to_lowercase(),
            _ => sku,
        }
    }

    pub fn asn_id(&self, asn: &Name) -> Name {
        match self.kind {
            Kind::Carrier if self.habits.spellings => asn.to_lowercase(),
            _ => asn.clone(),
        }
    }

    /// In its own unit.
    pub fn quantity(&self, product: Product, eaches: i64) -> (i64, Option<&'static str>) {
        match self.kind {
            Kind::Warehouse(site) if self.habits.cases && site.counts_cases => {
                debug_assert_eq!(eaches % product.case_size(), 0, "a pallet holds whole cases");
                (eaches / product.case_size(), Some("CS"))
            }
            Kind::Erp if self.habits.spellings => (eaches, Some("ST")),
            Kind::Carrier if self.habits.spellings => (eaches, Some("PCE")),
            _ => (eaches, (self.habits.cases || self.habits.spellings).then_some("EA")),
        }
    }
}
