//! What events do to each other. An event is written as its id, step and hour, and then its parts:
//! `#1` a serial number, `x5` a quantity, `@1` a pallet, `on@1` the parent of an aggregation, `D` or `P` with anything
//! after it a despatch advice or an order, `-` the action DELETE, and `!` an error declaration.

use super::*;

fn pallet(number: &str) -> String {
    format!("urn:epc:id:sscc:9521234.{number:0>10}")
}

fn written(text: &str) -> Value {
    let mut words = text.split_whitespace();
    let (id, step, hour) = words.next_tuple().unwrap();
    let time = "2026-01-01T00:00:00Z".parse::<crate::time::Instant>().unwrap()
        + hour.parse::<i64>().unwrap() * crate::time::HOUR;
    let mut fields = event(
        json!({"eventID": id, "bizStep": step, "eventTime": time, "epcList": [], "quantityList": [], "bizTransactionList": []}),
    );
    for word in words {
        let mut add = |list: &str, item: Value| fields[list].as_array_mut().unwrap().push(item);
        match word.split_at(1) {
            ("#", serial) => add("epcList", format!("{BOLT}.{serial}").into()),
            ("@", number) => add("epcList", pallet(number).into()),
            ("x", quantity) => {
                add("quantityList", json!({"epcClass": BOLT, "quantity": quantity.parse::<u32>().unwrap()}))
            }
            ("D", _) => add("bizTransactionList", json!({"type": "desadv", "bizTransaction": word})),
            ("P", _) => add("bizTransactionList", json!({"type": "po", "bizTransaction": word})),
            ("!", _) => fields["errorDeclaration"] = json!({}),
            ("-", _) => fields["action"] = "DELETE".into(),
            _ => {
                (fields["type"], fields["action"], fields["parentID"]) =
                    (json!("AggregationEvent"), json!("ADD"), json!(pallet(&word[3..])))
            }
        }
    }
    fields
}

/// Each step is a document, whose events a comma parts, and the reports that it must give. The node `shop` sends the
/// events whose id starts with `r`.
#[track_caller]
fn play_on(mut repository: Repository, steps: &[(&str, &str)]) {
    for (events, expected) in steps {
        let (node, text) = (
            if events.starts_with('r') { "shop" } else { "dock" },
            document(&events.split(',').map(written).collect_vec()),
        );
        let outcome = repository.capture_text(node, &text, Binding::Json, "event_id asn_id quantity").unwrap();
        assert_eq!(outcome.iter().filter(|line| !line.starts_with("skipped")).join(", "), *expected, "at {events}");
    }
}

#[track_caller]
fn play(steps: &[(&str, &str)]) {
    play_on(Repository::default(), steps);
}

#[test]
fn a_serial_number_leaves_once_until_it_comes_back() {
    play(&[
        ("a shipping 1 #1 #2 D", "a D 2"),
        ("b shipping 2 #1 #2 D", ""),
        ("c shipping 3 #2 #3", "c c 1"),
        ("a shipping 1 #1 #2 D", "a D 2"),
        ("d shipping 50 #1 D2", "d D2 1 held"),
        ("e receiving 40 #1 D9", "e D9 1, d D2 1"),
        ("f shipping 2000 #2 D3", "f D3 1"),
    ]);
}

#[test]
fn a_shipment_told_at_two_steps_counts_once() {
    play(&[("a loading 1 #1 D, b departing 2 #1 D, c consigning 3 #2 D", "a D 1"), ("d departing 4 #2 D", "d D 1")]);
    play(&[
        ("a loading 1 x10 D, b loading 1 x10 D", "a D 10, b D 10"),
        ("c shipping 2 x25 D", "c D 5"),
        ("d departing 3 x25 D", ""),
        ("e loading 4 x10 D", "e D 5"),
    ]);
    play(&[("a loading 1 x2 P", "a P 2"), ("b shipping 2 #1 #2 D P", "b D 2, a P 2 cancel")]);
    play(&[("a loading 1 x5", "a a 5"), ("b loading 2 x5", "b b 5"), ("c shipping 3 x5", "c c 5 held")]);
    play(&[("a shipping 1 x5 D", "a D 5"), ("b shipping 1 x5 D2", "b D2 5"), ("c departing 2 x5", "c c 5 held")]);
    play(&[("c departing 2 x5", "c c 5"), ("a shipping 1 x5 D", "a D 5 held")]);
    play(&[("r1 arriving 1 x5 D", ""), ("r2 accepting 2 x5 D", "r2 D 5"), ("r3 receiving 3 x5 D", "")]);
}

#[test]
fn an_event_with_no_id_that_comes_in_another_spelling_waits() {
    let mut repository = Repository::default();
    let quantities = ["shipping", "urn:epcglobal:cbv:bizstep:shipping"].map(|step| {
        let mut event = written(&format!("a {step} 1 x5 D"));
        event.as_object_mut().unwrap().remove("eventID");
        repository.capture_text("dock", &document(&[event]), Binding::Json, "quantity").unwrap().concat()
    });
    assert_eq!(quantities, ["5", "5 held"]);
}

