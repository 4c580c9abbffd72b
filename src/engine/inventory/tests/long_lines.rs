//! Batches with many reports on one line, which take the rules' shortcuts.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{
    books::{Books, receipt, usual_policy},
    chance::{Chance, for_seeds},
};
use crate::{
    inventory::{
        Report, Rules,
        Verdict::{self, *},
    },
    log::Entry,
    time::{HOUR, Instant, SECOND},
};

const PALLETS: i64 = 600;
const CLOSED_PALLETS: usize = 240;

fn with(report: &Value, changes: Value) -> Value {
    let mut report = report.clone();
    report.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    report
}

/// One an hour, from the start of 1 May in the entity's zone and `seconds` later, with `changes` laid over each.
fn pallets(node: &str, seconds: i64, changes: Value) -> Vec<Value> {
    let start: Instant = "2025-05-01T05:00:00Z".parse().unwrap();
    let pallet = |number: i64| {
        let mut report = receipt(node, &(start + number * HOUR + seconds * SECOND).to_string());
        report["event_id"] = number.into();
        with(&report, changes.clone())
    };
    (0..PALLETS).map(pallet).collect()
}

fn runs(entries: &[Entry]) -> Vec<(usize, Verdict)> {
    entries.iter().map(|entry| entry.verdict().unwrap()).dedup_with_count().collect()
}

fn close(books: &mut Books, through: &str) {
    let mut policy = books.document.clone();
    policy["entities"]["us"]["closed_through"] = through.into();
    books.set_policy(policy);
}

#[test]
fn of_a_large_batch_just_those_wait_that_would_disturb_a_closed_day() {
    const A_MONTH: i64 = 30 * 86_400;
    let (all, booked) = (PALLETS as usize, || pallets("erp", 0, json!({})));
    let partly = |verdict| vec![(CLOSED_PALLETS, ClosedPeriod), (all - CLOSED_PALLETS, verdict)];
    let one_id = json!({"event_id": "x", "action": "correct"});
    for (what, old, new, expected) in [
        ("new bookings", vec![], booked(), partly(Won)),
        (
            "a better account",
            booked(),
            pallets("dock", 1, json!({})),
            vec![(CLOSED_PALLETS, Joined), (all - CLOSED_PALLETS, Won)],
        ),
        ("a weaker account", booked(), pallets("truck", 1, json!({})), vec![(all, Joined)]),
        ("corrections", booked(), pallets("erp", 0, json!({"quantity": 41, "action": "correct"})), partly(Won)),
        ("cancels", booked(), pallets("erp", 0, json!({"action": "cancel"})), partly(Cancels)),
        ("another time", booked(), pallets("dock", A_MONTH, json!({})), vec![(all, ClosedPeriod)]),
        (
            "day skew",
            booked(),
            pallets("dock", A_MONTH, json!({"event_type": "dispatch"})),
            vec![(1, ClosedPeriod), (all - 1, Won)],
        ),
        (
            "one id",
            vec![],
            pallets("erp", 0, one_id)[..CLOSED_PALLETS].into(),
            vec![(CLOSED_PALLETS - 1, Replaced), (1, ClosedPeriod)],
        ),
    ] {
        let mut books = Books::new(usual_policy());
        books.send(&old);
        close(&mut books, "2025-05-10");
        assert_eq!(runs(&books.send(&new)), expected, "{what}");
    }
}

#[test]
fn a_crowded_batch_changes_no_closed_day_and_keeps_no_open_booking_out() {
    for_seeds(30, |chance| {
        let mut crowd = |tag: usize| {
            let groups = (0..8).map(|group| (group, chance.unruly_reports())).collect_vec();
            let renamed = groups.into_iter().flat_map(|(group, reports)| {
                reports.into_iter().map(move |mut report| {
                    if report["event_id"].is_string() {
                        report["event_id"] = format!("{} {}", report["event_id"], group + tag).into();
                    }
                    report
                })
            });
            renamed.collect_vec()
        };
        let (old, mut new) = (crowd(0), crowd(6));
        let mut books = Books::new(chance.policy());
        books.send(&old);
        chance.rule(&mut books);
        close(&mut books, "2025-11-02");
        let changes_before = books.feed.len();
        let innocent = pallets("erp", 86_400 * 200, json!({"event_type": "adjustment"}));
        new.splice(0..0, innocent[..20].iter().cloned());
        assert_eq!(runs(&books.send(&new)[..20]), [(20, Won)]);
        for change in &books.feed[changes_before..] {
            let mut touched = change.previous.as_deref().into_iter().chain([&change.movement]);
            assert!(!touched.any(|it| books.policy.is_closed(&it.receiving_entity, it.fiscal_day)), "{change:?}");
        }
    });
}

