//! Finds the events in an EPCIS 1.x or 2.0 XML document, and writes each as its JSON binding would.

use std::borrow::Cow;

use encoding_rs::Encoding;
use quick_xml::{
    Reader, XmlVersion,
    escape::resolve_xml_entity,
    events::{BytesStart, Event},
};
use serde_json::{Map, Value, json};

use super::{event::MAX_EVENT_BYTES, too_many_events};
use crate::{
    intake::{MAX_DEPTH, MAX_RECORDS, Refusal, line_ends},
    model::quoted,
};

const DOCUMENTS: [&str; 2] = ["EPCISDocument", "EPCISQueryDocument"];
/// Their children are an array in JSON.
const LISTS: [&str; 7] = [
    "epcList",
    "childEPCs",
    "quantityList",
    "childQuantityList",
    "bizTransactionList",
    "sourceList",
    "destinationList",
];

/// The charset that the XML declaration names.
pub fn declared_charset(bytes: &[u8]) -> Option<&'static Encoding> {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(200)]);
    let Ok(Event::Decl(declaration)) = Reader::from_str(&head).read_event() else { return None };
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    declaration.encoder().filter(|encoding| encoding.is_ascii_compatible())
}

/// The text of each event. Nothing outside the document is ever read, and no entity of its own is expanded.
pub(super) fn events(document: &str) -> Result<Vec<&str>, Refusal> {
    let document = document.trim_start();
    let (mut reader, mut path) = (Reader::from_str(document), Vec::<String>::new());
    reader.config_mut().expand_empty_elements = true;
    let refuse = |cause: &str, at: u64| {
        let line = 1 + line_ends(&document[..document.floor_char_boundary(at as usize)]);
        Refusal::Malformed(format!("the body is not an EPCIS XML document: line {line}: {cause}"))
    };
    let (mut events, mut has_body) = (Vec::new(), false);
    loop {
        let start = reader.buffer_position();
        match reader.read_event().map_err(|error| refuse(&quoted(&error.to_string()), reader.error_position()))? {
            // Some of GS1's own examples have one that is only a name.
            Event::DocType(text) if text.contains(['[', '"', '\'']) => {
                return Err(refuse("a DOCTYPE that declares entities or names a DTD is not allowed", start));
            }
            Event::Start(tag) => {
                let name = tag.local_name().into_inner();
                let in_list = path.iter().rev().find(|name| *name != "extension").is_some_and(|it| it == "EventList");
                if path.is_empty() && !DOCUMENTS.contains(&name) {
                    return Err(refuse("its root must be EPCISDocument or EPCISQueryDocument", start));
                } else if path.len() > MAX_DEPTH {
                    return Err(refuse("it is nested more than 32 deep", start));
                } else if in_list && name != "extension" {
                    let read = reader.read_to_end(tag.name());
                    read.map_err(|error| refuse(&quoted(&error.to_string()), reader.error_position()))?;
                    events.extend(document.get(start as usize..reader.buffer_position() as usize));
                    if events.len() > MAX_RECORDS {
                        return Err(too_many_events());
                    }
                } else {
                    has_body |= name == "EPCISBody";
                    path.push(name.into());
                }
            }
            Event::End(_) => _ = path.pop(),
            Event::Eof if !path.is_empty() => return Err(refuse("it ends before its closing tags; it was cut", start)),
            Event::Eof if !has_body => return Err(refuse("it has no EPCISBody", start)),
            Event::Eof => return Ok(events),
            _ => {}
        }
    }
}

#[derive(Default)]
struct Element {
    name: String,
    /// Its `type` attribute.
    kind: Option<String>,
    text: String,
    children: Vec<Element>,
}

pub(super) fn to_json(event: &str) -> Result<String, String> {
    if event.len() > MAX_EVENT_BYTES {
        return Err("an event takes at most 4 MiB".into());
    }
    let root = parse(event)?;
    let mut fields = Map::new();
    add_fields(&mut fields, root.children);
    // EPCIS 1.0's event for a quantity of one class.
    if root.name == "QuantityEvent" {
        let amount =
            ["epcClass", "quantity"].iter().filter_map(|name| fields.remove_entry(*name)).collect::<Map<_, _>>();
        fields.extend([("quantityList".into(), json!([amount])), ("action".into(), "OBSERVE".into())]);
        fields.insert("type".into(), "ObjectEvent".into());
    } else {
        fields.insert("type".into(), root.name.into());
    }
    Ok(Value::from(fields).to_string())
}

