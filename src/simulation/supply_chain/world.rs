//! Moves the goods, and has each system report what it sees of them.

use compact_str::{ToCompactString, format_compact};
use fastrand::Rng;
use itertools::Itertools;

use super::{
    Dispute, Habits, Key, Product, Report, SITES, Scenario, SupplyChain,
    senders::{CARRIER, ERP, Sender},
};
use crate::{
    model::Name,
    time::{DAY, HOUR, Instant, MINUTE, SECOND},
};

/// The longest wait for a posting, for a second truck and for a return.
const LONGEST_WAIT: i64 = 3 * DAY;

/// One line of a shipment, at one end of its way.
#[derive(Clone)]
struct Job {
    product: Product,
    asn_id: Name,
    event_type: &'static str,
    /// Indexes into `SITES`.
    warehouse: usize,
    origin: usize,
    destination: usize,
    is_priced: bool,
    /// The warehouse delivers nothing before this.
    feed_back_at: Instant,
}

/// A pallet that is moved, or a posting that is made.
#[derive(Clone, Copy)]
struct Item {
    at: Instant,
    eaches: i64,
}

pub struct World {
    scenario: Scenario,
    habits: Habits,
    rng: Rng,
    senders: Vec<Sender>,
    chain: SupplyChain,
}

impl World {
    pub fn new(scenario: Scenario) -> Self {
        let (mut rng, habits) = (Rng::with_seed(scenario.seed), scenario.habits);
        Self { scenario, habits, senders: Sender::all(habits, &mut rng), rng, chain: SupplyChain::default() }
    }

    pub fn run(mut self) -> SupplyChain {
        while self.chain.reports.len() < self.scenario.reports {
            self.ship();
        }
        self.chain.reports.sort_by_key(|report| report.arrives);
        self.chain
    }

