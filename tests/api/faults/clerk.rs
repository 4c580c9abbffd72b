//! Someone who does every other kind of act while the faults go on, one working day after another. Each day has
//! products, a device and a fiscal day of its own, so that what it must leave behind can be checked at the end.

use std::{sync::atomic::Ordering::SeqCst, thread::sleep, time::Duration};

use dateline::time::Day;
use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use super::traffic::{Traffic, attempt};
use crate::{
    edi::{X12, interchange},
    harness::{Client, Request, Server, column, eventually, merged, report, token},
    inventory::text,
};

/// No simulated report is of this entity.
pub const ENTITY: &str = "books";

pub fn policy() -> Value {
    let node = |trust| json!({"trust_rank": trust, "timezone": "UTC", "receiving_entity": ENTITY});
    json!({
        "nodes": {"dock": merged(node(30), json!({"edi_ids": ["DOCK"]})), "office": node(20)},
        "entities": {ENTITY: {"fiscal_zone": "UTC"}},
    })
}

/// From 2000-01-01 on. The day between two of them takes what is booked in the open period.
fn fiscal_day(number: usize) -> Day {
    Day(10_957 + 2 * number as i32)
}

pub struct Clerk<'t> {
    traffic: &'t Traffic,
    rng: Rng,
    /// Of the working day, from 0.
    number: usize,
}

impl<'t> Clerk<'t> {
    /// Works until the traffic ends, and returns the number of days.
    pub fn work(traffic: &'t Traffic, rng: Rng) -> usize {
        let mut clerk = Self { traffic, rng, number: 0 };
        while clerk.number == 0 || !traffic.ending.load(SeqCst) {
            clerk.add_a_product_and_accept_its_break();
            clerk.rule_twice();
            clerk.replace_a_file();
            clerk.send_documents();
            clerk.close_and_book_a_late_report();
            clerk.post("/v1/revocations", json!({"sub": clerk.name("leaver")}));
            clerk.number += 1;
        }
        clerk.number
    }

    fn name(&self, kind: &str) -> String {
        format!("{kind}-{}", self.number)
    }

    fn report(&self, node: &str, kind: &str, changes: Value) -> Value {
        let line = json!({"sku_id": self.name(kind), "asn_id": self.name("ASN")});
        report(node, &format!("{}T12:00:00Z", fiscal_day(self.number)), merged(line, changes))
    }

    /// Sends it until it is answered. An attempt with no answer may have been stored, so a later one may be refused
    /// for coming twice. `assert_done` tells whether it was.
    fn send(&mut self, request: impl Fn(Client) -> Request) -> Value {
        sleep(Duration::from_millis(self.rng.u64(..40)));
        let mut may_be_stored = false;
        eventually("the clerk's act", || {
            let reply = request(self.traffic.any_replica(&mut self.rng, "ingest reader analyst admin")).try_send();
            match reply.ok().filter(|reply| !matches!(reply.status, 429 | 503)) {
                Some(reply) if may_be_stored && matches!(reply.status, 409 | 422) => Some(Value::Null),
                Some(reply) => Some(reply.expect(if reply.status == 202 { 202 } else { 200 })),
                None => {
                    may_be_stored = true;
                    self.traffic.acts_retried.fetch_add(1, SeqCst);
                    None
                }
            }
        })
    }

    fn post(&mut self, path: &str, body: Value) -> Value {
        self.send(|client| client.request("POST", path).json(&body))
    }

    /// The one item of this list.
    fn only(&mut self, path: &str) -> Value {
        let get = || attempt(self.traffic.any_replica(&mut self.rng, "reader analyst").request("GET", path));
        eventually("the clerk's list", get)["items"].as_array().unwrap().iter().exactly_one().expect(path).clone()
    }

    /// Rules on the one open entry that the filter finds, with the held side as its subject.
    fn rule(&mut self, filter: &str, action: &str) {
        let entry = self.only(&format!("/v1/dlq?status=open&{filter}"));
        let report_id = &entry["candidates"][0]["report_id"];
        let ruling = json!({"revision": entry["revision"], "action": action, "report_id": report_id, "note": "seen"});
        self.post(&format!("/v1/dlq/{}/resolution", text(&entry["dlq_id"])), ruling);
    }

    fn add_a_product_and_accept_its_break(&mut self) {
        let product = json!({"sku_id": self.name("CASED"), "uom": "EA", "units": {"CS": 12}});
        self.post("/v1/products", json!({"products": [product]}));
        let dispatch = self.report("office", "CASED", json!({"event_type": "dispatch", "quantity": 50, "uom": "EA"}));
        let receipt = self.report("dock", "CASED", json!({"quantity": 5, "uom": "CS"}));
        self.post("/v1/inventory/batches", json!([dispatch, receipt]));
        let excess = self.only(&format!("/v1/inventory/breaks?sku_id={}", self.name("CASED")));
        self.post("/v1/inventory/breaks/acceptances", json!({"break_ids": [excess["break_id"]], "note": "credited"}));
    }

