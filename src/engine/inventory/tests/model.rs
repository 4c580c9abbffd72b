//! Rules 3 to 7 in the plainest way that they can be written, for `decide` to be compared with.

use std::cmp::Reverse;

use itertools::Itertools;
use serde_json::Value;

use super::{books::Books, chance::for_seeds};
use crate::{
    model::Id,
    time::{Day, Instant, SECOND},
};

#[derive(Clone)]
struct Account {
    number: usize,
    node: String,
    event_id: Option<String>,
    kind: String,
    quantity: String,
    trust: i64,
    second: i64,
    day: Day,
    is_late: bool,
}

/// The first account is the winner.
struct Movement {
    accounts: Vec<(Account, &'static str)>,
    hold: Option<&'static str>,
}

impl Movement {
    fn winner(&self) -> &Account {
        &self.accounts[0].0
    }

    fn has_node(&self, node: &str) -> bool {
        self.accounts.iter().any(|(account, _)| account.node == node)
    }

    fn has_room_for(&self, new: &Account) -> bool {
        self.accounts.iter().all(|(old, _)| old.node != new.node || (old.event_id.is_none() && new.event_id.is_none()))
    }
}

struct Model {
    tolerance: i64,
    window: i64,
    transit_days: i64,
    latest_wins: bool,
    accounts: Vec<Account>,
    movements: Vec<Movement>,
}

impl Model {
    fn receive(&mut self, mut batch: Vec<Account>) {
        for new in &mut batch {
            let booked = self.movements.iter().filter(|it| it.hold.is_none() && it.winner().kind == new.kind);
            let Some(mark) = booked.max_by_key(|it| (it.winner().second, it.winner().number)) else { continue };
            let (winner, before) = (mark.winner(), mark.winner().second - new.second);
            let would_hold_it = !mark.has_node(&new.node) && new.kind != "count" && before <= self.window;
            let is_excepted = new.trust > winner.trust && new.quantity == winner.quantity && would_hold_it;
            new.is_late = before > self.tolerance && !is_excepted;
        }
        self.accounts.extend(batch);
        self.movements = self.merge_disagreeing(self.one_winner_each());
        self.hold_late_and_suspected();
        self.hold_skewed();
    }

