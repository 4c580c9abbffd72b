//! The rules against senders with the habits of real ones, one simulated line at a time. A failure prints that line.

use itertools::Itertools;
use rust_decimal::Decimal;
use serde_json::{Value, json};

use super::{
    books::Books,
    chance::{Chance, for_seeds},
};
use crate::{
    log::Movement,
    simulation::supply_chain::{Habits, Report, Scenario, Score, SupplyChain, csv},
};

fn for_lines(habits: Habits, mut case: impl FnMut(&SupplyChain, &mut Chance)) {
    for_seeds(2, |chance| {
        let scenario = Scenario { habits, fault_rate: 0.05, ..Scenario::realistic(1000, chance.0.u64(..)) };
        SupplyChain::simulate(scenario).lines().for_each(|line| case(&line, chance));
    });
}

fn set_up(books: &mut Books, line: &SupplyChain) {
    books.set_policy(SupplyChain::set_up_policy());
    for product in &line.products {
        books.add_product(&product.catalog_entry().to_string());
    }
}

fn books(line: &SupplyChain, is_set_up: bool) -> Books {
    let mut books = Books::new(SupplyChain::policy());
    if is_set_up {
        set_up(&mut books, line);
    }
    books
}

fn records(reports: &[Report]) -> Vec<Value> {
    reports.iter().map(|report| json!(report)).collect()
}

fn score(line: &SupplyChain, books: &Books) -> Score {
    let open = books.open().map(|dispute| {
        let line = dispute.line.as_ref().unwrap();
        json!({"sku_id": line.sku, "asn_id": line.asn, "event_type": dispute.event_type})
    });
    line.score(books.movements().iter().map(|movement| json!(movement)), open)
}

fn outcome(books: &Books) -> (Vec<Movement>, Vec<String>) {
    (books.ledger(), books.open_reasons())
}

fn shown(reports: &[Report], books: &Books) -> String {
    let booked = books.movements().into_iter().map(|it| json!(it).to_string());
    format!(
        "\n{}{}",
        csv(reports),
        booked.chain(books.open().map(|it| format!("{}: {}", it.reason, it.detail))).join("\n")
    )
}

#[test]
fn once_set_up_the_ledger_is_the_truth_and_only_real_disagreements_wait() {
    for_lines(Habits::ALL, |line, chance| {
        let mut books = books(line, true);
        chance.batches(&records(&line.reports)).iter().for_each(|batch| drop(books.send(batch)));
        assert_eq!(score(line, &books), Score::default(), "{}", shown(&line.reports, &books));
    });
}

#[test]
fn with_only_ranks_and_zones_nothing_is_wrong_without_a_dispute() {
    for_lines(Habits::WITHOUT_OWN_CODES, |line, chance| {
        let mut books = books(line, false);
        chance.batches(&records(&line.reports)).iter().for_each(|batch| drop(books.send(batch)));
        assert_eq!(score(line, &books).harm(), Score::default(), "{}", shown(&line.reports, &books));
    });
}

#[test]
fn at_no_point_of_any_order_is_more_booked_than_the_largest_account() {
    for_lines(Habits::WITHOUT_OWN_CODES, |line, chance| {
        let (mut books, mut reports) = (books(line, chance.one_in(2)), line.reports.clone());
        let case_size = reports[0].product.case_size();
        let eaches = |quantity: Decimal, uom: &str| {
            quantity.max(0.into()) * Decimal::from(if uom == "CS" { case_size } else { 1 })
        };
        chance.0.shuffle(&mut reports);
        for sent in (1..=reports.len()).map(|count| &reports[..count]) {
            books.send(&records(&sent[sent.len() - 1..]));
            let distinct = sent.iter().filter(|it| it.action != Some("cancel")).unique_by(|it| (&it.event_id, &it.lot));
            let accounts = distinct
                .map(|it| ((it.event_type, it.source_node), eaches(it.quantity.into(), it.uom.unwrap_or_default())));
            let largest = accounts
                .into_grouping_map()
                .sum()
                .into_iter()
                .map(|((kind, _), sum)| (kind, sum))
                .into_grouping_map()
                .max();
            let booked = books
                .movements()
                .into_iter()
                .map(|it| (it.event_type, eaches(it.quantity.to_string().parse().unwrap(), &it.uom)));
            for (event_type, total) in booked.into_grouping_map().sum() {
                assert!(total <= largest[event_type.as_str()], "{}", shown(sent, &books));
            }
        }
    });
}

#[test]
fn any_order_of_one_upload_gives_one_ledger() {
    for_lines(Habits::ALL, |line, chance| {
        let is_set_up = chance.one_in(2);
        let (mut at_once, mut shuffled, mut reports) =
            (books(line, is_set_up), books(line, is_set_up), line.reports.clone());
        at_once.send(&records(&reports));
        chance.0.shuffle(&mut reports);
        // Within one upload nothing is late.
        chance.batches(&records(&reports)).iter().for_each(|batch| drop(shuffled.send_part(batch, Some("file"))));
        assert_eq!(outcome(&shuffled), outcome(&at_once), "set up: {is_set_up}{}", shown(&reports, &shuffled));
    });
}

#[test]
fn setting_up_and_repairing_equals_having_been_set_up() {
    for_lines(Habits::ALL, |line, chance| {
        let (mut from_the_start, mut repaired) = (books(line, true), books(line, false));
        for batch in chance.batches(&records(&line.reports)) {
            from_the_start.send(&batch);
            repaired.send(&batch);
        }
        set_up(&mut repaired, line);
        repaired.repair(false);
        assert_eq!(outcome(&repaired), outcome(&from_the_start), "{}", shown(&line.reports, &repaired));
    });
}