#[test]
fn a_void_reverses_what_was_shipped() {
    play(&[
        ("a shipping 1 #1 #2 D", "a D 2"),
        ("v void_shipping 2 #1", "v D -1"),
        ("w void_shipping 3 #1", ""),
        ("b shipping 4 #1 D2", "b D2 1"),
    ]);
    play(&[("a shipping 1 #1 D", "a D 1"), ("b shipping 3 #1 D", ""), ("v void_shipping 2 #1 D", "v D -1, b D 1")]);
    play(&[("v void_shipping 2 #1", "v v -1 held"), ("a shipping 1 #1 D", "a D 1, v v -1 cancel, v D -1")]);
    play(&[
        ("a loading 1 x10 D P, v void_shipping 2 x4 P", "a D 10, v D -4"),
        ("b shipping 3 x6 D", ""),
        ("w void_shipping 4 x7 D", "w D -7 held"),
        ("u void_shipping 4 D", "u D - held"),
    ]);
}

#[test]
fn a_pallet_is_what_was_packed_on_it() {
    play(&[
        ("p packing 1 on@1 #1 #2 #3, q packing 1 on@2 x10, s packing 2 on@3 @1 @2", ""),
        ("u unpacking 3 on@1 #3 -", ""),
        ("a shipping 4 @3 #1 D", "a D 12"),
        ("b departing 5 @2 D", ""),
        ("r receiving 9 @3", "r D 12"),
    ]);
    play(&[
        ("a shipping 4 @1 D", "a D - held"),
        ("p packing 1 on@1 x10", "a D - cancel, a D 10"),
        ("q packing 2 on@1 x5", "a D 15 correct"),
    ]);
    play(&[("p packing 1 on@1 x10, a shipping 2 @1 x10 D", "a D 10")]);
    play(&[("p packing 1 on@1 x10, u unpacking 2 on@1 -, a shipping 3 @1 D", "a D - held")]);
    play(&[("p packing 1 on@1 x10, u unpacking 2 on@1 x4 -, a shipping 3 @1 D", "a D - held")]);
    play(&[("p packing 5 on@1 x10, a shipping 3 @1 D", "a D - held")]);
    play(&[("p packing 1 on@1 @2, q packing 1 on@2 @1 #1, a shipping 3 @1 D", "a D 1")]);
}

#[test]
fn a_receipt_that_names_the_order_meets_its_shipment() {
    play(&[("a shipping 1 #1 D1, b shipping 1 #2 D2", "a D1 1, b D2 1"), ("r receiving 9 #1 #2 P", "r D1 1, r D2 1")]);
    play(&[
        ("a shipping 1 x5 D1 P, b shipping 2 x7 D2 P", "a D1 5, b D2 7"),
        ("r1 receiving 9 x7 P", "r1 D2 7"),
        ("r2 receiving 9 x4 P", "r2 D1 4"),
        ("r1 receiving 9 x7 P", "r1 D2 7"),
    ]);
    play(&[
        ("r receiving 9 x5 P", "r P 5"),
        ("a shipping 1 x5 D P", "a D 5, r P 5 cancel, r D 5"),
        ("r receiving 9 x5 P", "r D 5"),
    ]);
    play(&[("r receiving 9 x5 P", "r P 5"), ("a shipping 100 x5 D P", "a D 5")]);
}

#[test]
fn an_error_declaration_frees_the_goods_for_the_corrective_event() {
    play(&[("a shipping 2 #1 #2 D", "a D 2"), ("b shipping 1 #1 D, a shipping 2 #1 #2 D !", "b D 1, a D 2 cancel")]);
    play(&[
        ("a shipping 2 #1 #2 D", "a D 2"),
        ("b shipping 1 #1 D", ""),
        ("a shipping 2 #1 #2 D !", "a D 2 cancel, b D 1"),
    ]);
    play(&[
        ("p packing 1 on@1 x9, a shipping 2 @1 D", "a D 9"),
        ("p packing 1 on@1 x9 !, q packing 1 on@1 x8", "a D 8 correct"),
    ]);
}

#[test]
fn an_id_that_is_used_again_for_something_else_is_left_to_the_rules() {
    play(&[("a shipping 1 #1 D", "a D 1"), ("a shipping 1 #1 #2 D", "a D 2"), ("a shipping 1 #1 D", "a D 1")]);
}

#[test]
fn what_was_booked_before_entries_were_kept_gives_the_same_reports() {
    let before = || Repository {
        ledger: vec![("urn:epc:id:sscc:9521234.0000000001", "a", 1), (BOLT_GTIN, "b", 5)],
        ..Repository::default()
    };
    let resent = "p packing 1 on@1 #7, a shipping 3 @1 D, l departing 2 x5 D, b shipping 3 x5 D";
    play_on(before(), &[(resent, "a D 1, b D 5"), (resent, "a D 1, b D 5")]);
    play_on(before(), &[("l departing 2 x5 D", "l D 5 held"), ("v void_shipping 4 x5 D", "v D -5")]);
}
