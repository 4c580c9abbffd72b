//! Sentences for people: why reports wait, and the fact that decided a booking. No decision depends on them.

use std::cmp::Ordering;

use bigdecimal::BigDecimal;
use itertools::Itertools;

use super::{Line, Report, Ruled, Slot, Verdict};
use crate::{
    model::{canonical_unit, plain, quoted},
    policy::{LineSettings, TieBreak},
    time::{DAY, MINUTE, SECOND, ZONES_APART, span_in_words},
};

impl Report {
    /// How far it lies after its rival, if that is whole quarter hours as a zone's offset is.
    pub fn clock_gap(&self, rival: &Self, tolerance: i64) -> Option<i32> {
        const STEP: i64 = 15 * MINUTE;
        let (held, rival) = (self.moment()?, rival.moment()?);
        let gap = held.instant - rival.instant;
        let rounded = (gap + STEP / 2).div_euclid(STEP) * STEP;
        let is_zone_sized = rounded != 0 && rounded.abs() <= ZONES_APART && (gap - rounded).abs() <= tolerance;
        (is_zone_sized && !held.is_date() && !rival.is_date()).then_some((rounded / SECOND) as i32)
    }

    fn apart_from(&self, rival: &Self, tolerance: i64) -> String {
        let (own, other) = (self.moment().unwrap_or_default(), rival.moment().unwrap_or_default());
        // A date alone says nothing of hours.
        let days = i64::from(own.fiscal_day - other.fiscal_day);
        let gap =
            if days != 0 && (own.is_date() || other.is_date()) { days * DAY } else { own.instant - other.instant };
        let span = match self.clock_gap(rival, tolerance).map(|seconds| i64::from(seconds) * SECOND) {
            Some(rounded) if rounded == gap => format!("exactly {}", span_in_words(gap)),
            Some(rounded) => format!("about {}", span_in_words(rounded)),
            None => span_in_words(gap),
        };
        format!("{span} {}", if gap < 0 { "before" } else { "after" })
    }

    fn teller(&self) -> String {
        match self.claim.account() {
            (node, document) if document.is_empty() => node.to_string(),
            (node, document) => format!("{node}'s {document}"),
        }
    }
}

impl Line {
    /// The sum in each unit, with the entity if the other side's differs.
    fn total_in_words(&self, slots: impl Iterator<Item = Slot>, other: &Report) -> String {
        let reports = slots.map(|slot| self.at(slot)).sorted_by_key(|it| canonical_unit(it.uom())).collect_vec();
        let by_unit =
            reports.chunk_by(|one, next| canonical_unit(one.uom()) == canonical_unit(next.uom())).map(|reports| {
                let sum: BigDecimal = reports.iter().map(|it| it.quantity().wide()).sum();
                format!("{} {}", plain(&sum), reports[0].uom()).trim_end().to_owned()
            });
        let total = by_unit.format(" and ");
        match reports.first().filter(|first| first.claim.entity != other.claim.entity) {
            Some(first) => format!("{total} for {}", first.claim.entity),
            None => total.to_string(),
        }
    }

    /// Why these reports wait. `first` leads them.
    pub fn dispute_in_words(&self, first: Slot, held: &[Slot], tolerance: i64) -> String {
        let (report, verdict) = (self.at(first), self.at(first).verdict());
        if let Some(fault) = report.claim.fault() {
            return fault.detail.clone();
        }
        let (node, waits) =
            (report.teller(), || format!("{}'s report waits because {}", report.teller(), verdict.in_words()));
        if let Some(told) = report.told_under().filter(|_| verdict == Verdict::ListedId) {
            // A token that is confined to this entity may read the sentence.
            let other = if told.entity == report.claim.entity { quoted(&told.sku) } else { "another id".into() };
            let who = if told.is_by_account_of(&report.claim) { "had itself" } else { "another account had" };
            return format!(
                "{node} reports {} and {who} reported {other} on this shipment, which a document links to it; \
                 if they are one product, give it both ids in the catalog and repair, and if not, book it separately",
                quoted(&report.claim.sku)
            );
        }
        let Some(rival) = report.standing.against.map(|slot| self.at(slot)) else { return waits() };
        let of = |side: &Report| {
            held.iter().copied().filter(|slot| self.at(*slot).claim.account() == side.claim.account()).collect_vec()
        };
        let others = if verdict == Verdict::Tied { of(rival) } else { self.counterparts(first).to_vec() };
        let (mine, theirs) =
            (self.total_in_words(of(report).into_iter(), rival), self.total_in_words(others.into_iter(), report));
        let (other, apart) = (rival.teller(), report.apart_from(rival, tolerance));
        let is_apart = report.moment().zip(rival.moment()).is_some_and(|(one, other)| !one.is_near(&other, tolerance));
        let gap = if is_apart { format!("; {node} is {apart} {other}") } else { String::new() };
        let booked = if rival.verdict() == Verdict::Won { ", which is booked," } else { "" };
        match verdict {
            Verdict::NoCommonNode => format!("{node} is {apart} {other}, and reports {mine} against {theirs}"),
            Verdict::Late => format!("{node} is {apart} {other}, whose later booking had already set the watermark"),
            Verdict::Disagrees if mine == theirs => {
                format!("{node} reports {mine} once more than {other}{}{gap}", booked.trim_end_matches(','))
            }
            Verdict::Disagrees => format!("{node} reports {mine} where {other}{booked} reports {theirs}{gap}"),
            Verdict::StillReported => format!("{node} still reports {mine}, which {other} has cancelled or reversed"),
            Verdict::Tied => format!("{node} reports {mine} and {other} reports {theirs}, with equal trust{gap}"),
            Verdict::UnknownType => format!(
                "{node} reports {mine} under the unknown type {}, and {other} {theirs} as {}",
                quoted(&report.claim.event_type),
                rival.claim.event_type
            ),
            Verdict::AmbiguousProduct => {
                let products =
                    self.counterparts(first).iter().map(|slot| quoted(&self.at(*slot).claim.sku)).format(" and ");
                format!(
                    "{node}'s {} fits more than one product of this shipment: {products}",
                    quoted(&report.claim.sku)
                )
            }
            Verdict::Restamped => match report.claim.unread_differences(&rival.claim).next() {
                Some(column) if report.moment() == rival.moment() && report.quantity() == rival.quantity() => format!(
                    "two rows of {node} have no event_id and differ only in the column {}; map it to lot, serial or event_id, or list it under the feed's ignore",
                    quoted(column)
                ),
                _ if report.circumstances().twin.turn > 0 => {
                    format!("{node} has no event_id, and reports {mine} again after reversing it")
                }
                _ if report.quantity() != rival.quantity() => format!(
                    "{node} has no event_id and reports {mine} at the very stamp at which it reported {theirs} before"
                ),
                _ => format!("{node} has no event_id and is {apart} the booked report of {other}"),
            },
            Verdict::DaySkew => {
                format!("{node}'s {} is {apart} {other}'s {}", report.claim.event_type, rival.claim.event_type)
            }
            _ => waits(),
        }
    }

