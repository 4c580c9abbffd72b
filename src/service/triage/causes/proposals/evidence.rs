//! Reads the samples that proposals rest on. Their size, not that of the data, sets the cost.

use std::collections::BTreeMap;

use bigdecimal::BigDecimal;
use itertools::Itertools;

use super::{LEAST_EVIDENCE, aliases, codes::Coded};
use crate::{
    engine::read_each,
    inventory::Line,
    log::{Candidate, Change, ChangeKind, Dispute, Pair},
    model::{Corrections, Id, Name, Quantity, Reason, RecordRef, Stream, canonical_id, canonical_unit, same_id},
    service::{
        Result, View,
        access::Caller,
        filters::passes,
        scan::Scan,
        triage::{causes::Cause, dead_letters::DeadLetterFilter},
    },
    store::{self, pages::PageTable},
    time::{Day, Instant},
};

const DISPUTES_AT_ONCE: usize = 1000;
/// Loading a shipment costs about as much as reading this many dead letters.
const DISPUTES_A_SHIPMENT: usize = 10;
/// Where so many shipments show no sign of aliases, the others are not loaded.
const FIRST_SHIPMENTS: usize = 32;
/// An ASN of more lines is a constant that a shop puts on everything, and no shipment.
const MOST_LINES: usize = 300;
/// Recent bookings are read in this many runs with gaps between, so that one large file cannot hide the other nodes.
const RUNS: u64 = 8;

/// What one node says in a dispute. Empty where there is no such node.
#[derive(Clone, Default)]
pub struct Side {
    pub node: Name,
    pub event_type: Name,
    pub record: Option<RecordRef>,
    /// With its unit's usual code. `None` if a quantity is unreadable or the units are mixed.
    pub total: Option<(BigDecimal, Name)>,
    /// The first and the last.
    pub times: Option<[(Instant, Day); 2]>,
    pub has_date_alone: bool,
}

impl Side {
    fn of(dispute: &Dispute, node: &Name) -> Self {
        let own = dispute.candidates.iter().filter(|candidate| candidate.source == node).collect_vec();
        let Some(first) = own.first() else { return Self::default() };
        let sum: Option<BigDecimal> = own.iter().map(|it| it.quantity.map(Quantity::wide)).sum();
        let time = |it: &&Candidate| it.instant.zip(it.fiscal_day);
        let times: Option<Vec<_>> = own.iter().map(time).collect();
        Self {
            node: node.clone(),
            event_type: first.event_type.clone(),
            record: Some(first.record),
            total: sum.zip(own.iter().map(|it| canonical_unit(&it.uom)).all_equal_value().ok()),
            times: times.and_then(|times| times.into_iter().minmax().into_option()).map(Into::into),
            has_date_alone: own.iter().any(|it| it.offset_s.is_none()),
        }
    }
}

/// One open dead letter of the sample.
pub struct Sampled {
    pub id: Id,
    /// Which of the causes counted it, and for how many of that one's entries it stands.
    pub group: usize,
    pub weight: f64,
    pub reason: Reason,
    /// Its sides lie as far apart as two zones do.
    pub has_zone_gap: bool,
    pub sku: Name,
    pub asn: Name,
    pub held: Side,
    pub other: Side,
}

impl Sampled {
    fn of(dispute: &Dispute, group: usize) -> Option<Self> {
        let (line, held) = (dispute.line.as_ref()?, &dispute.held().source);
        let other = if dispute.partner == held { Side::default() } else { Side::of(dispute, &dispute.partner) };
        let (sku, asn, held) = (line.sku.clone(), line.asn.clone(), Side::of(dispute, held));
        let (id, reason, has_zone_gap) = (dispute.id, dispute.reason, dispute.gap_s.is_some());
        Some(Self { id, group, weight: 1.0, reason, has_zone_gap, sku, asn, held, other })
    }

    pub fn pair(&self) -> Pair {
        Pair::of(&self.held.node, &self.other.node)
    }

    /// Whether it is between two nodes' accounts of one key.
    pub fn is_mismatch(&self) -> bool {
        use Reason::*;
        matches!(self.reason, SuspectedDuplicate | DupPayloadDivergent | TrustTieUnresolved)
            && self.held.event_type == self.other.event_type
    }
}

/// What is booked on one key of a shipment.
#[derive(Clone)]
pub struct Booked {
    pub sku: Name,
    pub event_type: Name,
    pub winner: Name,
    pub total: BigDecimal,
    /// Its usual code.
    pub uom: Name,
    pub first_at: Instant,
    /// Every node that has a report on the key, the winner too.
    pub nodes: Vec<Name>,
}

/// The bookings of one ASN.
pub type Shipment = Vec<Booked>;

