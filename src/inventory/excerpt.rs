//! The part of a long line that an act can affect, as a short line of its own.
//!
//! A shop's SKU under a constant `asn_id` gathers reports for years. An act is first tried on the reports around
//! those that it touches, with a margin of each account's neighbours. If the margin comes out as it stood, the rest
//! of the line stands too. Otherwise the act is done on the whole line.

use std::ops::RangeInclusive;

use foldhash::HashSet;
use indexmap::IndexMap;
use itertools::Itertools;

use super::{Claim, Line, Report, Ruled, Rules, Slot, Verdict};
use crate::{
    model::Name,
    policy::LineSettings,
    time::{DAY, HOUR, Instant, SECOND},
};

/// A shorter line is decided whole.
const LONG_FROM: usize = 500;
/// How many of each account's reports are taken on each side, and how many of the line's latest arrivals.
const MARGIN: usize = 16;

pub struct Excerpt {
    pub line: Line,
    /// The slot in the whole line of each report that it started with, in order.
    slots: Vec<Slot>,
    /// The reports within this time may change.
    core: RangeInclusive<Instant>,
}

/// The reports of each account, in order of time.
type Accounts<'l> = IndexMap<[&'l Name; 6], Vec<(Instant, Slot)>, foldhash::fast::RandomState>;

/// One product's account of one event type, in one place and entity.
fn account_of(claim: &Claim) -> [&Name; 6] {
    let extras = claim.extras();
    [&claim.node, &claim.event_type, &claim.sku, &claim.entity, &extras.place, &extras.document]
}

impl Report {
    fn instant(&self) -> Option<Instant> {
        self.moment().map(|moment| moment.instant)
    }

    fn refers_to(&self) -> impl Iterator<Item = Slot> {
        let joined = self.circumstances.iter().flat_map(|it| &it.rulings).filter_map(|(_, ruled)| match ruled {
            Ruled::Joins(winner) => Some(*winner),
            _ => None,
        });
        let named = [Some(self.standing.lead), self.standing.against, self.standing.listed_by].into_iter().flatten();
        named.chain(self.counterparts.iter().copied()).chain(joined)
    }

    fn renumbered(&self, new: impl Fn(Slot) -> Slot) -> Self {
        let mut report = self.clone();
        let standing = &mut report.standing;
        let named = [Some(&mut standing.lead), standing.against.as_mut(), standing.listed_by.as_mut()];
        named.into_iter().flatten().chain(&mut report.counterparts).for_each(|slot| *slot = new(*slot));
        if self.circumstances().rulings.iter().any(|(_, ruled)| matches!(ruled, Ruled::Joins(_))) {
            for (_, ruled) in &mut report.circumstances_mut().rulings {
                if let Ruled::Joins(winner) = ruled {
                    *winner = new(*winner);
                }
            }
        }
        report
    }
}

