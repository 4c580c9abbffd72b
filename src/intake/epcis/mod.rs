//! Turns a GS1 EPCIS document into ordinary inventory reports.
//!
//! An event's reports depend on earlier events: what was packed on its pallet, whether its items are counted already,
//! and which shipment it belongs to. So each event leaves an [`Entry`], and a [`Capture`] asks for those that it needs.

mod capture;
mod contents;
mod counting;
mod entry;
mod epc;
mod event;
mod json_document;
mod key;
mod known;
mod xml_document;

use aws_lc_rs::digest::{SHA256, digest};
pub use capture::{Capture, Outcome};
pub use entry::Entry;
pub use key::Key;
pub use known::StoredReport;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
pub use xml_document::declared_charset;

use super::Refusal;
use crate::policy::{NodeSection, StepMeaning};

#[derive(Clone, Copy, PartialEq)]
pub enum Binding {
    Json,
    Xml,
}

/// Who reports the events. EPCIS itself does not say.
#[derive(Clone, Copy, Serialize)]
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
    /// The hash under which a skipped event is stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
}

/// A valid event.
pub struct Event {
    /// Its place in its document.
    pub index: usize,
    /// Its reports carry this hash of its text, which ties it to the audit chain.
    pub sha256: [u8; 32],
    id: Option<String>,
    statement: event::Statement,
    is_withdrawn: bool,
}

impl Event {
    pub fn note(&self, detail: String) -> EventNote {
        EventNote { index: self.index, id: self.id.clone(), detail, sha256: Some(hex::encode(self.sha256)) }
    }
}

#[derive(Default)]
pub struct Document<'t> {
    pub events: Vec<Event>,
    /// Each of them as it was sent.
    pub texts: Vec<&'t str>,
    pub errors: Vec<EventNote>,
}

/// `node` is the sender's section of the policy.
pub fn read<'t>(text: &'t str, binding: Binding, node: Option<&NodeSection>) -> Result<Document<'t>, Refusal> {
    let texts = if binding == Binding::Xml { xml_document::events(text)? } else { json_document::events(text)? };
    let mut document = Document::default();
    for (index, text) in texts.into_iter().enumerate() {
        let converted = (binding == Binding::Xml).then(|| xml_document::to_json(text)).transpose();
        let json = converted.as_ref().map(|json| json.as_deref().unwrap_or(text)).map_err(String::clone);
        let id = json.as_ref().ok().and_then(|json| event::id_of(json));
        match json.and_then(|json| event::read(json, |step| meaning_of(step, node))) {
            Err(detail) => document.errors.push(EventNote { index, id, detail, sha256: None }),
            Ok((mut statement, is_withdrawn)) => {
                statement.is_xml = binding == Binding::Xml;
                let sha256 = digest(&SHA256, text.as_bytes()).as_ref().try_into().expect("SHA-256 has 32 bytes");
                document.events.push(Event { index, sha256, id, statement, is_withdrawn });
                document.texts.push(text);
            }
        }
    }
    Ok(document)
}

/// Goods that are loaded have not left yet, and goods that have arrived can still be turned away.
fn meaning_of(step: &str, node: Option<&NodeSection>) -> StepMeaning {
    let mut mapped = node.into_iter().flat_map(|node| &node.epcis_steps);
    match (mapped.find(|(name, _)| event::term(name, "bizstep", "BizStep") == step), step) {
        (Some((_, meaning)), _) => *meaning,
        (None, "shipping" | "departing" | "consigning") => StepMeaning::Dispatch,
        (None, "receiving" | "accepting") => StepMeaning::Receipt,
        (None, "void_shipping") => StepMeaning::Void,
        (None, _) => StepMeaning::Skip,
    }
}

fn too_many_events() -> Refusal {
    Refusal::TooLarge("a document holds at most 50,000 events; split it".into())
}

#[cfg(test)]
mod tests;