fn booked_on(line: &Line, caller: &Caller) -> Vec<Booked> {
    if !line.reports.iter().all(|report| caller.sees(&report.claim.entity)) {
        return Vec::new();
    }
    let by_key = line.movements(1).into_group_map_by(|it| (it.event_type.clone(), it.winner_node.clone()));
    let booked = by_key.into_iter().sorted_by(|one, other| one.0.cmp(&other.0)).map(|((event_type, winner), all)| {
        let on_key = line.reports.iter().filter(|report| report.claim.event_type == event_type);
        Booked {
            sku: all[0].sku_id.clone(),
            total: all.iter().map(|it| it.quantity.wide()).sum(),
            uom: canonical_unit(&all[0].uom),
            first_at: all.iter().map(|it| it.event_ts).min().unwrap_or_default(),
            nodes: on_key.map(|report| report.claim.node.clone()).unique().collect(),
            event_type,
            winner,
        }
    });
    booked.collect()
}

impl View {
    /// The oldest entries of each of these groups: `size` in all, shared evenly.
    pub(super) async fn sample_disputes(
        &mut self,
        caller: &Caller,
        filter: &DeadLetterFilter,
        groups: &[Cause],
        size: usize,
    ) -> Result<Vec<Sampled>> {
        let mut sample = Vec::new();
        // From the smallest, so that what a small group leaves of its share goes to the larger ones.
        for (group, cause) in groups.iter().enumerate().rev() {
            let is_one_sided = cause.pair.1.is_empty() || cause.pair.0 == cause.pair.1;
            let filter = DeadLetterFilter {
                stream: Some(Stream::Inventory),
                node: Some(cause.pair.0.to_string()),
                partner: cause.partner.clone(),
                failure_reason: is_one_sided.then_some(cause.failure_reason).or(filter.failure_reason),
                ..filter.clone()
            };
            let share = (size.saturating_sub(sample.len()) / (group + 1)).max(LEAST_EVIDENCE);
            let (wanted, start, mut read, mut from) = (share.min(cause.count as usize), sample.len(), 0, 1);
            while read < wanted {
                let (ids, limit) = (from..=self.head.disputes, (wanted - read).min(DISPUTES_AT_ONCE));
                let page = store::dead_letters::list(&mut self.conn, &filter, caller.scope(), ids, limit).await?;
                let Some(last) = page.last() else { break };
                (read, from) = (read + page.len(), last.dispute.id.0 + 1);
                let seen = page.iter().filter(|it| it.dispute.candidates.iter().all(|side| caller.sees(&side.entity)));
                let seen = seen.filter(|letter| letter.dispute.heading().pair() == cause.pair);
                sample.extend(seen.filter_map(|letter| Sampled::of(&letter.dispute, group)));
            }
            sample[start..].iter_mut().for_each(|entry| entry.weight = cause.count as f64 / read as f64);
        }
        Ok(sample)
    }

    /// Gives the entries that differ in their units the booked side's spelling of the product, which a catalog entry
    /// should keep. An entry has the held side's.
    pub(super) async fn spell_as_booked(&mut self, sample: &mut [Sampled]) -> Result<()> {
        let unit = |side: &Side| side.total.as_ref().map(|(_, unit)| unit.clone());
        let differing = sample.iter_mut().filter(|it| it.is_mismatch() && unit(&it.held) != unit(&it.other));
        let mut by_product = differing.into_group_map_by(|entry| canonical_id(&entry.sku));
        let records = by_product.values().filter_map(|entries| entries[0].other.record).collect();
        let history = &self.rulebook.history;
        let read = read_each(&mut *self.conn, records, |stored, record| {
            let [sku] = stored.read(record, &Corrections::new(), history)?.0.fields();
            Ok(sku.text().map(Name::from).unwrap_or_default())
        });
        let spellings = read.await?;
        for entries in by_product.values_mut() {
            // One node's two spellings are two products, which one catalog entry would make one.
            let uses = entries.iter().map(|entry| (&entry.held.node, &entry.sku)).unique();
            if !uses.map(|(node, _)| node).all_unique() {
                entries.iter_mut().for_each(|entry| entry.held.total = None);
            }
            let booked = entries[0].other.record.and_then(|record| spellings.get(&record));
            if let Some(booked) = booked.filter(|booked| same_id(booked, &entries[0].sku)) {
                entries.iter_mut().for_each(|entry| entry.sku = booked.clone());
            }
        }
        Ok(())
    }

