use serde_json::{Value, json};

use super::{
    codes::Coded,
    evidence::{Booked, Shipment, Side},
    *,
};
use crate::{
    policy::{Document, Policy, catalog::Product},
    time::{DAY, HOUR, Instant, MINUTE, ZoneRules},
};

fn policy(erp: Value, products: Value) -> Policy {
    let document = json!({"nodes": {"wms": {"trust_rank": 30}, "erp": erp}, "feeds": {"sap": {"columns": {}}}});
    let mut policy =
        Policy::check(Document::from_json(&document.to_string()).unwrap(), 1, &ZoneRules::bundled()).unwrap();
    policy.catalog = policy.catalog.with(serde_json::from_value::<Vec<Product>>(products).unwrap()).unwrap();
    policy
}

fn bare() -> Policy {
    policy(json!({"trust_rank": 20}), json!([]))
}

/// `total` is as in "12 CS".
fn side(node: &str, total: &str, at: i64) -> Side {
    let (total, unit) = total.split_once(' ').unwrap_or((total, ""));
    let (total, times) = (Some((total.parse().unwrap(), unit.into())), Some([(Instant(at), Instant(at).utc_day()); 2]));
    Side { node: node.into(), event_type: "receipt".into(), total, times, ..Side::default() }
}

/// Each on an ASN of its own: the SKU, the warehouse's total, the ERP's, and how much later that is.
fn sample(rows: &[(&str, &str, &str, i64)]) -> Vec<Sampled> {
    let entries = (1..).zip(rows).map(|(id, &(sku, booked, held, gap))| Sampled {
        id: Id(id),
        group: 0,
        weight: 1.0,
        reason: Reason::SuspectedDuplicate,
        has_zone_gap: gap.abs() == HOUR,
        sku: sku.into(),
        asn: format!("A{id}").into(),
        held: side("erp", held, 10 * DAY + gap),
        other: side("wms", booked, 10 * DAY),
    });
    entries.collect()
}

fn proposals(causes: impl IntoIterator<Item = Cause>) -> Value {
    json!(causes.into_iter().map(|cause| cause.proposal).collect_vec())
}

#[test]
fn a_lag_covers_the_usual_gaps_of_equal_totals_and_nothing_else() {
    let lag = |gaps: &[i64], held: &str, policy: &Policy| {
        let sample = sample(&gaps.iter().map(|gap| ("S", "10", held, *gap)).collect_vec());
        let found = lag::findings(sample.iter(), &cases::Sizes::learn(&sample), policy).pop();
        found.and_then(|it| it.cause.proposal).map(|it| (it.posting_lag_s.unwrap(), it.is_applied))
    };
    let gaps = [10 * MINUTE, 3 * HOUR, 2 * DAY + 20 * HOUR, DAY];
    assert_eq!(lag(&gaps, "10 EA", &bare()), Some((4 * 86_400, false)));
    assert_eq!(lag(&[5 * MINUTE, 9 * MINUTE, 7 * MINUTE, 20 * DAY], "10", &bare()), Some((900, false)));
    assert_eq!(
        lag(&gaps, "10", &policy(json!({"trust_rank": 20, "posting_lag_s": 259_200}), json!([]))),
        Some((259_200, true))
    );
    assert_eq!(lag(&gaps, "11", &bare()), None, "the totals differ");
    assert_eq!(lag(&gaps[..2], "10", &bare()), None, "two are a coincidence");
    assert_eq!(lag(&[DAY, -DAY, DAY, -DAY, DAY], "10", &bare()), None, "a bad clock");
    assert_eq!(lag(&[HOUR; 3], "10", &bare()), None, "a clock that missed a change");
}

#[test]
fn postings_that_came_twice_within_the_declared_lag_call_for_no_repair() {
    let mut sample = sample(&[("S", "10", "10", DAY), ("S", "10", "10", 2 * DAY), ("S", "10", "10", 3 * HOUR)]);
    sample.iter_mut().for_each(|entry| entry.reason = Reason::DupPayloadDivergent);
    let found = |policy: &Policy| lag::findings(sample.iter(), &cases::Sizes::learn(&sample), policy).len();
    assert_eq!(found(&policy(json!({"trust_rank": 20, "posting_lag_s": 259_200}), json!([]))), 0);
    assert_eq!(found(&bare()), 1, "a total may lie in the window of its last pallet only");
}