impl Line {
    /// For an act that brings these claims, or rules on these reports. `None` if it has to see the whole line.
    pub fn excerpt<'c>(
        &self,
        newcomers: impl ExactSizeIterator<Item = &'c Claim> + Clone,
        ruled_on: &[Slot],
        rules: &Rules,
    ) -> Option<Excerpt> {
        let (half, settings) = (self.reports.len() / 2, rules.settings);
        if self.reports.len() < LONG_FROM || newcomers.len() > half {
            return None;
        }
        // Whether a report waits for its product's id depends on who has reported on the whole line.
        if self.is_carried_over() || self.has_sender_out_of_reach() || self.has_doubt_about_its_id() {
            return None;
        }
        let mut touched = match newcomers.len() {
            0 => [ruled_on, &self.named_by(ruled_on.iter().map(|slot| &self.at(*slot).claim))].concat(),
            _ => [self.named_by(newcomers.clone()), self.overruled_and_reversed_by(newcomers.clone())].concat(),
        };
        let accounts = Some(self.accounts()).filter(|accounts| accounts.len() * MARGIN <= half)?;
        // An unknown type is compared with other nodes' running totals, which take in every report.
        let [types, nodes] = [1, 0].map(|field| accounts.keys().map(move |account| account[field]));
        if !types.clone().all(|event_type| settings.is_known(event_type)) && !nodes.clone().all_equal() {
            return None;
        }
        // An account that is new to these weeks may change whose is booked in all of them.
        let has_neighbour = |claim: &Claim| {
            let (Some(moment), Some(own)) = (claim.moment, accounts.get(&account_of(claim))) else {
                return claim.moment.is_none();
            };
            let next = own.partition_point(|(at, _)| *at < moment.instant - settings.duplicate_window);
            own.get(next).is_some_and(|(at, _)| *at <= moment.instant + settings.duplicate_window)
        };
        if !newcomers.clone().all(has_neighbour) {
            return None;
        }

        let claims = touched.iter().map(|slot| &self.at(*slot).claim).chain(newcomers.map(|claim| claim as &Claim));
        let core = self.time_reached_by(&claims.collect_vec(), settings)?;
        let mut is_taken =
            self.reports.iter().map(|it| it.instant().is_some_and(|at| core.contains(&at))).collect_vec();
        for own in accounts.values() {
            let start = own.partition_point(|(at, _)| at < core.start()).saturating_sub(MARGIN);
            let end = own.len().min(own.partition_point(|(at, _)| at <= core.end()) + MARGIN);
            // The first dispatch decides day skew, and the last booking what is late.
            let ends = [own[0], own[own.len() - 1]];
            touched.extend(own[start..end].iter().chain(&ends).map(|(_, slot)| *slot));
        }
        touched.extend(self.fixed_and_untold(&accounts, rules));
        touched.into_iter().for_each(|slot| is_taken[slot as usize] = true);
        is_taken[self.reports.len() - MARGIN..].fill(true);

        let slots = self.with_linked(is_taken);
        let new = |slot| slots.binary_search(&slot).expect("what a report refers to is taken with it") as Slot;
        let reports = (slots.len() <= half).then(|| slots.iter().map(|slot| self.at(*slot).renumbered(new)))?;
        let line =
            Self { policy_version: self.policy_version, reports: reports.collect(), ..Self::new(self.id.clone()) };
        Some(Excerpt { line, slots, core })
    }

    fn has_doubt_about_its_id(&self) -> bool {
        self.reports.iter().any(|report| report.told_under().is_some())
    }

    /// The reports that have the event id or the very text of one of these.
    fn named_by<'c>(&self, claims: impl Iterator<Item = &'c Claim>) -> Vec<Slot> {
        let (texts, mut ids): (HashSet<_>, HashSet<_>) = claims.map(|it| (it.fingerprint, &it.event_id)).unzip();
        ids.retain(|id| !id.is_empty());
        let is_named = |claim: &Claim| texts.contains(&claim.fingerprint) || ids.contains(&claim.event_id);
        self.slots().filter(|(_, report)| is_named(&report.claim)).map(|(slot, _)| slot).collect()
    }

    fn overruled_and_reversed_by<'c>(&self, claims: impl Iterator<Item = &'c Claim>) -> Vec<Slot> {
        let reversals = claims.filter_map(|claim| claim.quantity).filter(|quantity| quantity.is_negative());
        let reversed: HashSet<_> = reversals.map(|quantity| quantity.negated().to_bytes()).collect();
        let is_reversed =
            |it: &Report| it.verdict() == Verdict::Overruled && reversed.contains(&it.quantity().to_bytes());
        self.slots().take_while(|_| !reversed.is_empty()).filter(|(_, it)| is_reversed(it)).map(|it| it.0).collect()
    }

    /// Of the reports that take part in matching.
    fn accounts(&self) -> Accounts<'_> {
        /// Comparing with this many is quicker than hashing.
        const FEW: usize = 4;
        let mut accounts = Accounts::default();
        for (slot, report) in self.slots().filter(|(_, report)| report.is_matched()) {
            let account = account_of(&report.claim);
            let own = match accounts.keys().take(FEW).position(|known| *known == account) {
                Some(known) => &mut accounts[known],
                None => accounts.entry(account).or_default(),
            };
            own.push((report.instant().unwrap_or_default(), slot));
        }
        accounts.values_mut().for_each(|own| own.sort());
        accounts
    }

    /// The fixed bookings that another account, as trusted or more, may yet tell at some other time.
    fn fixed_and_untold(&self, accounts: &Accounts, rules: &Rules) -> Vec<Slot> {
        let trust = |own: &[(Instant, Slot)]| self.at(own[own.len() - 1].1).claim.trust;
        let mut fixed = Vec::new();
        for (account, own) in accounts {
            let others = accounts.iter().filter(|(other, _)| other[1] == account[1] && *other != account);
            let rivals = others.map(|(_, theirs)| theirs).filter(|theirs| trust(theirs) >= trust(own)).collect_vec();
            let mut open = own
                .iter()
                .take_while(|_| !rivals.is_empty())
                .map(|(_, slot)| *slot)
                .filter(|slot| self.at(*slot).booked_by_ruling().is_some() || rules.is_frozen(self.at(*slot)))
                .collect_vec();
            if let ([rival], false) = (&rivals[..], open.is_empty()) {
                let lost = rival.iter().map(|(_, slot)| self.at(*slot)).filter(|it| it.verdict() == Verdict::Overruled);
                let told: HashSet<Slot> = lost.map(|it| it.standing.lead).collect();
                open.retain(|slot| !told.contains(slot));
            }
            fixed.extend(open);
        }
        fixed
    }

    /// The time in which a report can confirm one of these, or be confirmed by it.
    fn time_reached_by(&self, claims: &[&Claim], settings: &LineSettings) -> Option<RangeInclusive<Instant>> {
        let all = || self.reports.iter().map(|report| &report.claim).chain(claims.iter().copied());
        let reach_of = |claim: &Claim| {
            let blur = if claim.moment.is_some_and(|it| it.is_date()) { 2 * DAY } else { 2 * HOUR };
            i64::from(claim.lag_s) * SECOND + settings.tolerance + blur
        };
        let reach = all().map(reach_of).max()?;
        let (first, last) = claims.iter().filter_map(|it| Some(it.moment?.instant)).minmax().into_option()?;
        // Every later receipt is measured from the dispatch before it.
        let has_dispatch = claims.iter().any(|claim| claim.event_type == "dispatch");
        Some(first - reach..=if has_dispatch { Instant::MAX } else { last + reach })
    }

    /// These reports and all that refer to them or that they refer to, so that no run or dispute is cut.
    fn with_linked(&self, mut is_taken: Vec<bool>) -> Vec<Slot> {
        let mut links = Vec::new();
        for (slot, report) in self.slots() {
            let covered = report.circumstances().covers.iter().filter_map(|id| self.slot_of(*id));
            links.extend(report.refers_to().chain(covered).filter(|other| *other != slot).map(|other| (slot, other)));
        }
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for &(one, other) in links.iter().chain(links.iter().rev()) {
                has_grown |= is_taken[one as usize] != is_taken[other as usize];
                let either = is_taken[one as usize] | is_taken[other as usize];
                (is_taken[one as usize], is_taken[other as usize]) = (either, either);
            }
        }
        is_taken.into_iter().positions(|is_taken| is_taken).map(|slot| slot as Slot).collect()
    }
}

