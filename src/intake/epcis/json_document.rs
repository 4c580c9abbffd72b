//! Finds the events in an EPCIS 2.0 JSON or JSON-LD document.

use std::ops::ControlFlow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::too_many_events;
use crate::{
    intake::{MAX_RECORDS, Refusal, for_each_record},
    model::{INVENTORY, quoted},
};

/// The way down to `eventList`, which is longer in a query document.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Level<'t> {
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(borrow, alias = "epcisBody", alias = "queryResults", alias = "resultsBody")]
    below: Option<Box<Level<'t>>>,
    #[serde(borrow)]
    event_list: Option<&'t RawValue>,
}

pub(super) fn events(document: &str) -> Result<Vec<&str>, Refusal> {
    let refuse = |cause: String| Refusal::Malformed(format!("the body is not an EPCIS 2.0 document: {cause}"));
    let mut level: Level = serde_json::from_str(document).map_err(|error| refuse(quoted(&error.to_string())))?;
    if !matches!(level.kind.as_deref(), Some("EPCISDocument" | "EPCISQueryDocument")) {
        return Err(refuse("its type must be EPCISDocument or EPCISQueryDocument".into()));
    }
    while let Some(below) = level.below {
        level = *below;
    }
    let list = level.event_list.map(RawValue::get).filter(|list| list.starts_with('['));
    let list = list.ok_or_else(|| refuse("epcisBody must hold an eventList".into()))?;
    let mut events = Vec::new();
    let walked = for_each_record(&mut serde_json::Deserializer::from_str(list), &INVENTORY, |event: &RawValue| {
        events.push(event.get());
        if events.len() > MAX_RECORDS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    walked.map(|_| events).map_err(|_| too_many_events())
}
