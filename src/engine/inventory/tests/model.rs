//! Rule 4 in the plainest way that it can be written, for the matcher to be compared with.

use itertools::Itertools;
use serde_json::Value;

use super::{
    books::{Books, receipt, usual_policy},
    chance::for_seeds,
};
use crate::{
    inventory::Verdict,
    model::Status,
    time::{HOUR, Instant},
};

const LAG_HOURS: i64 = 6;

/// An hour and a quantity.
type Told = (i64, i64);

/// Tries every way to give the first report a run, among the bookings that are not taken.
fn fewest_left(bookings: &[Told], taken: u32, reports: &[Told]) -> usize {
    let Some((_, rest)) = reports.split_first() else { return 0 };
    let mut fewest = 1 + fewest_left(bookings, taken, rest);
    for ([first, end], length) in (0..=bookings.len()).array_combinations().cartesian_product(1..=reports.len()) {
        let (booked, told, mask) = (&bookings[first..end], &reports[..length], (1 << end) - (1 << first));
        let sum = |run: &[Told]| run.iter().map(|(_, quantity)| quantity).sum::<i64>();
        let is_in_window =
            booked.iter().cartesian_product(told).all(|(one, other)| (0..=LAG_HOURS).contains(&(other.0 - one.0)));
        if taken & mask == 0 && sum(booked) == sum(told) && is_in_window {
            fewest = fewest.min(fewest_left(bookings, taken | mask, &reports[length..]));
        }
    }
    fewest
}

#[test]
fn matching_leaves_no_more_over_than_trying_every_way() {
    let (mut cases, mut worse) = (0, 0);
    for_seeds(1500, |chance| {
        let mut account = |from: i64| -> Vec<Told> {
            let hours = chance.0.choose_multiple(from..from + 9, 5).into_iter().sorted();
            hours.take(chance.0.usize(1..=5)).map(|hour| (hour, chance.0.i64(1..=5) * 10)).collect()
        };
        let (bookings, reports) = (account(0), account(2));
        let start: Instant = "2025-05-05T00:00:00Z".parse().unwrap();
        let records = [("dock", &bookings), ("erp", &reports)].into_iter().flat_map(|(node, told)| {
            told.iter().map(move |(hour, quantity)| {
                let mut report = receipt(node, &(start + hour * HOUR).to_string());
                report["quantity"] = (*quantity).into();
                report
            })
        });
        let mut policy = usual_policy();
        policy["nodes"]["erp"]["posting_lag_s"] = (LAG_HOURS * 3600).into();
        let mut books = Books::new(policy);
        books.send(&records.collect::<Vec<Value>>());

        let line = books.lines.values().next().unwrap();
        assert_eq!(line.reports.iter().filter(|it| it.verdict() == Verdict::Won).count(), bookings.len());
        let runs = line.confirmations();
        assert!(runs.iter().flat_map(|(_, bookings)| *bookings).all_unique());
        for (run, booked) in runs {
            let sum = |slots: &[u32]| {
                slots.iter().map(|slot| line.at(*slot).quantity().wide()).sum::<bigdecimal::BigDecimal>()
            };
            assert_eq!(sum(&run), sum(booked));
            let hours = |slot: &u32| line.at(*slot).moment().unwrap().instant.0 / HOUR;
            assert!(
                booked
                    .iter()
                    .cartesian_product(&run)
                    .all(|(one, other)| (0..=LAG_HOURS).contains(&(hours(other) - hours(one))))
            );
        }
        let left = line.reports.iter().filter(|it| it.verdict().status() == Status::DeadLettered).count();
        let fewest = fewest_left(&bookings, 0, &reports);
        assert!(fewest > 0 || left == 0, "{bookings:?} {reports:?}");
        (cases, worse) = (cases + 1, worse + usize::from(left > fewest));
    });
    assert_eq!(worse, 0, "of {cases}");
}