    /// On each stream a first ruling is taken back, and another made.
    fn rule_twice(&mut self) {
        let miscount =
            [self.report("dock", "RULED", json!({})), self.report("office", "RULED", json!({"quantity": 11}))];
        self.post("/v1/inventory/batches", json!(miscount));
        let cycle = json!({"plant_id": "plant", "device_id": self.name("oven"), "local_ts": "2025-05-01 08:00"});
        let versions = [1, 2].map(|heat| merged(cycle.clone(), json!({"sequence_id": 1, "heat": heat})));
        self.post("/v1/telemetry/batches", json!(versions));
        for filter in [format!("sku_id={}", self.name("RULED")), format!("device_id={}", self.name("oven"))] {
            self.rule(&filter, "pick_winner");
            let entry = self.only(&format!("/v1/dlq?{filter}"));
            let path = format!("/v1/dlq/{}/reopening", text(&entry["dlq_id"]));
            self.post(&path, json!({"revision": entry["revision"], "note": "the wrong side"}));
            self.rule(&filter, "book_separately");
        }
    }

    fn replace_a_file(&mut self) {
        let [first, corrected] = [&["KEPT", "DROPPED"][..], &["KEPT"]].map(|kinds| {
            let rows: Value = kinds.iter().map(|kind| self.report("dock", kind, json!({}))).collect();
            let key = self.name(&kinds.concat());
            let path = format!("/v1/inventory/batches?file_name={key}");
            self.send(|client| client.request("POST", &path).header("idempotency-key", &key).json(&rows))["batch_id"]
                .take()
        });
        self.post(&format!("/v1/uploads/{}/replacement", text(&first)), json!({"by": corrected}));
    }

    /// A ship notice and its replacement, and an EPCIS event.
    fn send_documents(&mut self) {
        let (day, number) = (fiscal_day(self.number).to_string(), self.name("ASN"));
        for (purpose, kind) in [("00", "NOTIFIED"), ("05", "SHIPPED")] {
            let (date, sku) = (day.replace('-', ""), self.name(kind));
            let notice = format!(
                "BSN*{purpose}*{number}*{date}*12{purpose}~HL*1**S~DTM*011*{date}*1200*UT~HL*2*1*I~LIN**BP*{sku}~SN1**7*EA"
            );
            let file = interchange("DOCK", &[("856", notice)]);
            self.send(|client| client.request("POST", "/v1/inventory/batches").body(X12, file.clone()));
        }
        let event = json!({
            "type": "ObjectEvent", "eventID": format!("urn:example:{number}"), "action": "OBSERVE", "bizStep": "receiving",
            "eventTime": format!("{day}T12:00:00Z"), "eventTimeZoneOffset": "+00:00",
            "quantityList": [{"epcClass": "urn:epc:class:lgtin:9521234.000024.L9", "quantity": 3}],
            "bizTransactionList": [{"type": "desadv", "bizTransaction": format!("urn:epcglobal:cbv:bt:9521234000006:{number}")}],
        });
        let document = json!({"type": "EPCISDocument", "schemaVersion": "2.0", "epcisBody": {"eventList": [event]}});
        self.post("/v1/epcis/capture?source_node=dock", document);
    }

    fn close_and_book_a_late_report(&mut self) {
        let day = fiscal_day(self.number);
        for (act, through) in [("closings", day), ("reopenings", Day(day.0 - 1)), ("closings", day)] {
            let request = json!({"entity": ENTITY, "closed_through": through, "note": "the day's end"});
            self.post(&format!("/v1/inventory/{act}"), request);
        }
        self.post("/v1/inventory/batches", json!([self.report("dock", "LATE", json!({}))]));
        self.rule(&format!("sku_id={}", self.name("LATE")), "book_in_open_period");
    }
}

/// Each act of each of these days took effect once.
pub fn assert_done(server: &Server, days: usize) {
    let client = server.by("reader analyst auditor admin");
    let ledger = client.items(&format!("/v1/inventory/movements?receiving_entity={ENTITY}"));
    let mut booked = ledger.iter().into_group_map_by(|movement| text(&movement["fiscal_day"]).to_owned());
    for number in 0..days {
        let mut booked_on = |day: Day| {
            let movements = booked.remove(&day.to_string()).unwrap_or_default().into_iter();
            let kind = |movement: &Value| text(&movement["sku_id"]).replace(&format!("-{number}"), "");
            movements.map(|it| format!("{} {}", kind(it), text(&it["quantity"]))).sorted().join(", ")
        };
        let (day, expected) = (fiscal_day(number), "CASED 50, CASED 60, KEPT 10, RULED 10, RULED 11, SHIPPED 7");
        assert_eq!(booked_on(day), format!("09521234000242 3, {expected}"), "{day}");
        assert_eq!(booked_on(Day(day.0 + 1)), "LATE 10", "{day}");
        let readings = client.items(&format!("/v1/telemetry/readings?plant_id=plant&device_id=oven-{number}"));
        assert_eq!(column(readings.iter().map(|it| &it["signals"]), "heat"), json!([1, 2]), "{day}");
        server.by_token(&token("reader", json!({"sub": format!("leaver-{number}")}))).get("/v1/identity").problem(401);
    }
    assert!(booked.is_empty(), "{booked:?}");
    let count = |path: &str| client.walk(path).count();
    assert_eq!(count(&format!("/v1/inventory/breaks?status=accepted&entity={ENTITY}")), days);
    assert_eq!(count("/v1/audit?kind=acceptance"), days);
    assert_eq!(count("/v1/audit?kind=ruling"), 7 * days);
    let last_closed = &client.get("/v1/policy").ok()["entities"][ENTITY]["closed_through"];
    assert_eq!(*last_closed, json!(fiscal_day(days - 1)));
}
