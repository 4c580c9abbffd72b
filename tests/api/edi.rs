//! X12 and EDIFACT over HTTP and through `dateline submit`.

use dateline::simulation::{
    edi::{self, Writer},
    supply_chain::{Scenario, SupplyChain},
};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    faults::traffic::{assert_verifies, checkpoint},
    harness::*,
    inventory::{ended, start_repair},
    submit::{app_for_examples, example},
};

pub const X12: &str = "application/edi-x12";

fn policy() -> Value {
    let feeds = json!({"dock": {"constants": {"source_node": "hamburg"}}});
    merged(usual_policy(), json!({"nodes": {"memphis": {"edi_ids": ["MEMPHISDC"]}}, "feeds": feeds}))
}

/// Its control numbers are new each time, as those of a resend are.
pub fn interchange(sender: &str, sets: &[(&str, String)]) -> String {
    let control = fastrand::u32(1..1_000_000_000);
    let sets = sets
        .iter()
        .map(|(kind, body)| format!("ST*{kind}*{control}~{body}~SE*{}*{control}~", body.split('~').count() + 2));
    format!("ISA*00**00**ZZ*{sender}*ZZ*US*250601*1200*U*00401*{control}*0*P*>~{}IEA*1*{control}~", sets.format(""))
}

/// Each line is a product and a quantity, as in `BOLT 10`.
fn ship_notice(purpose: &str, issued: &str, lines: &[&str]) -> (&'static str, String) {
    let items =
        lines.iter().zip(2..).map(|(line, id)| format!("~HL*{id}*1*I~LIN**BP*{}*EA", line.replace(' ', "~SN1**")));
    ("856", format!("BSN*{purpose}*S1*20250601*{issued}~HL*1**S~DTM*011*20250531*2330*PT{}", items.format("")))
}

fn post(client: &Client, query: &str, content_type: &str, body: String) -> Reply {
    client.request("POST", &format!("/v1/inventory/batches{query}")).body(content_type, body).send()
}

fn send(app: &App, sets: &[(&str, String)]) -> Value {
    post(&app.by("ingest"), "", X12, interchange("MEMPHISDC", sets)).ok()
}

fn booked(app: &Server, fields: &str) -> Vec<String> {
    let show = |movement: &Value| fields.split(' ').map(|field| movement[field].as_str().unwrap_or("-")).join(" ");
    app.movements().iter().map(show).sorted().collect()
}

#[track_caller]
fn assert_books(app: &App, expected: &[&str]) {
    assert_eq!(booked(app, "sku_id quantity"), expected);
    assert_eq!(app.by("analyst").items("/v1/dlq?status=open"), [Value::Null; 0]);
}

#[test]
fn a_document_is_booked_once_and_its_segments_are_kept() {
    let app = App::with_policy(policy());
    let sets = [ship_notice("00", "1200", &["BOLT 10", "BOLT 10"]), ("997", "AK1*SH*1".into())];
    let file = interchange("MEMPHISDC", &sets);
    let answer = post(&app.by("ingest"), "", X12, file.clone()).ok();
    assert_eq!(json!([answer["counts"]["resolved"], answer["counts"]["skipped"]]), json!([2, 1]));
    assert_eq!(send(&app, &sets)["counts"]["duplicate"], 2);
    let fields = "winner_node asn_id event_type event_ts fiscal_day";
    assert_eq!(booked(&app, fields), ["memphis S1 dispatch 2025-06-01T06:30:00Z 2025-06-01"; 2]);

    assert!(app.by("auditor").get("/v1/audit/explain?sku_id=BOLT&asn_id=S1").text.contains("SN1**10*EA"));
    let document = format!("/v1/batches/{}/document", answer["batch_id"].as_str().unwrap());
    assert_eq!(app.by("auditor").get(&document).text, file);
    assert_verifies(&app, &checkpoint(&app));
}