#[test]
fn pallets_of_one_day_pair_up_with_another_nodes() {
    let (mut books, all) = (Books::new(usual_policy()), PALLETS as usize);
    let of_the_day = |node| pallets(node, 0, json!({"event_ts": "2025-05-01"}));
    assert_eq!(runs(&books.send(&of_the_day("dock")[1..])), [(all - 1, Won)]);
    let verdicts = books.send(&of_the_day("erp")).iter().map(|entry| entry.verdict().unwrap()).counts();
    assert_eq!(verdicts, [(Joined, all - 1), (Disagrees, 1)].into());
}

#[test]
fn one_id_used_throughout_is_held_until_a_correction_replaces_it_all() {
    let (mut books, all) = (Books::new(usual_policy()), PALLETS as usize);
    let mut reports = pallets("erp", 0, json!({"event_id": "x"}));
    assert_eq!(runs(&books.send(&reports)), [(1, Won), (all - 1, ReusedId)]);
    reports.extend(pallets("erp", 0, json!({"event_id": "x", "action": "correct"})));
    assert_eq!(runs(&books.send(&reports)), [(all, Redelivered), (all - 1, Replaced), (1, Won)]);
    assert_eq!((books.open().count(), books.movements().len()), (0, 1));
}

/// An hour of a shop's life on one SKU, mostly in order, which the ERP mostly confirms.
fn shop_hour(chance: &mut Chance, hour: i64, sent: &[Value], has_returns: bool) -> Vec<Value> {
    let start: Instant = "2025-05-01T05:00:00Z".parse().unwrap();
    let mut sale = receipt("dock", &(start + hour * HOUR + chance.0.i64(0..1800) * SECOND).to_string());
    sale["event_id"] = hour.into();
    sale["event_type"] = chance.among(&["receipt", "receipt", "receipt", "dispatch", "count"]).into();
    sale["quantity"] = chance.among(&[2, 2, 4, 6, 10, if has_returns { -2 } else { 8 }]).into();
    let half = |id: &str| {
        let quantity = sale["quantity"].as_i64().unwrap() / 2;
        with(&sale, json!({"source_node": "erp", "event_id": format!("{hour}{id}"), "quantity": quantity}))
    };
    let back = chance.among(&[5, 50, 600]);
    let earlier = chance.0.choice(&sent[sent.len().saturating_sub(back)..]).unwrap_or(&sale);
    let other = match chance.0.u8(..40) {
        0 => vec![with(&sale, json!({"source_node": "erp", "quantity": 99}))],
        1 => vec![with(earlier, json!({"action": "cancel"}))],
        2 => vec![with(earlier, json!({"action": "correct", "quantity": 8}))],
        3 => vec![earlier.clone()],
        4 => vec![with(earlier, json!({"event_id": format!("late {hour}")}))],
        5 => vec![with(&sale, json!({"source_node": "truck"}))],
        6..10 => vec![half("a"), half("b")],
        10..13 => vec![],
        _ => vec![with(&sale, json!({"source_node": "erp"}))],
    };
    [vec![sale], other].concat()
}

#[test]
fn deciding_an_excerpt_gives_what_deciding_the_whole_line_would() {
    for_seeds(2, |chance| {
        let mut policy = usual_policy();
        policy["nodes"]["erp"]["posting_lag_s"] = chance.among(&[0, 7200]).into();
        let (mut books, mut sent, mut excerpts) = (Books::new(policy), Vec::new(), 0);
        let has_returns = chance.one_in(2);
        for hour in 0..400 {
            let reports = shop_hour(chance, hour, &sent, has_returns);
            sent.extend(reports);
        }
        books.send(&sent);
        for hour in 400..440 {
            let reports = shop_hour(chance, hour, &sent, has_returns);
            chance.batches(&reports).iter().for_each(|batch| drop(books.send(batch)));
            sent.extend(reports);
            if chance.one_in(4) {
                chance.rule(&mut books);
            }
            let line = books.lines.values().next().unwrap();
            let (mut whole, rules) =
                (line.clone(), Rules::new(books.history.settings(line.policy_version), &books.policy));
            whole.decide(&rules);
            // On the whole line a return may be paired with a distant posting, which changes only what is confirmed.
            let outcome = |it: &Report| Some(it.verdict()).filter(|verdict| *verdict == Won || !has_returns);
            let differing = line.reports.iter().zip(&whole.reports).find(|(one, other)| outcome(one) != outcome(other));
            assert_eq!(differing, None, "after hour {hour}");
            excerpts +=
                usize::from(line.excerpt(std::iter::empty(), &[line.reports.len() as u32 - 1], &rules).is_some());
        }
        assert!(excerpts > 20, "only {excerpts} acts could take an excerpt");
    });
}
