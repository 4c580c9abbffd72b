mod codes;
mod csv;
mod json;
mod mutations;
mod numbers;
mod workbook;

use itertools::Itertools;

pub(super) use self::mutations::mutations;
use super::*;
use crate::model::{DecimalMark, INVENTORY, Shape, TELEMETRY};
use crate::policy::Feed;

const HEADER: &str = "sku_id,asn_id,event_type,source_node,event_ts,quantity";

fn feed(toml: &str) -> Feed {
    toml::from_str(toml).unwrap()
}

/// Each record as why it is skipped, as its flaw, or as the fields and signals that it has. A refusal stands alone.
fn read_as(shape: &'static Shape, feed: Option<&Feed>, content_type: &str, bytes: impl AsRef<[u8]>) -> Vec<String> {
    let show = |record: &Record| {
        let named = record.named.iter().filter_map(Value::text).map(String::from);
        let signals = record.signals.iter().map(|(name, value)| format!("{name}={}", value.text().unwrap_or("")));
        record.flaw.as_ref().map_or_else(|| named.chain(signals).join("|"), |flaw| format!("flaw: {}", flaw.detail))
    };
    let body = Body::decode(bytes.as_ref(), content_type, false);
    let read = body.and_then(|body| {
        let mut batch = body.split(shape, feed, 1)?;
        let mut read: Vec<String> = batch.read(shape, feed, |record, _| show(record));
        assert_eq!(read.len(), batch.records.len());
        batch
            .skipped
            .iter()
            .for_each(|skipped| read.insert(skipped.index as usize, format!("skipped: {}", skipped.cause)));
        Ok(read)
    });
    read.unwrap_or_else(|refusal| vec![format!("refused: {refusal}")])
}

#[track_caller]
fn assert_mention(got: &[String], expected: &[&str]) {
    let agree = got.len() == expected.len() && got.iter().zip(expected).all(|(got, part)| got.contains(part));
    assert!(agree, "{got:.300?} should mention {expected:?}");
}

#[test]
fn the_content_type_names_the_format_and_the_charset() {
    let read = |content_type| read_as(&INVENTORY, None, content_type, b"{\"sku_id\": \"\xe9\"}");
    assert_eq!(read("Application/JSON; Charset=\"ISO-8859-1\""), ["é"]);
    assert_mention(&read("application/json"), &["line 1 holds bytes that are not valid UTF-8"]);
    assert_mention(&read("application/json; charset=klingon"), &["charset \"klingon\" is unknown"]);
    assert_mention(&read("application/x-www-form-urlencoded"), &["set it to application/json"]);
}

#[test]
fn plain_text_that_starts_as_json_is_json() {
    let read = |text| read_as(&INVENTORY, None, "text/plain; charset=utf-8", text);
    assert_eq!(read(" [{\"sku_id\": 1}]"), ["1"]);
    assert_eq!(read("{\"events\":\n[{\"sku_id\": 1}]}\n"), ["1"]);
    assert_eq!(read("{\"sku_id\": 1}\n{\"sku_id\": 2}"), ["1", "2"]);
    assert_mention(&read(HEADER), &["set it to application/json"]);
}

#[test]
fn gzip_is_undone_only_up_to_the_limit() {
    let gzip = |bytes: &[u8]| {
        let mut packed = Vec::new();
        std::io::copy(&mut flate2::read::GzEncoder::new(bytes, flate2::Compression::fast()), &mut packed).unwrap();
        packed
    };
    let text = |bytes: &[u8]| Body::decode(bytes, "text/csv", true).and_then(|body| Ok(body.text()?.into_owned()));
    assert_eq!(text(&[gzip(b"one "), gzip(b"two")].concat()).unwrap(), "one two");
    assert!(matches!(text(&gzip(b"cut short")[..15]), Err(Refusal::Malformed(_))));
    assert_eq!(text(&gzip(&[b' '; 1 << 20]).repeat(33)), Err(Refusal::too_many_bytes()));
}

#[test]
fn a_batch_holds_at_most_50000_records() {
    for (content_type, start, record, end) in [
        ("text/csv", HEADER, "\n1", "\n1"),
        ("application/x-ndjson", "", "1\n", "1"),
        ("application/json", "[", "1,", "1]"),
    ] {
        let count = |records: usize| {
            let text = format!("{start}{}{end}", record.repeat(records - 1));
            let body = Body::decode(text.as_bytes(), content_type, false).unwrap();
            body.split(&INVENTORY, None, 1).map(|batch| batch.records.len())
        };
        assert_eq!(count(MAX_RECORDS), Ok(MAX_RECORDS));
        assert_eq!(count(MAX_RECORDS + 1), Err(Refusal::too_many_records()));
    }
}

#[test]
fn an_id_is_exact_text_or_is_refused() {
    let id =
        |value: Value| Field { name: "sku_id", value: &value }.id().map_or_else(|failure| failure.detail, String::from);
    for kept in ["007", "18446744073709551615", "NA", "12E4", "=A1", &"x".repeat(256)] {
        assert_eq!(id(Value::Cell(kept.into())), kept);
    }
    for (value, cause) in [
        (Value::Cell("1.23457E+17".into()), "lost digits in a spreadsheet"),
        (Value::Cell("4E+12".into()), "lost digits in a spreadsheet"),
        (Value::Cell("#N/A".into()), "has no value"),
        (Value::Text("é".repeat(129).into()), "sku_id is longer than 256 bytes"),
        (Value::Text(" ".into()), "sku_id is missing"),
        (Value::Json("true".into()), "sku_id must be text"),
    ] {
        assert_mention(&[id(value)], &[cause]);
    }
}
