//! Turns a GS1 EPCIS 2.0 document into ordinary inventory reports.

mod event;
mod gtin;

use std::ops::ControlFlow;

use aws_lc_rs::digest::{SHA256, digest};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use self::event::{Meaning, Movement};
use super::{MAX_BATCH_BYTES, MAX_RECORDS, Refusal, for_each_record};
use crate::model::{INVENTORY, quoted};

/// Who reports the events. EPCIS itself does not say.
#[derive(Serialize)]
pub struct Sender<'s> {
    pub source_node: &'s str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receiving_entity: Option<&'s str>,
}

/// An event that gave no report.
#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct EventNote {
    /// Its place in `eventList`, from 0.
    #[serde(rename = "eventIndex")]
    pub index: usize,
    #[serde(rename = "eventID")]
    pub id: Option<String>,
    pub detail: String,
}

/// An event as it was sent. Its reports carry the hash, which ties it to the audit chain.
pub struct Original<'t> {
    pub sha256: [u8; 32],
    pub text: &'t str,
}

#[derive(Default)]
pub struct Capture<'t> {
    pub events: usize,
    /// A JSON array.
    pub reports: String,
    /// For each report, the index of its event.
    pub origins: Vec<usize>,
    pub originals: Vec<Original<'t>>,
    /// Valid events that are not movements.
    pub skipped: Vec<EventNote>,
    pub errors: Vec<EventNote>,
}

#[derive(Serialize)]
struct Report<'r> {
    sku_id: &'r str,
    asn_id: Option<&'r str>,
    event_type: &'r str,
    event_ts: &'r str,
    quantity: Option<&'r str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uom: Option<&'r str>,
    event_id: &'r str,
    #[serde(skip_serializing_if = "Option::is_none")]
    action: Option<&'r str>,
    #[serde(flatten)]
    sender: &'r Sender<'r>,
    epcis_event_sha256: &'r str,
}

pub fn read<'t>(document: &'t str, sender: &Sender) -> Result<Capture<'t>, Refusal> {
    let events = event_list(document)?;
    let mut capture = Capture { events: events.len(), reports: "[".into(), ..Capture::default() };
    let mut stated = HashMap::default();
    for (index, text) in events.into_iter().enumerate() {
        let note = |detail| EventNote { index, id: event::id_of(text), detail };
        match event::read(text) {
            Err(detail) => capture.errors.push(note(detail)),
            Ok(Meaning::Other(detail)) => capture.skipped.push(note(detail)),
            Ok(Meaning::Movement(movement)) => {
                match *stated.entry(movement.substance).or_insert((index, movement.kind)) {
                    // Some systems tell one shipment twice, as an ObjectEvent and as a TransactionEvent.
                    (first, kind) if kind != movement.kind => {
                        capture.skipped.push(note(format!("it states the same movement as event {first}")));
                    }
                    _ => capture.add(index, text, &movement, sender)?,
                }
            }
        }
    }
    capture.reports.push(']');
    Ok(capture)
}

impl<'t> Capture<'t> {
    fn add(&mut self, index: usize, text: &'t str, movement: &Movement, sender: &Sender) -> Result<(), Refusal> {
        let sha256 = digest(&SHA256, text.as_bytes()).as_ref().try_into().expect("SHA-256 has 32 bytes");
        let hash = hex::encode(sha256);
        self.originals.push(Original { sha256, text });
        for item in &movement.items {
            let report = Report {
                sku_id: &item.sku,
                asn_id: movement.asn.as_deref(),
                event_type: movement.event_type,
                event_ts: &movement.stamp,
                quantity: item.quantity.as_deref(),
                uom: item.uom.as_deref(),
                // One product in two units is two reports on one key, and they need two ids.
                event_id: &item.uom.as_ref().map_or(movement.id.clone(), |uom| format!("{}#{uom}", movement.id)),
                action: movement.is_withdrawn.then_some("cancel"),
                sender,
                epcis_event_sha256: &hash,
            };
            self.reports += if self.origins.is_empty() { "" } else { "," };
            self.reports += &serde_json::to_string(&report).expect("a report is plain text");
            self.origins.push(index);
            if self.origins.len() > MAX_RECORDS || self.reports.len() >= MAX_BATCH_BYTES {
                let limit = "the document gives more than 50,000 reports or 32 MiB of them; split it";
                return Err(Refusal::TooLarge(limit.into()));
            }
        }
        Ok(())
    }
}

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

fn event_list(document: &str) -> Result<Vec<&str>, Refusal> {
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
    walked.map(|_| events).map_err(|_| Refusal::TooLarge("a document holds at most 50,000 events; split it".into()))
}

#[cfg(test)]
mod tests;