    fn chance(&mut self, share: f64) -> bool {
        self.rng.f64() < share
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())]
    }

    /// Between these many whole seconds after `start`.
    fn later(&mut self, start: Instant, least: i64, most: i64) -> Instant {
        Instant(start.0 + self.rng.i64(least..=most)).floor(SECOND)
    }

    /// At most `count` whole parts, as often equal as not.
    fn split(&mut self, total: i64, count: i64) -> Vec<i64> {
        if total % count == 0 && self.rng.bool() {
            return vec![total / count; count as usize];
        }
        let cuts = (1..count).map(|_| self.rng.i64(0..total)).chain([0, total]).sorted().dedup();
        cuts.tuple_windows().map(|(low, high)| high - low).collect()
    }

    fn ship(&mut self) {
        let Habits { sums, posting_lag, returns, .. } = self.habits;
        let origin = self.rng.usize(..SITES.len());
        let destination = (origin + self.rng.usize(1..SITES.len())) % SITES.len();
        // The margins keep the last posting inside the period, and even a stamp that is an hour off.
        let waits = [sums, posting_lag, returns, returns && posting_lag].map(i64::from).iter().sum::<i64>();
        let (margin, aftermath) = (2 * HOUR, waits * (LONGEST_WAIT + 2 * HOUR));
        let period = i64::from(self.scenario.days.max(1)) * DAY - 2 * margin - aftermath;
        // Goods arrive after their dispatch is posted, so that no receipt seems to come first.
        let shortest = 4 * HOUR + (i64::from(sums) + i64::from(posting_lag)) * LONGEST_WAIT;
        let transit = self.rng.i64(shortest..=(period / 3).min(12 * DAY).max(shortest));
        let left = self.later(self.scenario.start, margin, margin + (period - transit).max(0));
        self.senders.iter_mut().for_each(|sender| sender.start_shipment(&mut self.rng));

        let (asn_id, is_priced) = (format_compact!("ASN-{:012X}", self.rng.u64(..1 << 48)), self.chance(0.1));
        let numbers = (0..self.rng.usize(1..=8)).map(|_| self.rng.u32(..self.scenario.products)).unique().collect_vec();
        for (position, product) in (0..).zip(numbers.into_iter().map(Product)) {
            self.chain.products.insert(product);
            let any = self.rng.i64(2..=90);
            let cases = self.pick(&[4, 12, 24, 48, any, any]);
            let loaded = Instant(left.0 + 2 * MINUTE * position);
            let ends = [("dispatch", origin, loaded), ("receipt", destination, Instant(loaded.0 + transit))];
            for (event_type, warehouse, start) in ends {
                let is_down = self.habits.outages && self.chance(0.02);
                let feed_back_at = Instant(start.0 + if is_down { 2 * DAY } else { 0 });
                let asn_id = asn_id.clone();
                let job = Job { product, asn_id, event_type, warehouse, origin, destination, is_priced, feed_back_at };
                self.handle(&job, start.floor(SECOND), cases);
            }
        }
    }

    /// A warehouse moves one line, on one truck or two.
    fn handle(&mut self, job: &Job, start: Instant, cases: i64) {
        let count = if self.habits.sums && self.chance(0.08) { 2 } else { 1 };
        let loads = self.split(cases, count);
        let starts = [start, self.later(start, DAY, LONGEST_WAIT)];
        let trucks = starts.into_iter().zip(loads).map(|(start, load)| self.pallets(job, start, load)).collect_vec();
        let warehouse = &self.senders[job.warehouse];
        let is_clear = !trucks.iter().flatten().any(|pallet| warehouse.is_in_repeated_hour(pallet.at));
        let is_only_truck = trucks.len() == 1;
        let unscanned = (is_clear && self.habits.outages && self.chance(0.03)).then(|| self.rng.usize(..trucks.len()));
        // Faults go only where the reports still determine the truth.
        let may_go_wrong = is_clear && unscanned.is_none();

        let mut last_report = start;
        for (number, pallets) in trucks.iter().enumerate() {
            if unscanned != Some(number) {
                self.scan(job, pallets);
                last_report = self.witness(job, pallets, may_go_wrong, is_only_truck).max(last_report);
                continue;
            }
            let postings = self.postings(pallets);
            self.send_all(job, ERP, &postings);
            // Where the warehouse has scanned the other truck, nobody can tell this posting from a second one of that.
            self.record(job, ERP, &postings, if is_only_truck { Dispute::Needless } else { Dispute::Needed });
        }
        if self.habits.returns && job.event_type == "receipt" && may_go_wrong && self.chance(0.04) {
            let (event_type, sign) = self.pick(&[("receipt", -1), ("return", 1)]);
            let eaches = sign * self.rng.i64(1..cases) * job.product.case_size();
            let back = [Item { at: self.later(last_report, HOUR, LONGEST_WAIT), eaches }];
            let job = Job { event_type, ..job.clone() };
            if !self.senders[job.warehouse].is_in_repeated_hour(back[0].at) {
                self.scan(&job, &back);
                let postings = self.postings(&back);
                self.send_all(&job, ERP, &postings);
            }
        }
    }

    fn pallets(&mut self, job: &Job, start: Instant, cases: i64) -> Vec<Item> {
        let (count, gaps) = match self.habits.sums {
            true => (self.pick(&[1, 1, 1, 2, 3, 4, 6]), [(0, 0), (20 * SECOND, 7 * MINUTE)]),
            false => (if self.chance(0.04) { 2 } else { 1 }, [(5 * SECOND, 15 * SECOND); 2]),
        };
        let mut next = start;
        let pallets = self.split(cases, count).into_iter().map(|cases| {
            let (at, (least, most)) = (next, self.pick(&gaps));
            next = self.later(at, least, most);
            Item { at, eaches: cases * job.product.case_size() }
        });
        pallets.collect()
    }

    fn scan(&mut self, job: &Job, pallets: &[Item]) {
        let warehouse = &self.senders[job.warehouse];
        let is_clear = !pallets.iter().any(|pallet| warehouse.is_in_repeated_hour(pallet.at));
        let may_slip = self.habits.slips && warehouse.has_row_ids() && is_clear;
        self.record(job, job.warehouse, pallets, if is_clear { Dispute::Needless } else { Dispute::Allowed });
        for &pallet in pallets {
            let right = self.report(job, job.warehouse, pallet);
            if !(may_slip && self.chance(0.01)) {
                self.send(right);
                continue;
            }
            let wrong = self.report(job, job.warehouse, Item { eaches: 2 * pallet.eaches, ..pallet });
            let (arrives, event_id) = (Instant(wrong.arrives.0 + 30 * MINUTE), wrong.event_id.clone());
            self.send(wrong.clone());
            if self.rng.bool() {
                self.send(Report { action: Some("correct"), event_id, arrives, lot: wrong.lot, ..right });
            } else {
                self.send(right);
                self.send(Report { action: Some("cancel"), arrives, ..wrong });
            }
        }
    }

    /// Has the ERP and the carrier report a truck, if they see it. Gives the time of the last report.
    fn witness(&mut self, job: &Job, pallets: &[Item], may_go_wrong: bool, is_only_truck: bool) -> Instant {
        let mut accounts = Vec::new();
        if self.habits.sums || self.chance(0.7) {
            accounts.push((ERP, self.postings(pallets)));
        }
        if self.chance(0.3) {
            accounts.push((CARRIER, pallets.to_vec()));
        }
        if may_go_wrong && !accounts.is_empty() && self.chance(self.scenario.fault_rate) {
            let faulty = self.rng.usize(..accounts.len());
            self.plant_fault(&mut accounts[faulty].1, is_only_truck && pallets.len() == 1);
            self.record(job, job.warehouse, &[], Dispute::Needed);
        } else if may_go_wrong
            && self.habits.slips
            && let Some((ERP, postings)) = accounts.first_mut()
            && self.chance(0.03)
        {
            let Item { at, eaches } = postings[0];
            let slip = eaches * 10 + 1;
            postings.splice(..0, [Item { at, eaches: slip }, Item { at, eaches: -slip }]);
        }
        accounts.iter().for_each(|(sender, items)| self.send_all(job, *sender, items));
        accounts.iter().flat_map(|(_, items)| items).chain(pallets).map(|item| item.at).max().unwrap_or_default()
    }

    /// Too few, or a wrong time, shows only against a lone pallet: among several it could be some of the others.
    fn plant_fault(&mut self, account: &mut Vec<Item>, is_lone_pallet: bool) {
        let is_one_to_one = is_lone_pallet && account.len() == 1;
        match self.rng.u8(..4) {
            0 if is_one_to_one && !self.habits.posting_lag => account[0].at.0 += self.pick(&[HOUR, -HOUR]),
            1 if is_one_to_one => account[0].eaches -= self.rng.i64(1..=5),
            2 => account.push(account[account.len() - 1]),
            _ => account[0].eaches += self.rng.i64(1..=5),
        }
    }

    /// How the ERP tells one truck.
    fn postings(&mut self, pallets: &[Item]) -> Vec<Item> {
        let (first, last) = (pallets[0].at, pallets[pallets.len() - 1].at);
        let total: i64 = pallets.iter().map(|pallet| pallet.eaches).sum();
        let posted = self.habits.posting_lag.then(|| {
            let longest = self.pick(&[2 * MINUTE, HOUR, 8 * HOUR, DAY, LONGEST_WAIT]);
            self.later(last, MINUTE, longest)
        });
        // With no lag to allow for, only pallets that were scanned together can be posted as one.
        let may_sum = self.habits.sums && total > 0 && (posted.is_some() || first == last);
        let mut postings = match self.rng.u8(..10) {
            0..7 if may_sum => vec![Item { at: last, eaches: total }],
            7 if may_sum => self.split(total, 2).into_iter().map(|eaches| Item { at: last, eaches }).collect(),
            _ => pallets.to_vec(),
        };
        if let Some(posted) = posted {
            (0..).zip(&mut postings).for_each(|(number, posting)| posting.at = Instant(posted.0 + 7 * SECOND * number));
        }
        postings
    }

    /// Adds to the truth, by the clock of that sender.
    fn record(&mut self, job: &Job, sender: usize, items: &[Item], dispute: Dispute) {
        let key = Key { sku_id: job.product.sku_id(), asn_id: job.asn_id.clone(), event_type: job.event_type.into() };
        let (truth, zone) = (self.chain.truth.entry(key).or_default(), &self.senders[job.destination].zone);
        truth.receiving_entity = SITES[job.destination].entity;
        truth.dispute = truth.dispute.max(dispute);
        truth
            .movements
            .extend(items.iter().map(|item| (zone.day_of(self.senders[sender].clock(item.at)), item.eaches)));
    }

    fn report(&mut self, job: &Job, from: usize, Item { at, eaches }: Item) -> Report {
        let (sender, site, id) = (&self.senders[from], SITES[job.destination], self.rng.u64(..1 << 48));
        let (quantity, uom) = sender.quantity(job.product, eaches);
        let (is_scan, is_priced) = (from == job.warehouse, job.is_priced && (from == ERP || !self.habits.sums));
        let has_lot = is_scan && (self.habits.sums || !sender.has_row_ids());
        Report {
            event_id: sender.has_row_ids().then(|| format_compact!("{id:012x}")),
            sku_id: sender.sku_id(job.product),
            asn_id: sender.asn_id(&job.asn_id),
            event_type: job.event_type,
            source_node: sender.node,
            receiving_entity: site.entity,
            event_ts: match from == ERP && self.habits.posting_lag && site.is_posted_by_date {
                true => self.senders[job.destination].zone.day_of(sender.clock(at)).to_string(),
                false => sender.stamp(at),
            },
            quantity,
            uom,
            lot: has_lot.then(|| format_compact!("L{:08X}", id >> 16)),
            amount: is_priced.then(|| (job.product.price() * eaches).to_compact_string()),
            currency: is_priced.then_some(SITES[job.origin].currency),
            action: None,
            product: job.product,
            arrives: if is_scan { sender.arrival(at).max(job.feed_back_at) } else { sender.arrival(at) },
        }
    }

    fn send_all(&mut self, job: &Job, from: usize, items: &[Item]) {
        for &item in items {
            let report = self.report(job, from, item);
            self.send(report);
        }
    }

    fn send(&mut self, report: Report) {
        if self.chance(0.02) {
            let arrives = self.later(report.arrives, 2 * SECOND, DAY);
            self.chain.reports.push(Report { arrives, ..report.clone() });
        }
        self.chain.reports.push(report);
    }
}
