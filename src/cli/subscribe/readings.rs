//! A message as the records of a batch.

use std::{collections::BTreeMap, ops::ControlFlow};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{json, value::RawValue};

use crate::{
    intake::{Found, HOLD_KEY, MAX_RECORD_BYTES, for_each_record},
    model::{Name, TELEMETRY},
    time::Instant,
};

/// Of a record that is over the service's limit anyway, this much is kept.
const MAX_KEPT_BYTES: usize = 1 << 20;

pub struct Reading {
    pub json: String,
    /// What the payload itself gives as `plant_id`, as JSON.
    pub own_plant: String,
}

/// The payload's text stays as it was sent, behind the topic's `fields`. What is no reading becomes a dead letter.
pub fn of(topic: &str, payload: &[u8], fields: &[(&str, &str)], arrival: Option<Instant>) -> Vec<Reading> {
    let unreadable =
        |cause: &str, text: &[u8]| Reading { json: held(topic, text, fields, cause), own_plant: "".into() };
    let Ok(text) = str::from_utf8(payload) else { return vec![unreadable("the message is not UTF-8 text", payload)] };
    let text = text.trim_start_matches('\u{feff}').trim();
    let reading = |object: &str| match serde_json::from_str(object) {
        _ if object.len() > MAX_RECORD_BYTES => unreadable("the reading is longer than 64 KiB", object.as_bytes()),
        Ok(members) => with_fields(object, &members, fields, arrival),
        Err(_) => unreadable("the message is not a JSON object or an array of them", object.as_bytes()),
    };
    match listed(text) {
        // An empty message only clears a retained one.
        _ if text.is_empty() => Vec::new(),
        Some(objects) => objects.into_iter().map(reading).collect(),
        None => vec![reading(text)],
    }
}

/// The records of an array, or of an envelope such as Telegraf's.
fn listed(text: &str) -> Option<Vec<&str>> {
    if text.starts_with('{') && !TELEMETRY.envelopes.iter().any(|name| text.contains(name)) {
        return None;
    }
    let (mut json, mut records) = (serde_json::Deserializer::from_str(text), Vec::new());
    let found = for_each_record(&mut json, &TELEMETRY, |record: &RawValue| {
        records.push(record.get());
        ControlFlow::Continue(())
    });
    (found.ok()? == Found::List && json.end().is_ok()).then_some(records)
}

fn with_fields(
    object: &str,
    members: &BTreeMap<Name, &RawValue>,
    fields: &[(&str, &str)],
    arrival: Option<Instant>,
) -> Reading {
    let arrival = arrival.filter(|_| !members.contains_key("arrival_ts")).map(|arrival| arrival.to_string());
    // Where the payload and the topic disagree, the record has the field twice, and the service holds it for that.
    let is_said =
        |(name, value): &(&str, &str)| members.get(*name).is_some_and(|own| own.get().trim_matches('"') == *value);
    let added =
        fields.iter().copied().filter(|field| !is_said(field)).chain(arrival.as_deref().map(|at| ("arrival_ts", at)));
    let mut json = b"{".to_vec();
    for (name, value) in added {
        for (text, mark) in [(name, b':'), (value, b',')] {
            serde_json::to_writer(&mut json, text).expect("memory takes any text");
            json.push(mark);
        }
    }
    json.pop_if(|last| *last == b',' && members.is_empty());
    json.extend(&object.as_bytes()[1..]);
    let own_plant = members.get("plant_id").map(|plant| plant.get().into()).unwrap_or_default();
    Reading { json: String::from_utf8(json).expect("it is made of text"), own_plant }
}

/// A record that the service keeps as a dead letter, with this cause.
pub fn held(topic: &str, payload: &[u8], fields: &[(&str, &str)], cause: &str) -> String {
    let mut record = json!({HOLD_KEY: cause, "topic": topic});
    fields.iter().for_each(|(name, value)| record[name] = (*value).into());
    match str::from_utf8(payload) {
        Ok(text) => record["payload"] = text[..text.floor_char_boundary(MAX_KEPT_BYTES)].into(),
        Err(_) => {
            record["payload_base64"] = BASE64_STANDARD.encode(&payload[..payload.len().min(MAX_KEPT_BYTES)]).into()
        }
    }
    record.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_topics_fields_go_in_front_of_each_reading() {
        let records = |payload: &[u8], arrival| {
            let readings = of("p/7", payload, &[("device_id", "7")], arrival);
            readings.into_iter().map(|reading| reading.json).collect::<Vec<_>>().join(" ")
        };
        for (payload, expected) in [
            (r#" {"t": 60.10} "#, r#"{"device_id":"7","t": 60.10}"#),
            (r#"{"device_id": 7}"#, r#"{"device_id": 7}"#),
            (r#"{"device_id": 8}"#, r#"{"device_id":"7","device_id": 8}"#),
            (r#"[{ }, {"t":1}]"#, r#"{"device_id":"7" } {"device_id":"7","t":1}"#),
            (r#"{"metrics": [{"t":1}]}"#, r#"{"device_id":"7","t":1}"#),
            (r#"{"name":"metrics"}"#, r#"{"device_id":"7","name":"metrics"}"#),
            ("", ""),
        ] {
            assert_eq!(records(payload.as_bytes(), None), expected);
        }
        let arrival = Some("2026-01-05T10:00:00Z".parse().unwrap());
        assert_eq!(records(b"{}", arrival), r#"{"device_id":"7","arrival_ts":"2026-01-05T10:00:00Z"}"#);
        assert_eq!(records(br#"{"arrival_ts":1}"#, arrival), r#"{"device_id":"7","arrival_ts":1}"#);
        for (payload, kept) in [(&b"21.5"[..], r#""payload":"21.5""#), (b"{\"t\":", "not a JSON"), (b"\xff", "/w==")] {
            assert!(records(payload, arrival).contains(kept), "{kept}");
        }
    }
}
