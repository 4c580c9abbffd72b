mod stories;
mod xml;

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::{Value, json};

use super::*;
use crate::intake::{HOLD_KEY, MAX_RECORDS, SKIP_KEY};

const BOLT: &str = "urn:epc:id:sgtin:9521234.000017";
const BOLT_GTIN: &str = "09521234000174";

fn event(changes: Value) -> Value {
    let mut event = json!({
        "type": "ObjectEvent", "eventID": "urn:uuid:1", "action": "OBSERVE", "bizStep": "shipping",
        "eventTime": "2026-01-15T08:00:00+01:00", "eventTimeZoneOffset": "+01:00",
        "epcList": [format!("{BOLT}.1"), format!("{BOLT}.2")],
        "bizTransactionList": [{"type": "po", "bizTransaction": "P"}, {"type": "desadv", "bizTransaction": "D"}],
    });
    let fields = event.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    event
}

fn document(events: &[Value]) -> String {
    json!({"type": "EPCISDocument", "epcisBody": {"eventList": events}}).to_string()
}

/// The entries as the database keeps them.
#[derive(Default)]
struct Repository {
    entries: BTreeMap<Key, String>,
    keys: Vec<(Key, Key)>,
    ledger: Vec<(&'static str, &'static str, i64)>,
}

impl Repository {
    /// The named fields of each report, then the notes.
    fn capture_text(&mut self, node: &str, text: &str, binding: Binding, fields: &str) -> Result<Vec<String>, Refusal> {
        let section =
            toml::from_str("trust_rank = 1\nepcis_steps = { loading = 'dispatch', 'cbv:BizStep-consigning' = 'skip' }");
        let Document { events, errors, .. } = read(text, binding, Some(&section.unwrap()))?;
        let sender = Sender { source_node: node, receiving_entity: None };
        let mut capture = Capture::new(&events, &sender);
        while let wanted @ [_, ..] = &capture.wanted()[..] {
            let found = self.keys.iter().filter(|(key, _)| wanted.contains(key));
            found.for_each(|(_, event)| capture.learn(serde_json::from_str(&self.entries[event]).unwrap()));
        }
        for &(sku, event_id, quantity) in &self.ledger {
            let [asn, sku, event_type, event_id] = ["D", sku, "dispatch", event_id].map(String::from);
            capture.learn_report(StoredReport { asn, sku, event_type, event_id, quantity: quantity.into() });
        }
        let outcome = capture.run(|_| true)?;
        for (entry, keys) in &outcome.entries {
            self.entries.insert(entry.key(), serde_json::to_string(entry).unwrap());
            self.keys.extend(keys.iter().map(|key| (*key, entry.key())));
        }
        let records = serde_json::from_str::<Vec<Value>>(&outcome.records).unwrap();
        let reports = records.into_iter().filter(|record| record[SKIP_KEY].is_null()).map(|report| {
            let named = fields.split(' ').map(|field| report[field].as_str().unwrap_or("-"));
            named.chain(report["action"].as_str()).chain(report[HOLD_KEY].as_str().map(|_| "held")).join(" ")
        });
        let skipped = outcome.skipped.iter().map(|(index, cause)| format!("skipped {index}: {cause}"));
        Ok(reports.chain(skipped).chain(errors.iter().map(|note| format!("error: {}", note.detail))).collect())
    }
}

fn outcome(events: &[Value], fields: &str) -> Vec<String> {
    Repository::default().capture_text("dock", &document(events), Binding::Json, fields).unwrap()
}

#[test]
fn every_spelling_of_a_product_gives_its_gtin() {
    for identifier in [
        "urn:epc:id:sgtin:9521234.000017.a.b",
        "urn:epc:id:sgtin:952123400.0017.7",
        "urn:epc:class:lgtin:9521234.000017.lot",
        "urn:epc:idpat:sgtin:9521234.000017.*",
        "https://id.gs1.org/01/09521234000174/21/5",
        "https://example.com/shop/01/9521234000174?17=270101",
    ] {
        assert_eq!(epc::gtin(identifier).as_deref(), Some(BOLT_GTIN), "{identifier}");
    }
    assert_eq!(epc::gtin("urn:epc:id:sgtin:9521234.100017.1").unwrap(), "19521234000171");
    for identifier in
        ["urn:epc:id:sscc:9521234.0000000001", "urn:epc:idpat:sgtin:9521234.*.*", "urn:epc:id:sgtin:1.é.1"]
    {
        assert_eq!(epc::gtin(identifier), None, "{identifier}");
    }
}

#[test]
fn both_spellings_of_an_item_or_a_pallet_meet() {
    assert_eq!(epc::instance(&format!("{BOLT}.a.b")), epc::instance("https://id.gs1.org/01/9521234000174/10/L/21/a.b"));
    for identifier in ["urn:epc:id:sscc:0614141.1234567890", "https://id.gs1.org/00/106141412345678908"] {
        assert_eq!(epc::sscc(identifier).unwrap(), "106141412345678908");
    }
}

