//! Keeps the counts behind the signals in step with each line.

use std::collections::BTreeMap;

use super::Posting;
use crate::{
    inventory::{Line, Report, Verdict},
    log::{Counter, Pair},
    time::{Day, HOUR},
};

/// Fewer dead letters than this on a key or a pair are chance, whatever share they make.
pub const MIN_DISPUTES: i64 = 5;

impl Posting<'_> {
    pub fn count_comparisons(&mut self, before: &Line, line: &Line) {
        for (slot, report) in line.slots() {
            let old = before.reports.get(slot as usize);
            // A batch changes no stored claim, so an unchanged standing means an unchanged comparison.
            let is_same = |old: &Report| old.standing == report.standing && self.draft.is_batch();
            if !old.is_some_and(is_same) {
                old.iter().for_each(|old| self.compare(before, old, -1));
                self.compare(line, report, 1);
            }
        }
    }

    /// Those that depend on all of a line. `sign` is 1 to add them, and -1 to take them away.
    pub fn count_signals(&mut self, line: &Line, sign: i64) {
        self.count_local_day_skew(line, sign);
        self.count_troubled_keys(line, sign);
    }

    /// Counts a report that was measured against another node's.
    fn compare(&mut self, line: &Line, report: &Report, sign: i64) {
        let Some(rival) = report.standing.against.map(|slot| line.at(slot)) else { return };
        let (claim, Some(moment), Some(other)) = (&report.claim, report.moment(), rival.moment()) else { return };
        if claim.node == rival.claim.node
            || (report.verdict() == Verdict::Tied && report.standing.against != Some(report.standing.lead))
        {
            return;
        }
        let (pair, entity) = (Pair::of(&claim.node, &rival.claim.node), common_entity(report, rival));
        let receipts = claim.event_type == "receipt" && rival.claim.event_type == "receipt";
        if receipts && (moment.local_day() - other.local_day()).abs() == 1 {
            let utc_hour = ((other.instant - other.instant.utc_day().utc_start()) / HOUR) as u8;
            let counter = Counter::AcrossMidnight { pair: pair.clone(), utc_hour };
            self.draft.tallies.count(moment.fiscal_day, entity, counter, sign);
        }
        self.draft.tallies.count(moment.fiscal_day, entity, Counter::Compared { pair, receipts }, sign);
    }

    fn count_local_day_skew(&mut self, line: &Line, sign: i64) {
        let leads = |event_type: &'static str| {
            let leads = line.slots().filter(|(slot, report)| {
                report.standing.lead == *slot && matches!(report.verdict(), Verdict::Won | Verdict::DaySkew)
            });
            let of_type = leads.filter(move |(_, report)| report.claim.event_type == event_type);
            of_type.filter_map(|(_, report)| Some((report.moment()?, report)))
        };
        let Some((sent, dispatch)) = leads("dispatch").min_by_key(|(moment, _)| moment.instant) else { return };
        let Some((received, receipt)) = leads("receipt").min_by_key(|(moment, _)| moment.instant) else { return };
        let limit = self.settings(line).max_transit_days(&receipt.claim.entity);
        if !(0..=limit).contains(&(received.local_day() - sent.local_day()).into()) {
            let pair = Pair::of(&dispatch.claim.node, &receipt.claim.node);
            let counter = Counter::LocalDaySkew { pair, asn_id: receipt.claim.asn.clone() };
            self.draft.tallies.count(received.fiscal_day, common_entity(receipt, dispatch), counter, sign);
        }
    }

    fn count_troubled_keys(&mut self, line: &Line, sign: i64) {
        let is_held = |report: &&Report| report.standing.dispute.is_some();
        if (line.reports.iter().filter(is_held).count() as i64) < MIN_DISPUTES {
            return;
        }
        let mut keys: BTreeMap<(&str, &str), (i64, i64, Day)> = BTreeMap::new();
        for reports in line.reports.chunk_by(|one, next| key_of(one) == key_of(next)) {
            let (held, all, day) = keys.entry(key_of(&reports[0])).or_default();
            *all += reports.len() as i64;
            for report in reports.iter().filter(is_held) {
                *held += 1;
                *day = report.fiscal_day().unwrap_or(report.arrival_day).max(*day);
            }
        }
        for ((event_type, entity), (held, all, day)) in keys.into_iter().filter(|(_, (held, ..))| *held >= MIN_DISPUTES)
        {
            let (sku_id, asn_id) = (line.at(0).claim.sku.clone(), line.at(0).claim.asn.clone());
            let counter = Counter::TroubledKey { sku_id, asn_id, event_type: event_type.into(), held, reports: all };
            self.draft.tallies.count(day, entity, counter, sign);
        }
    }
}

/// A count that names the nodes of two entities is kept under none, where no confined token sees it.
fn common_entity<'r>(one: &'r Report, other: &Report) -> &'r str {
    if one.claim.entity == other.claim.entity { &one.claim.entity } else { "" }
}

fn key_of(report: &Report) -> (&str, &str) {
    (&report.claim.event_type, &report.claim.entity)
}