    /// The sampled reports that wait because of a code, each with what is booked on its line.
    pub(super) async fn coded_reports<'s>(
        &mut self,
        caller: &Caller,
        sample: &'s [Sampled],
        size: usize,
    ) -> Result<Vec<Coded<'s>>> {
        let is_of_another_type = |entry: &Sampled| {
            entry.reason != Reason::DaySkewExceeded
                && !entry.other.event_type.is_empty()
                && entry.other.event_type != entry.held.event_type
        };
        let suspects = sample.iter().filter(|it| it.reason == Reason::InvalidRecord || is_of_another_type(it));
        let suspects: BTreeMap<_, _> = suspects.filter_map(|entry| Some((entry.held.record?, entry))).collect();
        let history = &self.rulebook.history;
        let read = read_each(&mut *self.conn, suspects.keys().copied().collect(), |stored, record| {
            let (read, _, batch) = stored.read(record, &Corrections::new(), history)?;
            let entry = suspects[&record];
            let mut codes = read.unlisted_codes().map(|(field, code)| (field, Name::from(code))).collect_vec();
            let [_, _, event_type] = read.fields();
            // The feed may map it by now, and then the type that it was stored with is no longer what is read.
            let as_sent = event_type.text().ok().filter(|it| it.trim().eq_ignore_ascii_case(&entry.held.event_type));
            codes.extend(as_sent.filter(|_| is_of_another_type(entry)).map(|code| ("event_type", code.trim().into())));
            let feed = batch.feed.as_deref().map(Name::from);
            let coded = |(field, code)| Coded { entry, feed: feed.clone(), field, code, line: Vec::new() };
            Ok(codes.into_iter().map(coded).collect_vec())
        });
        let mut coded = read.await?.into_values().flatten().sorted_by_key(|it| it.entry.id).collect_vec();
        let mut shipments: BTreeMap<Name, Shipment> = BTreeMap::new();
        for report in coded.iter_mut().filter(|it| it.field == "event_type" && !it.entry.asn.is_empty()) {
            let asn = canonical_id(&report.entry.asn);
            if !shipments.contains_key(&asn) && shipments.len() < FIRST_SHIPMENTS.max(size / DISPUTES_A_SHIPMENT / 4) {
                shipments.insert(asn.clone(), self.shipment(caller, &report.entry.asn).await?);
            }
            let on_line = shipments.get(&asn).into_iter().flatten().filter(|it| same_id(&it.sku, &report.entry.sku));
            report.line = on_line.cloned().collect();
        }
        Ok(coded)
    }

    /// Recent shipments, taken in turn from the bookings of each node.
    pub(super) async fn sample_shipments(
        &mut self,
        caller: &Caller,
        filter: &DeadLetterFilter,
        size: usize,
    ) -> Result<Vec<Shipment>> {
        let (last, run) = (self.head.changes, (size as u64 / 4).max(64));
        let stride = (last / RUNS).clamp(run, 50 * run);
        let mut asns: BTreeMap<Name, Vec<Name>> = BTreeMap::new();
        let is_wanted = |Change { kind, movement, .. }: &Change| {
            *kind == ChangeKind::Booked
                && passes(filter.entity.as_deref(), movement.receiving_entity.as_str())
                && filter.day_from.is_none_or(|from| from <= movement.fiscal_day)
                && filter.day_to.is_none_or(|to| movement.fiscal_day <= to)
        };
        for end in (0..RUNS).map_while(|back| last.checked_sub(back * stride)) {
            let mut scan = Scan::new(PageTable::Changes, caller.scope(), end.saturating_sub(run) + 1, end);
            for (_, Change { movement, .. }) in scan.take(&mut self.conn, run as usize, is_wanted).await? {
                asns.entry(movement.winner_node).or_default().push(movement.asn_id);
            }
        }
        let in_turn = asns.into_values().flat_map(|own| own.into_iter().unique().enumerate()).sorted();
        let asns = in_turn.map(|(_, asn)| asn).unique_by(|asn| canonical_id(asn)).collect_vec();
        let mut shipments = Vec::new();
        for asn in asns.iter().take(FIRST_SHIPMENTS.max(size / DISPUTES_A_SHIPMENT)) {
            shipments.push(self.shipment(caller, asn).await?);
            if shipments.len() == FIRST_SHIPMENTS.max(size / DISPUTES_A_SHIPMENT / 6) && !aliases::any_sign(&shipments)
            {
                break;
            }
        }
        let has_node = |booked: &Booked| passes(filter.node.as_deref(), booked.winner.as_str());
        shipments.retain(|shipment| shipment.iter().any(has_node));
        Ok(shipments)
    }

    async fn shipment(&mut self, caller: &Caller, asn: &str) -> Result<Shipment> {
        // The further ids of its products have keys too.
        let keys = store::lines::keys(&mut self.conn, None, Some(asn), i64::MIN, 4 * MOST_LINES).await?;
        if keys.len() == 4 * MOST_LINES {
            return Ok(Vec::new());
        }
        let lines = store::lines::under_keys(&mut self.conn, &keys, self.head.seq).await?;
        if lines.len() >= MOST_LINES {
            return Ok(Vec::new());
        }
        Ok(lines.iter().filter(|line| same_id(&line.id.asn, asn)).flat_map(|line| booked_on(line, caller)).collect())
    }
}