#[test]
fn serials_and_lots_add_up_by_product_and_unit() {
    let lot = |lot: &str| format!("urn:epc:class:lgtin:9521234.000017.{lot}");
    let pallet = event(json!({
        "type": "AggregationEvent", "bizStep": "urn:epcglobal:cbv:bizstep:receiving", "epcList": null,
        "parentID": "urn:epc:id:sscc:9521234.0000000001",
        "childEPCs": [format!("{BOLT}.1"), format!("{BOLT}.1"), "urn:epc:id:giai:9521234.9"],
        "childQuantityList": [
            {"epcClass": lot("a"), "quantity": 10},
            {"epcClass": lot("a"), "quantity": 0.1, "uom": "KGM"},
            {"epcClass": lot("b"), "quantity": 0.2, "uom": "KGM"},
            {"epcClass": "urn:example:sand"},
        ],
    }));
    let expected = [
        "receipt 09521234000174 11 - urn:uuid:1",
        "receipt 09521234000174 0.3 KGM urn:uuid:1#KGM",
        "receipt urn:epc:id:giai:9521234.9 1 - urn:uuid:1",
        "receipt urn:example:sand - - urn:uuid:1",
    ];
    assert_eq!(outcome(&[pallet], "event_type sku_id quantity uom event_id"), expected);
}

#[test]
fn the_asn_is_the_despatch_advice_else_the_order_else_the_event() {
    for (listed, asn) in [
        (vec![("po", "P"), ("https://ref.gs1.org/cbv/BTT-desadv", "D")], "D"),
        (vec![("urn:epcglobal:cbv:btt:po", "P"), ("inv", "I")], "P"),
        (vec![("po", "P"), ("po", "Q")], "urn:uuid:1"),
        (vec![], "urn:uuid:1"),
        (vec![("desadv", "D"), ("desadv", "E")], "-"),
    ] {
        let listed = listed.iter().map(|(kind, id)| json!({"type": kind, "bizTransaction": id})).collect_vec();
        assert_eq!(outcome(&[event(json!({"bizTransactionList": listed}))], "asn_id"), [asn]);
    }
}

#[test]
fn an_event_without_an_id_is_named_by_its_content() {
    let id = |changes: Value| {
        let mut unnamed = event(changes);
        unnamed["eventID"].take();
        outcome(&[unnamed], "event_id").remove(0)
    };
    let declared = json!({
        "errorDeclaration": {"declarationTime": "2026-01-16T00:00:00Z"}, "recordTime": "2026-01-16T00:00:00Z",
        "eventTime": "2026-01-15T07:00:00.000Z", "epcList": [format!("{BOLT}.2"), format!("{BOLT}.1")],
    });
    assert_eq!(id(json!({})) + " cancel", id(declared));
    assert_ne!(id(json!({})), id(json!({"epcList": [format!("{BOLT}.3"), format!("{BOLT}.4")]})));
}

#[test]
fn a_repeated_id_is_put_up_with_but_a_repeated_list_is_not() {
    let with_first = |member: &str| {
        let text = document(&[event(json!({}))]).replace("[{\"action", &format!("[{{{member},\"action"));
        Repository::default().capture_text("dock", &text, Binding::Json, "event_id").unwrap().remove(0)
    };
    assert_eq!(with_first("\"eventID\":\"old\""), "urn:uuid:1");
    assert!(with_first("\"epcList\":[]").contains("duplicate field"));
}

#[test]
fn what_gives_no_report_is_named_with_the_cause() {
    for (changes, start) in [
        (json!({"bizStep": "packing"}), "skipped 0: type \"ObjectEvent\" with bizStep \"packing\""),
        (json!({"bizStep": "https://example.com/shipping"}), "skipped 0"),
        (json!({"type": "TransformationEvent"}), "skipped 0"),
        (json!({"type": "TransactionEvent", "action": "DELETE"}), "skipped 0"),
        (json!({"epcList": []}), "skipped 0: it lists no items"),
        (json!({"type": "Object"}), "error: type"),
        (json!({"action": null}), "error: action"),
        (json!({"eventTime": "2026-01-15T08:00:00"}), "error: eventTime"),
        (json!({"eventTimeZoneOffset": null}), "error: eventTimeZoneOffset"),
        (json!({"epcList": [7]}), "error: epcList[0]"),
        (json!({"quantityList": [{"epcClass": "x", "quantity": "2,250"}]}), "error: quantity"),
        (json!({"quantityList": [{"epcClass": "x", "quantity": -1}]}), "error: quantity"),
    ] {
        let outcome = outcome(&[event(changes)], "sku_id");
        assert!(outcome.len() == 1 && outcome[0].starts_with(start), "{outcome:?}");
    }
}

#[test]
fn one_shipment_told_as_two_event_types_counts_once() {
    let [first, retold, second_pallet] = [("a", "ObjectEvent"), ("b", "TransactionEvent"), ("c", "ObjectEvent")].map(|(id, kind)| {
        event(json!({"eventID": id, "type": kind, "epcList": null, "quantityList": [{"epcClass": "x", "quantity": 5}]}))
    });
    let outcome = outcome(&[first, retold, second_pallet], "quantity");
    assert_eq!(outcome, ["5", "5", "skipped 1: it states the same movement as event \"a\""]);
}

#[test]
fn only_an_epcis_document_within_the_limits_is_read() {
    let query =
        json!({"type": "EPCISQueryDocument", "epcisBody": {"queryResults": {"resultsBody": {"eventList": [1]}}}});
    let read = |text: &str| Repository::default().capture_text("dock", text, Binding::Json, "sku_id");
    assert!(read(&query.to_string()).unwrap()[0].starts_with("error"));
    for text in
        ["[]", "{}", r#"{"type": "EPCISDocument"}"#, r#"{"type": "EPCISDocument", "epcisBody": {"eventList": {}}}"#]
    {
        assert!(matches!(read(text), Err(Refusal::Malformed(_))), "{text}");
    }
    let many_products = event(json!({"epcList": (0..=MAX_RECORDS).map(|n| n.to_string()).collect_vec()}));
    for events in [vec![json!(0); MAX_RECORDS + 1], vec![many_products]] {
        assert!(matches!(read(&document(&events)), Err(Refusal::TooLarge(_))));
    }
}