#[test]
fn the_node_is_the_senders_else_the_feeds_else_the_lines_wait() {
    let app = App::with_policy(policy());
    let file = |sender, line| interchange(sender, &[ship_notice("00", "1200", &[line])]);
    post(&app.by("ingest"), "?feed=dock", X12, file("MEMPHISDC", "A 1")).ok();
    post(&app.by("ingest"), "?feed=dock", X12, file("OTHER", "B 1")).ok();
    let unknown = post(&app.by("ingest"), "", X12, file("OTHER", "C 1")).ok();
    assert_eq!(unknown["results"][0]["failure_reason"], "MISSING_SOURCE_NODE");
    assert!(unknown["results"][0]["detail"].as_str().unwrap().contains("edi_ids"), "{unknown}");

    app.set_policy(merged(policy(), json!({"nodes": {"carrier": {"edi_ids": ["OTHER"]}}})));
    let repair = json!({"filter": {"sku_id": "C"}, "note": "the carrier's id"});
    app.by("analyst").post("/v1/repairs", repair).expect(202);
    eventually("the repair", || (app.movements().len() == 3).then_some(()));
    assert_eq!(booked(&app, "sku_id winner_node"), ["A memphis", "B hamburg", "C carrier"]);

    let cancel = interchange("MEMPHISDC", &[("856", "BSN*01*S1*20250601*1300".into())]);
    post(&app.by_claims("ingest", json!({"sources": ["hamburg"]})), "", X12, cancel).problem(403);
    let twice = merged(policy(), json!({"nodes": {"erp": {"edi_ids": ["MEMPHISDC"]}}}));
    assert!(app.by("admin").put("/v1/policy", twice).problem(422).contains("edi_ids"));
}

#[test]
fn a_cut_document_waits_until_it_comes_whole() {
    let app = App::with_policy(policy());
    let whole = interchange("MEMPHISDC", &[ship_notice("00", "1200", &["BOLT 10", "NUT 250"])]);
    let answer = post(&app.by("ingest"), "", X12, whole[..whole.find("50*EA").unwrap()].into()).ok();
    assert_eq!((&answer["counts"]["dead_lettered"], app.movements().len()), (&json!(2), 0));
    post(&app.by("ingest"), "", X12, whole).ok();
    assert_books(&app, &["BOLT 10", "NUT 250"]);
}

#[test]
fn submit_takes_both_syntaxes_and_cuts_a_large_file_between_documents() {
    let app = app_for_examples();
    let files = ["ship-notice.x12", "receiving-advice.edi"].map(example);
    app.cli(&["submit", "--url", &app.url, &files[0], &files[1]]).ok();
    let expected = [
        "dispatch 7740 BOLT-M8 400 2025-07-22T14:40:00Z",
        "dispatch 7740 NUT-M8 250 2025-07-22T14:40:00Z",
        "receipt 7740 BOLT-M8 400 2025-07-23T06:15:00Z",
        "receipt 7740 NUT-M8 240 2025-07-23T06:15:00Z",
    ];
    assert_eq!(booked(&app, "event_type asn_id sku_id quantity event_ts"), expected);

    let notice = |number: u32| {
        let (kind, body) = ship_notice("00", "1200", &["BOLT 10", if number == 8 { "NUT x" } else { "NUT 5" }]);
        (kind, body.replace("S1", &format!("S{number}")))
    };
    let file = app.launch.file("many", interchange("NORDLAGER", &(0..9).map(notice).collect_vec()));
    let run = app.cli(&["submit", "--url", &app.url, "--batch-size", "10", "--json", &file]);
    let summary: Value = serde_json::from_str(&run.stdout).unwrap();
    let counts = ["resolved", "dead_lettered", "skipped"].map(|count| &summary["counts"][count]);
    assert_eq!((json!(counts), run.status.code()), (json!([17, 1, 0]), Some(3)));
    let position = &summary["failure_reasons"]["INVALID_RECORD"]["examples"][0]["position"];
    assert_eq!(json!([summary["batches"], position]), json!([9, 97]));
}

