//! Rule 3: which account of a part and a place is booked.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use smallvec::SmallVec;

use super::{
    Item, Items, Plan, Role,
    fixed::{self, Unsure},
    item::{nearest, total},
    leftovers,
    plan::Held,
    reversals,
};
use crate::{
    inventory::Verdict,
    policy::{LineSettings, TieBreak},
};

#[derive(Clone)]
pub struct Account<'i> {
    pub id: u32,
    pub rank: (i32, bool),
    pub only_confirms: bool,

    /// In order of time, with those that were cancelled or ruled on.
    pub items: Items<'i>,
}

impl<'i> Account<'i> {
    pub fn with(&self, has_role: impl Fn(Role) -> bool) -> Items<'i> {
        self.items.iter().copied().filter(|item| has_role(item.role)).collect()
    }

    pub fn free(&self) -> Items<'i> {
        self.with(|role| role == Role::Free)
    }

    pub fn cancelled(&self) -> Items<'i> {
        self.with(|role| matches!(role, Role::Cancelled(_)))
    }

    fn is_all_cancelled(&self) -> bool {
        self.items.iter().all(|item| matches!(item.role, Role::Cancelled(_)))
    }
}

pub type Accounts<'i> = SmallVec<[Account<'i>; 3]>;

/// Those that may be booked come first: by trust, then by the tie break, then by name.
pub fn accounts<'i>(items: impl IntoIterator<Item = &'i Item<'i>>, settings: &LineSettings) -> Accounts<'i> {
    let mut accounts = Accounts::new();
    for item in items {
        let only_confirms = item.claim().only_confirms;
        match accounts.iter_mut().find(|account| account.id == item.account) {
            Some(account) => {
                (account.rank, account.only_confirms) =
                    (account.rank.max(item.rank), account.only_confirms && only_confirms);
                account.items.push(item);
            }
            None => accounts.push(Account {
                id: item.account,
                rank: item.rank,
                only_confirms,
                items: Items::from_slice(&[item]),
            }),
        }
    }
    accounts.sort_by_key(|Account { rank, only_confirms, items, .. }| {
        let when = match settings.tie_break {
            TieBreak::Earliest => items[0].moment.instant.0,
            TieBreak::Latest => -items[items.len() - 1].moment.instant.0,
        };
        (*only_confirms, Reverse(*rank), when, items[0].claim().account())
    });
    accounts
}

/// `fixed_elsewhere` are bookings of no place, which a report of any place may be telling again.
pub fn decide_place<'i>(
    accounts: &[Account<'i>],
    fixed_elsewhere: &[&'i Item<'i>],
    settings: &LineSettings,
) -> Plan<'i> {
    let mut plan = choose(accounts, fixed_elsewhere, settings);
    // An account that is late or closed out as a whole must not take the others' bookings with it.
    let is_kept_out = |(_, verdict, _): &(_, Verdict, _)| matches!(verdict, Verdict::Late | Verdict::ClosedPeriod);
    if accounts.len() > 1
        && plan.bookings.is_empty()
        && !plan.held_bookings.is_empty()
        && plan.held_bookings.iter().all(is_kept_out)
    {
        let held = plan.held_bookings[0].0.account;
        let (kept_out, others): (Accounts, Accounts) = accounts.iter().cloned().partition(|account| account.id == held);
        let mut without = decide_place(&others, fixed_elsewhere, settings);
        if !without.bookings.is_empty() && kept_out.iter().all(|it| it.free().len() == plan.held_bookings.len()) {
            for (item, verdict, rival) in plan.held_bookings {
                let told_already =
                    nearest(&without.bookings, item).filter(|booking| booking.window.overlaps(&item.window));
                without.held_bookings.push((item, verdict, told_already.map(|booking| booking.slot).or(rival)));
            }
            plan = without;
        }
    }
    plan
}

