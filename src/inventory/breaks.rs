//! What does not tie out on a line. Whether its time has run out is for the reader to say, who has a clock.

use std::collections::BTreeMap;

use bigdecimal::BigDecimal;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use xxhash_rust::xxh3::xxh3_64;

use super::{Line, Report, Slot, Total, Verdict};
use crate::{
    model::{Id, Name, canonical_unit, plain},
    policy::{Confirmer, LineSettings},
    time::{DAY, Day, Instant},
};

/// Stored by position, so new variants go last.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema, strum::EnumIter, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum BreakKind {
    /// A node that `confirms` has not, and its lag is over.
    Unconfirmed,
    /// The line has dispatches, and its receipts exceed them.
    OverReceived,
    /// Dispatches exceed receipts past `max_transit_days`.
    ShortReceived,
    /// Invoices exceed receipts.
    OverInvoiced,
}

impl BreakKind {
    /// The event type that there is too much of, and the one that it is held against.
    pub fn compares(self) -> Option<[&'static str; 2]> {
        match self {
            Self::Unconfirmed => None,
            Self::OverReceived => Some(["receipt", "dispatch"]),
            Self::ShortReceived => Some(["dispatch", "receipt"]),
            Self::OverInvoiced => Some(["invoice", "receipt"]),
        }
    }
}

pub struct Break<'l> {
    pub kind: BreakKind,
    /// The booking that it dates from.
    pub slot: Slot,
    pub booking: &'l Report,
    /// The node that has not confirmed, or else the one that reported that booking.
    pub node: &'l Name,
    /// The break's quantity is `total` less `against`.
    pub total: Total,
    pub against: Total,
    /// When the last movement that is not confirmed happened, which is when the node's lag starts.
    pub last_at: Option<Instant>,
}

impl Break<'_> {
    pub fn quantity(&self) -> BigDecimal {
        self.total.wide() - self.against.wide()
    }

    pub fn day(&self) -> Day {
        self.booking.fiscal_day().unwrap_or(self.booking.arrival_day)
    }

    /// The change that last booked or amended its booking, through which its line is found.
    pub fn change(&self) -> u64 {
        self.booking.standing.booking.map_or(0, |booking| booking.change)
    }

    /// Names it within its line. With another quantity it is another break, which nobody has accepted yet.
    pub fn digest(&self) -> u64 {
        let (kind, booking): (&str, _) = (self.kind.into(), self.booking);
        let node = if self.kind == BreakKind::Unconfirmed { self.node.as_str() } else { "" };
        let (event_type, entity, unit) = (&booking.claim.event_type, booking.entity(), canonical_unit(booking.uom()));
        let (day, quantity) = (self.day(), plain(&self.quantity()));
        xxh3_64(format!("{kind}\0{node}\0{event_type}\0{entity}\0{day}\0{unit}\0{quantity}").as_bytes())
    }
}