#[test]
fn a_replacement_or_a_cancel_reaches_all_lines() {
    let app = App::with_policy(policy());
    let original = [ship_notice("00", "1200", &["BOLT 10", "BOLT 20", "NUT 5"])];
    let replacement = [ship_notice("05", "1300", &["BOLT 12", "WASHER 1"])];
    send(&app, &original);
    post(&app.by("ingest"), "?dry_run=true", X12, interchange("MEMPHISDC", &replacement)).ok();
    assert_books(&app, &["BOLT 10", "BOLT 20", "NUT 5"]);
    for sets in [&replacement, &original, &replacement] {
        send(&app, sets);
        assert_books(&app, &["BOLT 12", "WASHER 1"]);
    }
    send(&app, &[ship_notice("05", "1400", &["BOLT 10", "BOLT 20", "NUT 5"])]);
    assert_books(&app, &["BOLT 10", "BOLT 20", "NUT 5"]);
    send(&app, &[ship_notice("05", "1500", &["BOLT 12", "WASHER 1"])]);
    assert_books(&app, &["BOLT 12", "WASHER 1"]);
    for sets in [&[("856", "BSN*01*S1*20250601*1600".into())], &original, &replacement] {
        send(&app, sets);
        assert_books(&app, &[]);
    }
    send(&app, &[ship_notice("00", "1700", &["BOLT 10", "NUT 6"])]);
    assert_books(&app, &["BOLT 10", "NUT 6"]);
    assert_verifies(&app, &checkpoint(&app));
}

#[test]
fn a_document_is_the_same_one_however_its_number_is_padded() {
    let app = App::with_policy(policy());
    let numbered = |number: &str, (kind, body): (_, String)| [(kind, body.replace("S1", number))];
    let original = || ship_notice("00", "1200", &["BOLT 10", "NUT 5"]);
    for number in ["0000417", "417"] {
        send(&app, &numbered(number, original()));
        assert_books(&app, &["BOLT 10", "NUT 5"]);
    }
    send(&app, &numbered("0417", ship_notice("05", "1300", &["BOLT 12"])));
    assert_books(&app, &["BOLT 12"]);
    for sets in [numbered("417", ship_notice("01", "1400", &[])), numbered("00417", original())] {
        send(&app, &sets);
        assert_books(&app, &[]);
    }
}