fn choose<'i>(accounts: &[Account<'i>], fixed_elsewhere: &[&'i Item<'i>], settings: &LineSettings) -> Plan<'i> {
    let may_book = |account: &&Account| !account.only_confirms && account.rank == accounts[0].rank;
    let equals: SmallVec<[&Account; 2]> = accounts.iter().take_while(may_book).collect();
    let (cancelled, mut equals): (SmallVec<[_; 2]>, SmallVec<[_; 2]>) =
        equals.into_iter().partition(|it| it.is_all_cancelled());
    // Among equals, a cancelled account was the booked one if it came first and told the same.
    if let Some(&first) = cancelled.first()
        && equals.iter().all(|other| first.id == accounts[0].id && total(&other.items) == total(&first.items))
    {
        equals = SmallVec::from_slice(&[first]);
    }
    let (mut plan, mut unsure, mut is_tie) = attempt_each(&equals, accounts, fixed_elsewhere);
    // An account that is late as a whole cannot bring a tie about.
    let is_late = |account: &Account| account.items.iter().all(|item| item.late.get().is_some());
    if is_tie && equals.iter().any(|it| is_late(it)) && !equals.iter().all(|it| is_late(it)) {
        equals.retain(|account| !is_late(account));
        (plan, unsure, is_tie) = attempt_each(&equals, accounts, fixed_elsewhere);
        let is_late_equal = |first: &Item| first.rank == accounts[0].rank && first.late.get().is_some();
        plan.disputes
            .iter_mut()
            .filter(|held| is_late_equal(held.reports[0]))
            .for_each(|held| held.verdict = Verdict::Late);
    }
    if is_tie {
        hold_tie(&mut plan, &|item| equals.iter().any(|account| account.id == item.account));
    }
    // On a key that goes on for years, one ruling must not put every later report in doubt.
    unsure.retain(|(item, fixed)| {
        item.window.overlaps(&fixed.window)
            || item.moment.instant.distance(fixed.moment.instant) <= settings.duplicate_window
    });
    hold_doubtful(&mut plan, unsure);
    plan
}

/// The first of these accounts whose bookings leave the others nothing over. Failing that, the first, as a tie.
fn attempt_each<'i>(
    equals: &[&Account<'i>],
    accounts: &[Account<'i>],
    fixed_elsewhere: &[&'i Item<'i>],
) -> (Plan<'i>, Unsure<'i>, bool) {
    let is_equal = |item: &Item| equals.iter().any(|account| account.id == item.account);
    let is_agreed =
        |(plan, _): &(Plan, _)| equals.len() < 2 || !plan.disputes.iter().any(|held| is_equal(held.reports[0]));
    let first = attempt(equals.first().copied(), accounts, fixed_elsewhere);
    if is_agreed(&first) {
        return (first.0, first.1, false);
    }
    let agreed = equals[1..].iter().map(|account| attempt(Some(account), accounts, fixed_elsewhere)).find(is_agreed);
    agreed.map_or((first.0, first.1, true), |(plan, unsure)| (plan, unsure, false))
}

/// Books this account beside what is fixed, and has the others confirm it.
fn attempt<'i>(
    booked: Option<&Account<'i>>,
    accounts: &[Account<'i>],
    fixed_elsewhere: &[&'i Item<'i>],
) -> (Plan<'i>, Unsure<'i>) {
    let (mut plan, mut unsure) = (Plan::default(), Unsure::new());
    let mut fixed: Items = accounts
        .iter()
        .flat_map(|account| &account.items)
        .chain(fixed_elsewhere)
        .copied()
        .filter(|item| item.is_fixed())
        .collect();
    fixed.sort_by(|one, other| one.in_time(other));
    let mut own = booked.map(Account::free).unwrap_or_default();
    if let Some(booked) = booked.filter(|booked| fixed.iter().any(|item| item.account != booked.id)) {
        let foreign: Items = fixed.iter().copied().filter(|item| item.account != booked.id).collect();
        (own, unsure) = fixed::fit_in(booked, own, &foreign, &mut plan);
    }
    if !fixed.is_empty() {
        own.extend(fixed);
        own.sort_by(|one, other| one.in_time(other));
    }
    let cancelled = booked.map(Account::cancelled).unwrap_or_default();
    for account in accounts.iter().filter(|account| booked.is_none_or(|booked| booked.id != account.id)) {
        confirm(account, &own, &cancelled, &mut plan);
    }
    plan.bookings = own;
    (plan, unsure)
}

/// Rules 4 and 5, for an account that is not booked. `cancelled` is what the booked one took back.
pub fn confirm<'i>(account: &Account<'i>, bookings: &[&'i Item<'i>], cancelled: &[&'i Item<'i>], plan: &mut Plan<'i>) {
    let reports = account.free();
    if reports.is_empty() {
        return;
    }
    let is_own = |item: &Item| {
        item.account == account.id
            || (item.is_fixed() && account.items.binary_search_by(|own| own.in_time(item)).is_ok())
    };
    let others: Items = bookings.iter().copied().filter(|item| !is_own(item)).collect();
    let is_reversed = bookings.iter().any(|item| item.units < 0)
        && total(bookings) == 0
        && total(&account.with(|role| matches!(role, Role::Free | Role::Fixed { .. }))) != 0;
    if is_reversed || (bookings.is_empty() && !cancelled.is_empty()) {
        let left = reversals::cancel_out(reports, plan);
        if !left.is_empty() {
            plan.hold(Verdict::StillReported, left, if is_reversed { others } else { cancelled.into() });
        }
        return;
    }
    let (left, unconfirmed) = reversals::confirm(&others, reports, plan);
    let left = reversals::of_overruled(left, || account.with(|role| matches!(role, Role::Overruled(_))), plan);
    leftovers::hold(&left, &unconfirmed, if others.is_empty() { bookings } else { &others }, plan);
}