    /// The fact that decided a booking or a confirmation, from the reports that `sees` lets through.
    pub fn deciding_fact(&self, slot: Slot, settings: &LineSettings, sees: impl Fn(&Report) -> bool) -> Option<String> {
        let report = self.at(slot);
        if let Some((act, ruled)) = report.circumstances().rulings.last().filter(|(_, ruled)| *ruled != Ruled::Counts) {
            let did = match ruled {
                Ruled::Books => "booked",
                Ruled::BooksInOpenPeriod => "booked in the open period",
                Ruled::Joins(_) => "overruled",
                Ruled::Withdrawn => return Some(format!("withdrawn in act {act}")),
                _ => "discarded",
            };
            return Some(format!("{did} by ruling {act}"));
        }
        let terms = |slots: &[Slot]| match slots.len() {
            ..=6 => slots.iter().map(|slot| self.at(*slot).quantity()).join(" + "),
            count => format!("{} in {count} reports", self.total_in_words(slots.iter().copied(), self.at(slots[0]))),
        };
        if report.verdict() == Verdict::Joined {
            let (run, bookings) = self.confirmations().into_iter().find(|(run, _)| run.contains(&slot))?;
            return run
                .iter()
                .chain(bookings)
                .all(|slot| sees(self.at(*slot)))
                .then(|| format!("{} confirms {}", terms(&run), terms(bookings)));
        }
        (report.verdict() == Verdict::Won).then_some(())?;
        let stands_against = |other: &(Slot, &Report)| {
            other.1.claim.account() != report.claim.account()
                && sees(other.1)
                && self.counterparts(other.0).contains(&slot)
        };
        let others = self.slots().unique_by(|(slot, it)| it.standing.listed_by.unwrap_or(*slot)).filter(stands_against);
        let Some((_, other)) = others.max_by_key(|(_, other)| (!other.claim.only_confirms, other.claim.trust)) else {
            return Some("no other account tells it".into());
        };
        let (trust, others, event_type) = (report.claim.trust, other.claim.trust, &report.claim.event_type);
        let is_first = match settings.tie_break {
            TieBreak::Earliest => report.moment()?.instant.cmp(&other.moment()?.instant),
            TieBreak::Latest => other.moment()?.instant.cmp(&report.moment()?.instant),
        };
        Some(match (trust.cmp(&others), is_first) {
            _ if other.claim.only_confirms => format!("{} only confirms {event_type}", other.claim.node),
            (Ordering::Greater, _) => format!("trust {trust} for {event_type} against {others}"),
            _ if !report.claim.extras().place.is_empty() && other.claim.extras().place.is_empty() => {
                format!("its place is declared, and that of {} is not", other.claim.node)
            }
            (Ordering::Less, _) => {
                format!("it was already fixed when {} reported, as on a closed day", other.claim.node)
            }
            _ if report.claim.node == other.claim.node => format!("{} outranks {}", report.teller(), other.teller()),
            (_, Ordering::Less) if settings.tie_break == TieBreak::Earliest => "equal trust, earliest wins".into(),
            (_, Ordering::Less) => "equal trust, latest wins".into(),
            (_, Ordering::Equal) if report.claim.node < other.claim.node => {
                "equal trust and time, first node by name wins".into()
            }
            _ => format!("equal trust, and all that {} reports confirms it", other.claim.node),
        })
    }
}
