//! What must hold for any reports. `SEEDS=10000` searches further.

use itertools::Itertools;
use serde_json::json;

use super::{
    books::{Books, receipt, ruling, usual_policy},
    chance::for_seeds,
};
use crate::{
    inventory::{Ruled, Verdict},
    log::Movement,
    model::{Decision, Status},
    time::{Instant, SECOND},
};

fn outcome(books: &Books) -> (Vec<Movement>, Vec<String>) {
    (books.ledger(), books.open_reasons())
}

#[test]
fn any_order_and_batching_give_one_ledger_when_nothing_is_late() {
    for_seeds(200, |chance| {
        let (policy, mut reports) = (chance.policy(), chance.varied_reports());
        // At most one correction and one cancel for each report: of two corrections, the later wins.
        for original in reports.clone().iter().filter(|report| report["event_id"].is_string()) {
            for action in ["correct", "cancel"].into_iter().filter(|_| chance.one_in(5)) {
                let mut report = original.clone();
                (report["action"], report["quantity"]) = (action.into(), "41".into());
                reports.push(report);
            }
        }
        let mut whole = Books::new(policy.clone());
        whole.send(&reports);
        chance.0.shuffle(&mut reports);
        let (mut upload, mut apart) = (Books::new(policy.clone()), Books::new(policy));
        let mut was_late = false;
        for batch in chance.batches(&reports) {
            upload.send_part(&batch, Some("one file"));
            apart.send(&batch);
            was_late |= apart.reports().any(|report| matches!(report.verdict(), Verdict::Late | Verdict::Restamped));
        }
        assert_eq!(outcome(&upload), outcome(&whole), "{}", json!(reports));
        assert!(was_late || outcome(&apart) == outcome(&whole), "{}", json!(reports));
    });
}

#[test]
fn sending_everything_again_changes_nothing() {
    for_seeds(150, |chance| {
        let (mut books, mut reports) = (Books::new(chance.policy()), chance.unruly_reports());
        for batch in chance.batches(&reports) {
            books.send(&batch);
            if chance.one_in(3) {
                chance.rule(&mut books);
            }
        }
        let before = (books.lines.clone(), books.feed.len(), books.disputes.clone());
        chance.0.shuffle(&mut reports);
        for batch in chance.batches(&reports) {
            assert!(books.send(&batch).iter().all(|entry| entry.resolve_status == Some(Status::Duplicate)));
        }
        assert_eq!((books.lines, books.feed.len(), books.disputes), before);
    });
}

#[test]
fn a_wrong_policy_and_a_repair_equal_the_right_policy() {
    for_seeds(200, |chance| {
        let (right, mut wrong) = (chance.policy(), chance.policy());
        match chance.0.u8(..5) {
            0 => wrong["nodes"]["dock"]["timezone"] = "Asia/Tokyo".into(),
            1 => wrong["nodes"]["truck"]["trust_rank"] = 99.into(),
            2 => wrong["entities"]["us"]["fiscal_zone"] = "Pacific/Honolulu".into(),
            3 => drop(wrong["entities"].as_object_mut().unwrap().remove("de")),
            _ => drop(wrong["nodes"].as_object_mut().unwrap().remove("erp")),
        }
        let (mut healthy, mut repaired) = (Books::new(right.clone()), Books::new(wrong));
        let reports = chance.unruly_reports();
        for batch in chance.batches(&reports) {
            healthy.send(&batch);
            repaired.send(&batch);
        }
        repaired.set_policy(right);
        repaired.repair(false);
        assert_eq!(outcome(&repaired), outcome(&healthy), "{}", json!(reports));
    });
}

#[test]
fn a_repair_under_the_same_policy_changes_no_booking() {
    for_seeds(300, |chance| {
        let (mut books, reports) = (Books::new(chance.policy()), chance.unruly_reports());
        for batch in chance.batches(&reports) {
            println!("{}", json!(batch));
            books.send(&batch);
            if chance.one_in(3) {
                chance.rule(&mut books);
            }
        }
        // A replay knows a report only as a person corrected it, so what its old text made late is freed.
        if books.reports().any(|report| report.circumstances().corrected_in.is_some()) {
            return;
        }
        let before = (books.movements(), books.open_reasons());
        books.repair(false);
        assert_eq!((books.movements(), books.open_reasons()), before);
    });
}

