use super::*;

const JSON: &str = "application/json";
const NDJSON: &str = "application/x-ndjson";

#[test]
fn one_record_in_every_wrapping() {
    let record = r#"{"sku_id": 18446744073709551616, "asn_id": "00\u0037", "quantity": 1.10, "uom": null, "x": [{}]}"#;
    for (content_type, text) in [
        (JSON, format!("[{record}]")),
        (JSON, format!("\u{feff} [\r\n{record}\r\n] ")),
        (JSON, format!(r#"{{"sent": "today", "events": [{record}], "more": [1]}}"#)),
        (JSON, record.into()),
        (JSON, format!("[{}]", record.replace("sku_id", "SkuId").replace("asn_id", "asn\\u005fid"))),
        (NDJSON, record.into()),
        (NDJSON, format!("\r\n \n\u{feff}{record}\r\n\n")),
    ] {
        assert_eq!(read_as(&INVENTORY, None, content_type, &text), ["18446744073709551616|007|1.10"], "{text}");
    }
}

#[test]
fn a_body_that_is_no_batch_is_refused_with_the_cause() {
    for (text, cause) in [
        ("", "EOF"),
        ("[{}, ", "line 1 column 5"),
        (r#"{"readings": []}"#, r#"{"events": […]}"#),
        (r#"{"events": {"sku_id": 1}}"#, "events must hold an array"),
        (r#""text""#, "invalid type: a string"),
        (r#"{"type": "EPCISDocument", "epcisBody": {"eventList": []}}"#, "/v1/epcis/capture"),
        ("{\"sku_id\": 1}\n{\"sku_id\": 2}", "application/x-ndjson"),
        (&r#"{"events":"#.repeat(1000), "recursion limit"),
    ] {
        assert_mention(&read_as(&INVENTORY, None, JSON, text), &[cause]);
    }
}

#[test]
fn a_bad_record_spoils_only_itself() {
    let nested =
        |depth: usize| format!(r#"{{"plant_id": "p", "x": {}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
    for (record, flaw) in [
        ("7", "not a valid JSON object"),
        ("null", "not a valid JSON object"),
        (r#"{"plant_id": "a\u0000"}"#, "\"plant_id\" holds a NUL"),
        (r#"{"note": "\ud800"}"#, "\"note\" holds a lone surrogate"),
        (r#"{"\ud800": 1}"#, "flaw"),
        (r#"{"a\u0000": 1}"#, "holds a NUL"),
        (r#"{"signals": {"a\u0000": 1}}"#, "holds a NUL"),
        (&format!(r#"{{"{}": 1}}"#, "x".repeat(257)), "longer than 256 bytes"),
        (r#"{"plant_id": "a", "Plant ID": "b"}"#, "given twice"),
        (&nested(32), "p|x=[["),
        (&nested(33), "nested more than 32 deep"),
        (&nested(20_000), "nested more than 32 deep"),
        (&format!(r#"{{"x": "{}"}}"#, "x".repeat(MAX_RECORD_BYTES)), "the limit is 64 KiB"),
    ] {
        let records = [r#"{"plant_id": "before"}"#, record, r#"{"plant_id": "after"}"#];
        for (content_type, text) in [(JSON, format!("[{}]", records.join(","))), (NDJSON, records.join("\n"))] {
            assert_mention(&read_as(&TELEMETRY, None, content_type, text), &["before", flaw, "after"]);
        }
    }
    assert_mention(&read_as(&INVENTORY, None, NDJSON, "{\"sku_id\": \n{\"sku_id\": 1}"), &["flaw", "1"]);
}

#[test]
fn signals_stand_flat_nested_or_as_telegraf_sends_them() {
    for text in [
        r#"[{"plant_id": "p", "device_id": "d", "local_ts": 1719788400, "temp": 21.5}]"#,
        r#"{"readings": [{"signals": {"temp": 21.5}, "local_ts": 1719788400, "device_id": "d", "plant_id": "p"}]}"#,
        r#"{"metrics": [{"fields": {"temp": 21.5}, "tags": {"plant_id": "p", "device_id": "d"}, "timestamp": 1719788400}]}"#,
        r#"{"fields": {"temp": 21.5, "local_ts": 1719788400}, "tags": {"plant_id": "p", "device_id": "d"}, "timestamp": 1}"#,
    ] {
        assert_eq!(read_as(&TELEMETRY, None, JSON, text), ["p|d|1719788400|temp=21.5"], "{text}");
    }
}

#[test]
fn a_feed_maps_keys_and_its_constants_fill_only_what_is_missing() {
    let shop = feed("columns = { sku_id = 'Item', event_ts = ['Date', 'Time'] }\nconstants = { quantity = 1 }");
    let text =
        r#"[{"Time": "08:00", "item": "a", "Date": "2026-01-05"}, {"Item": "b", "quantity": 5, "Date": "2026-01-06"}]"#;
    assert_eq!(read_as(&INVENTORY, Some(&shop), JSON, text), ["a|2026-01-05 08:00|1", "b|2026-01-06|5"]);
}
