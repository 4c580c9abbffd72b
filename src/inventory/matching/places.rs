//! Rule 6: declared places add up, and an account with no place confirms their sum.

use foldhash::HashSet;
use itertools::Itertools;

use super::{
    Item, Items, Plan,
    accounts::{Account, Accounts, accounts, confirm, decide_place},
    fixed::since,
    item::total,
    runs,
};
use crate::policy::LineSettings;

fn in_time<'i>(items: impl IntoIterator<Item = &'i Item<'i>>) -> Items<'i> {
    items.into_iter().sorted_by(|one, other| one.in_time(other)).collect()
}

/// `part` is in order of time.
pub fn decide<'i>(part: &[&'i Item<'i>], settings: &LineSettings, plan: &mut Plan<'i>) {
    let place = |item: &&'i Item<'i>| item.claim().extras().place.as_str();
    if part.iter().all(|item| place(item).is_empty()) {
        return plan.absorb(decide_place(&accounts(part.iter().copied(), settings), &[], settings));
    }
    let by_place = part.iter().copied().into_group_map_by(place).into_iter().sorted_by_key(|(place, _)| *place);
    let (mut anywhere, mut located) = (Accounts::new(), Vec::new());
    for (place, items) in by_place {
        match place.is_empty() {
            true => anywhere = accounts(items, settings),
            false => located.push(accounts(items, settings)),
        }
    }
    // The account that leads every place tells of further pallets where it names none.
    if let Some(leader) = anywhere.iter().position(|it| located.iter().all(|accounts| accounts[0].id == it.id)) {
        located.push(Accounts::from_iter([anywhere.remove(leader)]));
    }
    let best = |accounts: &Accounts| accounts.first().filter(|first| !first.only_confirms).map(|first| first.rank);
    if located.iter().all(|accounts| best(accounts) < best(&anywhere) || best(accounts).is_none()) {
        // The places' first accounts confirm it together, and so do their second ones.
        for level in 0..located.iter().map(Accounts::len).max().unwrap_or(0) {
            let items =
                in_time(located.iter().filter_map(|accounts| accounts.get(level)).flat_map(|it| it.items.clone()));
            anywhere.push(Account { id: u32::MAX - level as u32, rank: (i32::MIN, false), only_confirms: true, items });
        }
        return plan.absorb(decide_place(&anywhere, &[], settings));
    }
    plan.absorb(book_each_place(located, &anywhere, settings));
}

fn book_each_place<'i>(mut located: Vec<Accounts<'i>>, anywhere: &[Account<'i>], settings: &LineSettings) -> Plan<'i> {
    let fixed = in_time(anywhere.iter().flat_map(|account| &account.items).copied().filter(|item| item.is_fixed()));
    let (mut all, mut emptied) = (Plan::default(), HashSet::default());
    let untold = confirm_together(&fixed, &mut located, &mut all);
    for accounts in &located {
        let place = decide_place(accounts, &untold, settings);
        if place.bookings.iter().any(|item| item.units < 0) && total(&place.bookings) == 0 {
            emptied.extend(place.bookings.iter().map(|item| item.slot));
        }
        all.absorb(place);
    }
    all.bookings = in_time(all.bookings.iter().copied().chain(fixed).unique_by(|item| item.slot));
    let told = in_time(all.bookings.iter().copied().chain(all.held_bookings.iter().map(|(item, ..)| *item)));
    let cancelled = in_time(located.iter().flat_map(|accounts| accounts[0].cancelled()));
    for account in anywhere {
        let mut own = Plan::default();
        confirm(account, &told, &cancelled, &mut own);
        // Rule 5: what it confirms of a place that has taken everything back must be taken back too.
        let confirmed = own.runs.iter().flat_map(|run| &run.bookings);
        if confirmed.filter(|item| emptied.contains(&item.slot)).map(|item| item.units).sum::<i128>() != 0 {
            let (taken_back, standing): (Items, Items) =
                told.iter().copied().partition(|item| emptied.contains(&item.slot));
            own = Plan::default();
            confirm(account, &standing, &taken_back, &mut own);
        }
        all.absorb(own);
    }
    all
}

/// The places' first accounts confirm together what is fixed with no place, so that no two of them confirm one
/// booking. Takes those reports out of their accounts, and returns the bookings that are not confirmed.
fn confirm_together<'i>(fixed: &[&'i Item<'i>], located: &mut [Accounts<'i>], plan: &mut Plan<'i>) -> Items<'i> {
    let Some(first_fixed) = fixed.iter().map(|item| since(item)).min() else { return Items::new() };
    let others =
        located.iter().map(|accounts| &accounts[0]).filter(|it| fixed.iter().all(|item| item.account != it.id));
    let newcomers = in_time(others.flat_map(Account::free).filter(|item| item.counts_since > first_fixed));
    let matched = runs::find(fixed, &newcomers);
    let confirming: HashSet<_> = matched.runs.iter().flat_map(|run| &run.reports).map(|item| item.slot).collect();
    for accounts in located {
        accounts[0].items.retain(|item| !confirming.contains(&item.slot));
    }
    plan.runs.extend(matched.runs);
    matched.unconfirmed
}