impl Excerpt {
    /// Whether the whole line would have been decided the same way. `before` is the excerpt as it was taken.
    pub fn stands_for_the_line(&self, before: &Line) -> bool {
        self.line.slots().all(|(slot, report)| {
            let old = before.reports.get(slot as usize);
            if old.is_some_and(|old| old.stands_like(report)) {
                return true;
            }
            // What these stand against may lie anywhere on the line.
            let is_disputed = report.verdict().is_leftover() || report.verdict() == Verdict::Tied;
            let is_late = |it: &Report| it.verdict() == Verdict::Late;
            let may_change = |old: &Report| {
                old.instant().is_none_or(|at| self.core.contains(&at))
                    && (is_late(old) == is_late(report) || old.ruled() != report.ruled() || report.set_aside)
            };
            !is_disputed && old.is_none_or(may_change)
        })
    }

    /// Copies these reports into the whole line, and returns their slots there. They must include all new ones.
    pub fn put_back(&self, changed: &[Slot], whole: &mut Line) -> Vec<Slot> {
        let first_new = whole.reports.len() - self.slots.len();
        let in_whole = |slot: Slot| self.slots.get(slot as usize).copied().unwrap_or(first_new as Slot + slot);
        whole.reports.resize_with(first_new + self.line.reports.len(), Report::default);
        changed.iter().for_each(|slot| *whole.at_mut(in_whole(*slot)) = self.line.at(*slot).renumbered(in_whole));
        changed.iter().copied().map(in_whole).collect()
    }
}