fn parse(event: &str) -> Result<Element, String> {
    let (mut reader, mut open) = (Reader::from_str(event), Vec::<Element>::new());
    reader.config_mut().expand_empty_elements = true;
    let mut standard_prefix = None;
    loop {
        let text: Cow<str> = match reader.read_event().map_err(|error| quoted(&error.to_string()))? {
            Event::Start(_) if open.len() >= MAX_DEPTH => return Err("an event is nested at most 32 deep".into()),
            Event::Start(tag) => {
                open.push(start(&tag, &mut standard_prefix)?);
                continue;
            }
            Event::End(_) => {
                let element = open.pop().unwrap_or_default();
                let Some(parent) = open.last_mut() else { return Ok(element) };
                parent.children.push(element);
                continue;
            }
            Event::Text(text) => text.into_inner(),
            Event::CData(text) => text.into_inner(),
            Event::GeneralRef(name) => match name.resolve_char_ref() {
                Ok(Some(character)) => character.to_string().into(),
                _ => {
                    resolve_xml_entity(&name).ok_or_else(|| format!("the entity {} is unknown", quoted(&name)))?.into()
                }
            },
            Event::Eof => return Err("the event is not closed".into()),
            _ => continue,
        };
        if let Some(element) = open.last_mut() {
            element.text += &text;
        }
    }
}

/// A vendor's field keeps its prefix, so that it cannot pass for one of the standard's.
fn start(tag: &BytesStart, standard_prefix: &mut Option<String>) -> Result<Element, String> {
    let (prefix, local) = tag.name().into_inner().split_once(':').unwrap_or(("", tag.name().into_inner()));
    // The standard's own have none, but some senders give them that of the event.
    let is_standard =
        standard_prefix.get_or_insert_with(|| (if local.ends_with("Event") { prefix } else { "" }).into()) == prefix;
    let kind = tag.try_get_attribute("type").map_err(|error| quoted(&error.to_string()))?;
    let kind = kind.map(|kind| kind.normalized_value(XmlVersion::Implicit1_0).map(Cow::into_owned)).transpose();
    let name = if is_standard { local } else { tag.name().into_inner() };
    Ok(Element { name: name.into(), kind: kind.map_err(|error| quoted(&error.to_string()))?, ..Element::default() })
}

fn add_fields(fields: &mut Map<String, Value>, children: Vec<Element>) {
    for child in children {
        // EPCIS 1.1 and 1.2 wrap the fields that they added.
        if matches!(&*child.name, "extension" | "baseExtension") {
            add_fields(fields, child.children);
            continue;
        }
        let (name, value) = (child.name.clone(), value_of(child));
        match (fields.entry(name).or_insert(Value::Null), value) {
            (absent @ Value::Null, value) => *absent = value,
            (Value::Array(items), Value::Array(more)) => items.extend(more),
            (Value::Array(items), value) => items.push(value),
            (first, value) => *first = json!([first.take(), value]),
        }
    }
}

fn value_of(element: Element) -> Value {
    let (name, text) = (element.name.as_str(), element.text.trim());
    match name {
        _ if LISTS.contains(&name) => element.children.into_iter().map(value_of).collect(),
        "bizTransaction" | "source" | "destination" => json!({"type": element.kind.unwrap_or_default(), name: text}),
        "quantity" | "uom" if text.is_empty() => Value::Null,
        "quantity" => number(text).unwrap_or_else(|| text.into()),
        _ if element.children.is_empty() => text.into(),
        _ => {
            let mut fields = Map::new();
            add_fields(&mut fields, element.children);
            fields.into()
        }
    }
}

/// Only if JSON can hold it exactly. Else the text is refused with its cause.
fn number(text: &str) -> Option<Value> {
    let exact = crate::model::Quantity::parse(text)?;
    let number: Value = exact.to_string().parse().ok()?;
    (crate::model::Quantity::parse(&number.to_string()) == Some(exact)).then_some(number)
}