/// Of the first account, only what its equals agree to stays booked. All else of the part is one dispute.
fn hold_tie<'i>(plan: &mut Plan<'i>, is_equal: &dyn Fn(&Item) -> bool) {
    let (equal, lower): (Vec<_>, Vec<_>) = plan.disputes.drain(..).partition(|held| is_equal(held.reports[0]));
    let objectors = equal.iter().map(|held| held.reports[0].account).unique();
    let agreed = objectors.map(|account| plan.confirmed(|run| run.reports[0].account == account)).collect_vec();
    let is_booked = |item: &Item| item.is_fixed() || agreed.iter().all(|confirmed| confirmed.contains(&item.slot));
    let (bookings, mut reports): (Items, Items) = plan.bookings.drain(..).partition(|item| is_booked(item));
    let (runs, lost): (_, SmallVec<[_; 2]>) =
        plan.runs.drain(..).partition(|run| run.bookings.iter().any(|item| is_booked(item)));
    reports.extend(equal.into_iter().flat_map(|held| held.reports));
    let followers =
        lost.into_iter().map(|run| run.reports).chain(lower.into_iter().map(|held| held.reports)).flatten().collect();
    let rivals = reports.iter().copied().filter(|item| item.account != reports[0].account).take(1).collect();
    (plan.bookings, plan.runs) = (bookings, runs);
    plan.disputes.push(Held { verdict: Verdict::Tied, reports, followers, rivals });
}

/// Holds the bookings that are in doubt, unless another account's word settles that doubt.
fn hold_doubtful<'i>(plan: &mut Plan<'i>, unsure: Unsure<'i>) {
    let is_doubted =
        |item: &&Item| item.is_free() && (item.is_closed || item.late.get().or(item.restamped.get()).is_some());
    if unsure.is_empty() && !plan.bookings.iter().any(is_doubted) {
        return;
    }
    let confirmed = plan.confirmed(|_| true);
    let punctual = plan.confirmed(|run| run.reports.iter().any(|item| item.late.get().is_none()));
    let by_account: HashSet<_> =
        plan.runs.iter().flat_map(|run| run.bookings.iter().map(|it| (it.slot, run.reports[0].account))).collect();
    let unsure = unsure.into_iter().filter(|(item, fixed)| !by_account.contains(&(item.slot, fixed.account)));
    let unsure: HashMap<_, _> = unsure.map(|(item, fixed)| (item.slot, fixed)).collect();
    plan.hold_bookings(|item| {
        item.is_free().then_some(())?;
        let against_fixed = unsure.get(&item.slot).map(|fixed| {
            let verdict = match fixed.role {
                Role::Fixed { is_frozen: true, .. } => Verdict::ClosedPeriod,
                _ if fixed.window.overlaps(&item.window) => Verdict::Disagrees,
                _ => Verdict::NoCommonNode,
            };
            (verdict, Some(fixed.slot))
        });
        let restamped = item.restamped.get().filter(|_| !confirmed.contains(&item.slot));
        let late = item.late.get().filter(|_| !punctual.contains(&item.slot));
        against_fixed.or(restamped).or(item.is_closed.then_some((Verdict::ClosedPeriod, None))).or(late)
    });
}