impl Line {
    /// Also those that are not due yet: what is in transit, and what a node still has time to confirm.
    pub fn each_break<'l>(&'l self, settings: &'l LineSettings, mut each: impl FnMut(Break<'l>)) {
        for confirmer in &settings.confirmers {
            self.unconfirmed(confirmer, &mut each);
        }
        let is_dispatched =
            self.reports.iter().any(|it| it.standing.booking.is_some() && it.claim.event_type == "dispatch");
        let of_dispatches = is_dispatched.then_some([BreakKind::OverReceived, BreakKind::ShortReceived]);
        for kind in of_dispatches.into_iter().flatten().chain([BreakKind::OverInvoiced]) {
            self.excess(
                kind.compares().unwrap_or_default(),
                |_| true,
                |excess| {
                    if excess.has_counterpart || kind != BreakKind::OverReceived {
                        let (slot, booking, total, against) =
                            (excess.oldest, self.at(excess.oldest), excess.total, excess.against);
                        each(Break { kind, slot, booking, node: &booking.claim.node, total, against, last_at: None });
                    }
                },
            );
        }
    }

    pub fn breaks<'l>(&'l self, settings: &'l LineSettings) -> Vec<Break<'l>> {
        let mut found = Vec::new();
        self.each_break(settings, |it| found.push(it));
        found
    }

    /// One break for each fiscal day, so that accepting an old one says nothing about later ones.
    fn unconfirmed<'l>(&'l self, confirmer: &'l Confirmer, each: &mut impl FnMut(Break<'l>)) {
        let is_expected = |report: &Report| {
            let (claim, place) = (&report.claim, &report.claim.extras().place);
            report.standing.booking.is_some()
                && claim.event_type == confirmer.event_type
                && claim.node != confirmer.node
                && confirmer.entity.as_ref().is_none_or(|entity| entity == report.entity())
                && confirmer.location.as_ref().is_none_or(|location| location == place || place.is_empty())
        };
        if !self.reports.iter().any(is_expected) {
            return;
        }
        let mut told: smallvec::SmallVec<[Slot; 8]> =
            self.told_by(&confirmer.node).map(|(_, booking)| booking).collect();
        told.sort_unstable();
        let mut by_day = BTreeMap::new();
        for (slot, booking) in self.slots().filter(|(slot, it)| is_expected(it) && told.binary_search(slot).is_err()) {
            let found = by_day.entry((booking.fiscal_day(), booking.entity(), canonical_unit(booking.uom())));
            let found = found.or_insert_with(|| {
                let (kind, node, (total, against)) = (BreakKind::Unconfirmed, &confirmer.node, Default::default());
                Break { kind, slot, booking, node, total, against, last_at: None }
            });
            found.total.add(booking.quantity());
            let over_at = booking.moment().map(|at| if at.is_date() { at.instant + DAY } else { at.instant });
            found.last_at = found.last_at.max(over_at);
        }
        // A movement that was taken back before the node heard of it leaves nothing to confirm.
        let [first, ..] = &Vec::from_iter(by_day.keys())[..] else { return };
        let is_taken_back = by_day.len() > 1
            && by_day.keys().all(|key| (key.1, &key.2) == (first.1, &first.2))
            && by_day.values().map(Break::quantity).sum::<BigDecimal>() == BigDecimal::default();
        by_day.into_values().filter(|found| !is_taken_back && !found.total.is_zero()).for_each(each);
    }

    /// The act in which a person accepted it.
    pub fn accepted_in(&self, found: &Break) -> Option<Id> {
        let accepted = self.reports.iter().filter_map(|report| report.circumstances.as_ref());
        let digest = std::cell::LazyCell::new(|| found.digest());
        accepted.flat_map(|it| &it.accepted_breaks).find(|(_, its)| *its == *digest).map(|(act, _)| *act)
    }

    /// Each of a node's reports with a booking that it confirms, or in whose favour it was overruled. Of a run or a
    /// ruling, one report comes with all the bookings and the others with one.
    pub(super) fn told_by<'l>(&'l self, node: &'l str) -> impl Iterator<Item = (Slot, Slot)> {
        let own = move |verdict| self.slots().filter(move |(_, it)| it.verdict() == verdict && it.claim.node == node);
        let named = own(Verdict::Joined).chain(own(Verdict::Overruled)).flat_map(|(slot, report)| {
            report.counterparts.iter().copied().chain(report.standing.against).map(move |booking| (slot, booking))
        });
        // An overruled report names one booking, though its ruling chose a whole account.
        let ruling_of = |report: &Report| Some(report.circumstances.as_ref()?.rulings.last()?.0);
        let overruled: BTreeMap<Id, Slot> =
            own(Verdict::Overruled).filter_map(|(slot, it)| Some((ruling_of(it)?, slot))).collect();
        let booked = self.slots().filter(|(_, report)| report.standing.booking.is_some());
        named.chain(booked.filter_map(move |(booking, report)| Some((*overruled.get(&ruling_of(report)?)?, booking))))
    }
}
