use itertools::Itertools;

use super::*;
use crate::policy::Document;

/// The ledger of a service that gets everything right, and the disputes that it opens.
fn perfect(chain: &SupplyChain) -> (Vec<Value>, Vec<Value>) {
    let item = |key: &Key| json!({"sku_id": key.sku_id, "asn_id": key.asn_id, "event_type": key.event_type});
    let movements = chain.truth.iter().flat_map(|(key, truth)| {
        truth.movements.iter().map(move |(day, eaches)| {
            let mut movement = item(key);
            (movement["fiscal_day"], movement["quantity"]) = (json!(day), json!(eaches.to_string()));
            movement
        })
    });
    let needed = chain.truth.iter().filter(|(_, truth)| truth.dispute == Dispute::Needed);
    (movements.collect(), needed.map(|(key, _)| item(key)).collect())
}

#[test]
fn a_seed_fixes_the_reports() {
    let reports = |seed| SupplyChain::simulate(Scenario::realistic(500, seed)).reports;
    assert_eq!(reports(1), reports(1));
    assert_ne!(reports(1), reports(2));
}

#[test]
fn every_stamp_lies_inside_the_period() {
    let plain = Scenario { days: 1, fault_rate: 0.5, ..Scenario::new(5_000, 3) };
    for (scenario, last) in
        [(plain, "2025-09-20"), (Scenario { days: 21, ..Scenario::realistic(5_000, 3) }, "2025-10-10")]
    {
        let chain = SupplyChain::simulate(scenario);
        let in_utc = chain.reports.iter().filter(|report| report.event_ts.ends_with('Z'));
        let (least, most) = in_utc.map(|report| &report.event_ts[..10]).minmax().into_option().unwrap();
        assert!(least >= "2025-09-20" && most <= last, "{least} to {most}");
    }
    Document::from_json(&SupplyChain::set_up_policy().to_string()).unwrap();
}

#[test]
fn each_habit_shows_in_the_reports_and_none_without_them() {
    type Shows = fn(&Report) -> bool;
    let signs: [(&str, Shows); 10] = [
        ("lots", |it| it.lot.is_some()),
        ("dates alone", |it| it.event_ts.len() == 10),
        ("padding", |it| it.sku_id.starts_with("000")),
        ("lower case", |it| it.asn_id.starts_with("asn")),
        ("cases", |it| it.uom == Some("CS")),
        ("own codes", |it| it.sku_id.starts_with("ART")),
        ("no row ids", |it| it.event_id.is_none()),
        ("corrections", |it| it.action == Some("correct")),
        ("negative scans", |it| it.quantity < 0 && it.lot.is_some()),
        ("returns", |it| it.event_type == "return"),
    ];
    let [plain, real] = [Scenario::new(8_000, 5), Scenario::realistic(8_000, 5)].map(SupplyChain::simulate);
    for (name, shows) in signs {
        assert!(real.reports.iter().any(shows) && !plain.reports.iter().any(shows), "{name}");
    }
    let months_of = |is_erp: bool| -> BTreeMap<_, _> {
        let of_side =
            real.reports.iter().filter(|it| it.event_type == "dispatch" && (it.source_node == "erp") == is_erp);
        of_side.map(|it| (&it.asn_id, &it.event_ts[..7])).into_grouping_map().max().into_iter().collect()
    };
    let (scanned, posted) = (months_of(false), months_of(true));
    assert!(posted.iter().any(|(asn, month)| scanned.get(asn).is_some_and(|it| it < month)), "no month end between");
    assert_eq!(csv(&real.reports[..3]).lines().map(|row| row.split(',').count()).collect_vec(), [13; 4]);
}

#[test]
fn the_score_names_the_key_of_each_kind_of_mistake() {
    let chain = SupplyChain::simulate(Scenario { fault_rate: 0.1, ..Scenario::realistic(1_000, 4) });
    let (ledger, disputes) = perfect(&chain);
    assert_eq!(chain.score(ledger.clone(), disputes.clone()), Score::default());
    assert_eq!(chain.score(ledger.clone(), []).missed_disputes.len(), disputes.len());

    let (key, _) = chain.truth.iter().find(|(_, truth)| truth.dispute == Dispute::Needless).unwrap();
    let is_of_key = |it: &Value| {
        [&it["sku_id"], &it["asn_id"], &it["event_type"]]
            == [&key.sku_id, &key.asn_id, &key.event_type].map(Name::as_str)
    };
    let (at, only) = (ledger.iter().position(is_of_key).unwrap(), || vec![key.clone()]);
    let score = |edit: &dyn Fn(&mut Vec<Value>, &mut Vec<Value>)| {
        let (mut ledger, mut disputes) = (ledger.clone(), disputes.clone());
        edit(&mut ledger, &mut disputes);
        chain.score(ledger, disputes)
    };
    let none = Score::default;
    assert_eq!(score(&|ledger, _| _ = ledger.remove(at)), Score { lost: only(), ..none() });
    assert_eq!(score(&|it, _| it[at]["fiscal_day"] = json!("2020-01-01")), Score { silently_wrong: only(), ..none() });
    assert_eq!(score(&|it, _| it.push(it[at].clone())), Score { silently_wrong: only(), overbooked: only(), ..none() });
    assert_eq!(score(&|ledger, open| open.push(ledger.remove(at))), Score { needless_disputes: only(), ..none() });
    assert_eq!(score(&|it, _| it[at]["asn_id"] = json!(format!("00{}", key.asn_id.to_lowercase()))), none());
}