#[test]
fn a_case_size_is_sure_only_where_two_deliveries_agree() {
    let sample = sample(&[
        ("77", "5 CS", "60 EA", 0),
        ("0077", "2 CS", "24 EA", 0),
        ("77", "2 CS", "48 EA", 0),
        ("ONCE", "3 CS", "18", 0),
        ("SPLIT", "1 CS", "6 EA", 0),
        ("SPLIT", "1 CS", "12 EA", 0),
        ("MISCOUNT", "2 CS", "25 EA", 0),
        ("SAME UNIT", "2 EA", "24 EA", 0),
    ]);
    let found = |policy| {
        proposals(cases::findings(&sample, &cases::Sizes::learn(&sample), policy).into_iter().map(|it| it.cause))
    };
    let bare = bare();
    let proposal = &found(&bare)[0];
    assert_eq!((&proposal["node"], &proposal["is_applied"]), (&json!("wms"), &json!(false)));
    assert_eq!(proposal["products"], json!([{"sku_id": "77", "uom": "EA", "units": {"CS": "12"}}]));
    assert_eq!(proposal["unsure_products"], json!([{"sku_id": "ONCE", "uom": "EA", "units": {"CS": "6"}}]));

    let listed = |size| {
        policy(json!({"trust_rank": 20}), json!([{"sku_id": "77", "uom": "PCE", "units": {"CS": size}, "aliases": {}}]))
    };
    let (agreeing, contradicting) = (listed("12"), listed("10"));
    assert_eq!(found(&agreeing)[0]["is_applied"], true);
    assert_eq!(found(&contradicting), json!([]), "the catalog is not overruled");
}

/// Each is as in "wms+carrier M-1 40": the winner and the nodes that confirm it, the SKU and the total.
fn shipment(bookings: &[&str]) -> Shipment {
    let booked = bookings.iter().map(|booking| {
        let (nodes, sku, total) = booking.split(' ').collect_tuple().unwrap();
        let (nodes, uom, first_at): (Vec<Name>, _, _) =
            (nodes.split('+').map(Name::from).collect(), Name::default(), Instant(0));
        let (winner, total) = (nodes[0].clone(), total.parse().unwrap());
        Booked { sku: sku.into(), event_type: "receipt".into(), winner, total, uom, first_at, nodes }
    });
    booked.collect()
}

#[test]
fn one_double_booking_is_enough_for_a_node_that_has_aliases() {
    let shipments = [shipment(&["wms M-3 9", "erp WASHER 9"])];
    assert_eq!(proposals(aliases::causes(&shipments, &bare())), json!([]));
    let listed = json!([{"sku_id": "NUT", "uom": "", "units": {}, "aliases": {"wms": ["M-2"]}}]);
    let found = proposals(aliases::causes(&shipments, &policy(json!({"trust_rank": 20}), listed)));
    assert_eq!(found[0]["unsure_products"], json!([{"sku_id": "WASHER", "aliases": {"wms": ["M-3"]}}]));
}

#[test]
fn ids_that_keep_meeting_with_the_same_totals_are_one_product() {
    let shipments = [
        // Two lines of one total could be either way round, until another shipment tells.
        shipment(&["wms M-1 40", "wms M-2 40", "erp BOLT 40", "erp NUT 40"]),
        shipment(&["wms M-1 7", "wms M-3 9", "erp BOLT 7", "erp WASHER 9"]),
        shipment(&["wms M-2 5", "erp NUT 5"]),
        // The ERP knows PIN, so it has only not posted it yet.
        shipment(&["wms PIN 3", "erp CLIP 3"]),
        shipment(&["wms PIN 4", "erp CLIP 4"]),
        shipment(&["wms+erp PIN 8"]),
        // Mostly their totals differ.
        shipment(&["wms M-4 1", "erp CAP 1"]),
        shipment(&["wms M-4 2", "erp CAP 6"]),
    ];
    let alias = |sku, alias| json!({"sku_id": sku, "aliases": {"wms": [alias]}});
    let found = proposals(aliases::causes(&shipments, &bare()));
    assert_eq!(found.as_array().unwrap().len(), 1);
    assert_eq!(found[0]["products"], json!([alias("BOLT", "M-1"), alias("NUT", "M-2")]));
    assert_eq!(found[0]["unsure_products"], json!([alias("WASHER", "M-3")]));

    let listed = json!([{"sku_id": "NUT", "uom": "", "units": {}, "aliases": {"wms": ["M-2"]}}]);
    let listed = policy(json!({"trust_rank": 20}), listed);
    assert_eq!(proposals(aliases::causes(&shipments[2..3], &listed))[0]["is_applied"], true);
    assert_eq!(proposals(aliases::causes(&shipments[2..], &bare())), json!([]));
}

#[test]
fn a_code_fits_the_nearest_booking_of_its_quantity_unless_it_only_repeats_another_row() {
    let mut entries = sample(&[("S", "0", "20", 0); 4]);
    for (entry, asn) in entries.iter_mut().zip(["A1", "A1", "A2", "A3"]) {
        (entry.other, entry.asn) = (Side::default(), asn.into());
    }
    let mut line = shipment(&["wms S 20", "wms S 20"]);
    (line[0].event_type, line[1].first_at) = ("dispatch".into(), Instant(9 * DAY));
    let coded = entries.iter().zip(["101", "102", "101", "999"]).map(|(entry, code)| {
        let line = if code == "999" { Vec::new() } else { line.clone() };
        Coded { entry, feed: Some("sap".into()), field: "event_type", code: code.into(), line }
    });
    let found = codes::findings(&coded.collect_vec(), &bare()).remove(0).cause;
    let codes = found.proposal.unwrap().codes.into_iter().map(|it| json!([it.code, it.count, it.fits]));
    assert_eq!(Value::from_iter(codes), json!([["101", 2, "receipt"], ["102", 1, null], ["999", 1, null]]));
}