#[test]
fn no_later_arrival_undoes_a_ruling() {
    for_seeds(200, |chance| {
        let (mut books, reports) = (Books::new(chance.policy()), chance.unruly_reports());
        for batch in chance.batches(&reports) {
            chance.rule(&mut books);
            let ruled = |books: &Books| {
                let reports = books.reports().filter(|it| matches!(it.ruled(), Some(Ruled::Books | Ruled::Discarded)));
                let standing = reports.filter(|it| matches!(it.verdict(), Verdict::Won | Verdict::Discarded));
                standing.map(|report| (report.id(), report.standing.booking)).collect_vec()
            };
            let before = ruled(&books);
            println!("{}", json!(batch));
            books.send(&batch);
            assert_eq!(ruled(&books), before);
        }
    });
}

#[test]
fn nothing_but_an_override_changes_a_closed_day() {
    for_seeds(200, |chance| {
        let (mut books, reports) = (Books::new(chance.policy()), chance.unruly_reports());
        let (early, late) = reports.split_at(reports.len() / 2);
        books.send(early);
        let (mut policy, closed) = (chance.policy(), chance.among(&["2025-11-01", "2025-11-02"]));
        policy["entities"]["us"]["closed_through"] = closed.into();
        policy["nodes"]["dock"]["timezone"] = chance.among(&["America/Chicago", "Asia/Tokyo"]).into();
        policy["nodes"]["stranger"] = json!({"trust_rank": 50, "timezone": "UTC"});
        books.set_policy(policy);
        let changes_before = books.feed.len();
        for batch in chance.batches(late) {
            books.send(&batch);
            chance.rule(&mut books);
            if chance.one_in(3) {
                books.repair(false);
            }
        }
        for change in &books.feed[changes_before..] {
            let mut touched = change.previous.as_deref().into_iter().chain([&change.movement]);
            assert!(!touched.any(|it| books.policy.is_closed(&it.receiving_entity, it.fiscal_day)), "{change:?}");
        }
    });
}

#[test]
fn a_line_has_no_limit_on_its_reports() {
    let start: Instant = "2025-05-05T00:00:00Z".parse().unwrap();
    let pallet = |number: i64| {
        let mut report = receipt("dock", &(start + number * 100 * SECOND).to_string());
        report["event_id"] = number.into();
        report
    };
    let mut books = Books::new(usual_policy());
    books.send(&(0..=10_000).map(pallet).collect_vec());
    let mut cancel = pallet(7);
    cancel["action"] = "cancel".into();
    let statuses = books.send(&[pallet(0), cancel]).iter().map(|entry| entry.resolve_status.unwrap()).collect_vec();
    assert_eq!(statuses, [Status::Duplicate, Status::Resolved]);
    assert_eq!((books.movements().len(), books.open().count()), (10_000, 0));
}

#[test]
fn a_product_is_never_booked_under_two_linked_ids_unless_a_person_says_so() {
    for_seeds(300, |chance| {
        let mut books = Books::new(usual_policy());
        for step in 0..12 {
            let (node, sku) = [("dock", "A"), ("truck", "A"), ("erp", "B"), ("port", "B")][chance.0.usize(..4)];
            let mut report = receipt(node, "2025-05-05T10:00:00Z");
            report["sku_id"] = sku.into();
            report["event_id"] = chance.among(&["1", "2"]).into();
            report["quantity"] = chance.among(&["40", "40", "41"]).into();
            if step == 0 {
                report["edi_product_ids"] = if sku == "A" { "B" } else { "A" }.into();
            } else {
                report["action"] = chance.among(&["report", "report", "correct", "cancel"]).into();
            }
            println!("{report}");
            books.send(&[report]);
            let entry = chance.0.choice(books.open().cloned().collect_vec());
            if let Some(entry) = entry.filter(|_| chance.one_in(3)) {
                let action = if chance.one_in(2) { Decision::Discard } else { Decision::PickWinner };
                let chosen = chance.0.choice(&entry.candidates).map(|it| it.record.id());
                let outcome = books.rule(&ruling(entry.id, action, chosen));
                println!("{action:?} {chosen:?} of {}: {outcome:?}", entry.rule);
            }
            if chance.one_in(8) {
                books.repair(false);
            }
            assert!(books.movements().iter().map(|movement| &movement.sku_id).all_equal());
        }
    });
}