    fn nearby<'m>(&self, movements: &'m mut [Movement], new: &Account) -> impl Iterator<Item = &'m mut Movement> {
        let is_near =
            |winner: &Account| winner.kind == new.kind && (winner.second - new.second).abs() <= self.tolerance;
        movements.iter_mut().filter(|it| is_near(it.winner())).sorted_by_key(|it| it.winner().second)
    }

    fn one_winner_each(&self) -> Vec<Movement> {
        let rank = |it: &&Account| {
            let time = if self.latest_wins { -it.second } else { it.second };
            (Reverse(it.trust), time, it.node.clone(), it.event_id.clone(), it.quantity.clone())
        };
        let mut movements = Vec::new();
        for new in self.accounts.iter().sorted_by_key(rank) {
            let found = self
                .nearby(&mut movements, new)
                .find(|it| it.winner().quantity == new.quantity && it.has_room_for(new));
            match found {
                Some(it) if it.has_node(&new.node) => it.accounts.push((new.clone(), "SUSPECTED_DUPLICATE")),
                Some(it) => it.accounts.push((new.clone(), "COLLAPSED")),
                None => movements.push(Movement { accounts: vec![(new.clone(), "RESOLVED")], hold: None }),
            }
        }
        movements
    }

    fn merge_disagreeing(&self, apart: Vec<Movement>) -> Vec<Movement> {
        let mut movements = Vec::new();
        for new in apart {
            let has_room = |old: &&mut Movement| new.accounts.iter().all(|(account, _)| old.has_room_for(account));
            let Some(old) = self.nearby(&mut movements, new.winner()).find(has_room) else {
                movements.push(new);
                continue;
            };
            if old.winner().trust == new.winner().trust {
                old.hold = Some("TRUST_TIE_UNRESOLVED");
            }
            old.accounts.extend(new.accounts.into_iter().map(|(account, _)| (account, "DUP_PAYLOAD_DIVERGENT")));
        }
        movements
    }

    fn hold_late_and_suspected(&mut self) {
        for at in 0..self.movements.len() {
            let (higher, [movement, ..]) = self.movements.split_at_mut(at) else { unreachable!() };
            if movement.accounts.iter().all(|(account, _)| account.is_late) {
                movement.hold = Some("LATE_REVERSION");
                continue;
            }
            movement.accounts.iter().for_each(|(account, _)| self.accounts[account.number].is_late = false);
            let winner = movement.winner();
            let is_suspected = higher.iter().any(|other| {
                other.winner().kind == winner.kind
                    && other.hold != Some("LATE_REVERSION")
                    && (other.winner().second - winner.second).abs() <= self.window
                    && !other.accounts.iter().any(|(account, _)| movement.has_node(&account.node))
            });
            if is_suspected && winner.kind != "count" && self.window > 0 {
                movement.hold.get_or_insert("SUSPECTED_DUPLICATE");
            }
        }
    }

    fn hold_skewed(&mut self) {
        let of_kind = |kind: &str| {
            let open =
                self.movements.iter().enumerate().filter(|(_, it)| it.hold.is_none() && it.winner().kind == kind);
            open.map(|(at, it)| (at, it.winner().clone())).sorted_by_key(|(_, winner)| winner.second).collect_vec()
        };
        let (dispatches, receipts) = (of_kind("dispatch"), of_kind("receipt"));
        for (at, receipt) in receipts {
            let too_early = dispatches
                .first()
                .filter(|(_, it)| receipt.day < it.day && it.second - receipt.second > self.tolerance);
            let last_before = dispatches.iter().rfind(|(_, it)| it.second <= receipt.second);
            let too_long = last_before.filter(|(_, it)| i64::from(receipt.day - it.day) > self.transit_days);
            if let Some((sent, dispatch)) = too_early.or(too_long) {
                self.movements[if dispatch.trust < receipt.trust { *sent } else { at }].hold =
                    Some("DAY_SKEW_EXCEEDED");
            }
        }
    }

    /// Of each report, in order of arrival.
    fn outcomes(&self) -> Vec<&'static str> {
        let all = self.movements.iter().flat_map(|movement| {
            movement.accounts.iter().map(|(account, status)| (account.number, movement.hold.unwrap_or(status)))
        });
        all.sorted().map(|(_, outcome)| outcome).collect()
    }
}

fn account(number: usize, report: &Value, policy: &Value) -> Account {
    let text = |name: &str| report[name].as_str().map(String::from);
    let (node, instant): (_, Instant) = (text("source_node").unwrap(), text("event_ts").unwrap().parse().unwrap());
    Account {
        number,
        trust: policy["nodes"][&node]["trust_rank"].as_i64().unwrap(),
        node,
        event_id: text("event_id"),
        kind: text("event_type").unwrap(),
        quantity: text("quantity").unwrap(),
        second: instant.0 / SECOND,
        day: instant.to_chrono().with_timezone(&chrono_tz::America::Chicago).date_naive().into(),
        is_late: false,
    }
}

#[test]
fn the_rules_agree_with_a_naive_model() {
    for_seeds(400, |chance| {
        let (policy, reports) = (chance.policy(), chance.plain_reports());
        let setting = |name: &str| policy["inventory"][name].as_i64().unwrap();
        let mut model = Model {
            tolerance: setting("dedup_tolerance_s"),
            window: setting("duplicate_window_s"),
            transit_days: setting("max_transit_days"),
            latest_wins: policy["inventory"]["tie_break"] == "latest",
            accounts: Vec::new(),
            movements: Vec::new(),
        };
        let mut books = Books::new(policy.clone());
        for batch in chance.batches(&reports) {
            books.send(&batch);
            model.receive((model.accounts.len()..).zip(&batch).map(|(at, it)| account(at, it, &policy)).collect());
            let reports = books.reports().sorted_by_key::<Id, _>(|report| report.id());
            let found = reports.map(|it| it.reason().map_or(it.verdict().status().into(), Into::into));
            assert_eq!(found.collect::<Vec<&str>>(), model.outcomes(), "{policy}\n{:#?}", books.lines);
        }
    });
}