#[test]
fn a_notice_and_an_advice_that_list_a_products_ids_in_different_orders_are_not_both_booked() {
    let app = App::with_policy(policy());
    let advice = "W06*F*O1*20250601*S1~G62*11*20250531*A*2330*PT~LX*1~W12*CC*10*10*0*EA**VN*V-7*********BP*BOLT";
    for sets in [[("945", advice.into())], [ship_notice("00", "1200", &["BOLT*VN*V-7 10"])]].iter().cycle().take(4) {
        send(&app, sets);
        assert_eq!(booked(&app, "sku_id quantity"), ["V-7 10"]);
    }
    let open = app.by("analyst").items("/v1/dlq?status=open");
    assert_eq!(column(&open, "sku_id"), json!(["BOLT"]));
    assert!(open[0]["detail"].as_str().unwrap().contains(r#"reports "BOLT" and another account had reported "V-7""#));
    send(&app, &[ship_notice("01", "1400", &[])]);
    assert_books(&app, &["V-7 10"]);
    assert_verifies(&app, &checkpoint(&app));
}

#[test]
fn a_later_report_under_a_further_id_waits_until_the_catalog_joins_the_two() {
    let mut app = App::with_policy(policy());
    send(&app, &[ship_notice("00", "1200", &["BOLT*VN*V-7*UP*4711 10"])]);
    assert_eq!(app.by("reader").items("/v1/inventory/movements?asn_id=S1").len(), 1);
    app.by("analyst").get("/v1/inventory/lines?sku_id=V-7&asn_id=S1").problem(404);
    app.restart();
    let posting = |sku: &str, entity: &str| {
        let fields = json!({"sku_id": sku, "asn_id": "S1", "event_type": "dispatch", "quantity": 10});
        json!([report("erp", "2025-06-01T06:30:00Z", merged(fields, json!({"receiving_entity": entity})))])
    };
    assert_eq!(app.ingest(posting("V-7", "us"))["results"][0]["failure_reason"], "SUSPECTED_DUPLICATE");
    let open = app.by("analyst").items("/v1/dlq?status=open");
    assert!(open[0]["detail"].as_str().unwrap().contains(r#"reports "V-7" and another account had reported "BOLT""#));

    // A confined sender is told nothing of another entity's report, and the verifier has to come to the same.
    let confined = app.by_claims("ingest", json!({"entities": ["de"]}));
    assert_eq!(confined.post("/v1/inventory/batches", posting("4711", "de")).ok()["counts"]["resolved"], 1);

    app.by("admin").post("/v1/products", json!({"products": [{"sku_id": "V-7", "uom": "EA"}]})).ok();
    ended(&app.by("analyst"), &start_repair(&app.by("analyst"), json!({"filter": {}})));
    assert_books(&app, &["4711 10", "V-7 10"]);
    assert_verifies(&app, &checkpoint(&app));
}

#[test]
fn a_change_finds_its_line_by_the_lot_and_waits_if_nothing_shows_which_it_is() {
    let app = App::with_policy(policy());
    send(&app, &[ship_notice("00", "1200", &["BOLT*LT*A 10", "BOLT*LT*B 5", "NUT 1", "NUT 2"])]);
    send(&app, &[ship_notice("04", "1300", &["BOLT*LT*B 6", "NUT 1", "NUT 3"])]);
    assert_books(&app, &["BOLT 10", "BOLT 6", "NUT 1", "NUT 3"]);
    send(&app, &[ship_notice("05", "1400", &["BOLT*LT*C 7", "BOLT*LT*A 10", "NUT 1", "NUT 3"])]);
    assert_books(&app, &["BOLT 10", "BOLT 7", "NUT 1", "NUT 3"]);
    let unsure = send(&app, &[ship_notice("04", "1500", &["BOLT 8", "NUT 4"])]);
    assert_eq!(unsure["counts"]["dead_lettered"], 2);
    assert_eq!(booked(&app, "sku_id quantity"), ["BOLT 10", "BOLT 7", "NUT 1", "NUT 3"]);
    assert_verifies(&app, &checkpoint(&app));
}

#[test]
fn a_replaced_receipt_leaves_the_shipment_and_the_lot_that_it_first_named() {
    let app = App::with_policy(policy());
    let advice = |number: &str, function: u8, rest: &str| {
        let body = format!("UNH+1+RECADV:D:96A:UN'BGM+632+{number}+{function}'DTM+137:20250601:102'{rest}'QTY+194:5'");
        let file =
            format!("UNB+UNOC:3+MEMPHISDC+US+250601:1200+1'{body}UNT+{}+1'UNZ+1+1'", body.matches('\'').count() + 1);
        post(&app.by("ingest"), "", "application/edifact", file).ok();
        booked(&app, "asn_id lot")
    };
    advice("R1", 9, "RFF+AAK:S1'LIN+1++BOLT");
    assert_eq!(advice("R2", 9, "RFF+AAK:S1'LIN+1++NUT"), ["S1 -", "S1 -"]);
    assert_eq!(advice("R1", 5, "RFF+AAK:S2'LIN+1++BOLT'GIN+BX+A"), ["S1 -", "S2 A"]);
    assert_eq!(advice("R1", 5, "RFF+AAK:S2'LIN+1++BOLT'GIN+BX+B"), ["S1 -", "S2 B"]);
    assert_eq!(advice("R3", 1, "RFF+ACW:R2"), ["S2 B"]);
}

#[test]
fn a_replacement_does_not_change_a_closed_day() {
    let app = App::with_policy(policy());
    send(&app, &[ship_notice("00", "1200", &["BOLT 10", "NUT 5"])]);
    app.set_policy(merged(policy(), json!({"entities": {"us": {"closed_through": "2025-06-30"}}})));
    send(&app, &[ship_notice("05", "1300", &["BOLT 10"])]);
    assert_eq!(booked(&app, "sku_id quantity"), ["BOLT 10", "NUT 5"]);
    assert_eq!(column(&app.by("analyst").items("/v1/dlq?status=open"), "sku_id"), json!(["NUT"]));
}

#[test]
fn a_replacement_that_goes_back_to_a_closed_original_waits_too() {
    let app = App::with_policy(policy());
    send(&app, &[ship_notice("00", "1200", &["BOLT 10"])]);
    let closing = json!({"entity": "us", "closed_through": "2025-06-30", "note": "June"});
    app.by("admin").post("/v1/inventory/closings", closing).ok();
    for (issued, line) in [("1300", "BOLT 12"), ("1400", "BOLT 10")] {
        send(&app, &[ship_notice("05", issued, &[line])]);
        let entry = &app.by("analyst").items("/v1/dlq?status=open")[0];
        let ruling = json!({"revision": entry["revision"], "action": "book_in_open_period", "note": "as advised"});
        app.by("analyst").post(&format!("/v1/dlq/{}/resolution", entry["dlq_id"].as_str().unwrap()), ruling).ok();
    }
    assert_books(&app, &["BOLT -2", "BOLT 10", "BOLT 2"]);
}

#[test]
fn a_warehouses_advice_outranks_its_ship_notice_and_any_id_meets_the_catalog() {
    let app = App::with_policy(policy());
    app.by("admin").post("/v1/products", json!({"products": [{"sku_id": "BOLT", "uom": "EA"}]})).ok();
    send(&app, &[ship_notice("00", "1200", &["BOLT 10"])]);
    send(&app, &[("945", "W06*F*O1*20250601*S1~G62*11*20250531*A*233030*PT~W12*CC*10*10**EA*BOLT*VN*V-77".into())]);
    assert_books(&app, &["BOLT 10"]);
    assert_eq!(booked(&app, "event_id"), ["945/O1/1"]);
}

#[test]
fn a_simulated_supply_chain_gives_the_same_ledger_as_from_json() {
    let world = SupplyChain::simulate(Scenario::realistic(4000, 17));
    let ledgers = [None, Some(Writer::x12()), Some(Writer::edifact())].map(|mut writer| {
        let app = App::with_policy(edi::policy(SupplyChain::set_up_policy()));
        app.by("admin").post("/v1/products", world.catalog()).ok();
        for batch in world.reports.chunks(800) {
            let carried = batch.iter().filter(|report| edi::is_carried(report));
            for (entity, reports) in carried.into_group_map_by(|report| report.receiving_entity) {
                match writer.as_mut().map(|writer| writer.file(reports.iter().copied())) {
                    Some(file) if file.is_empty() => {}
                    Some(file) => drop(post(&app.by("ingest"), &format!("?feed={entity}"), "text/plain", file).ok()),
                    None => drop(app.ingest(json!(reports))),
                }
            }
        }
        booked(&app, "sku_id asn_id event_type winner_node receiving_entity event_ts fiscal_day quantity uom lot")
    });
    assert!(ledgers[0].len() > 1000);
    for ledger in &ledgers[1..] {
        let lacks = |one: &[String], other: &[String]| {
            other.iter().filter(|it| one.binary_search(it).is_err()).take(20).join("\n")
        };
        assert!(
            *ledger == ledgers[0],
            "missing:\n{}\nextra:\n{}",
            lacks(ledger, &ledgers[0]),
            lacks(&ledgers[0], ledger)
        );
    }
}
