//! Finds the records in a JSON body without reading them.

use std::{fmt, marker::PhantomData, ops::ControlFlow};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Unexpected, Visitor},
};
use serde_json::value::RawValue;

use super::{Batch, MAX_RECORDS, Refusal};
use crate::model::{Name, Shape};

pub(super) fn split<'t>(text: &'t str, shape: &Shape) -> Result<Batch<'t>, Refusal> {
    let mut records = Vec::new();
    let mut json = serde_json::Deserializer::from_str(text);
    let found = for_each_record(&mut json, shape, |record: &RawValue| {
        records.push(record.get().into());
        if records.len() > MAX_RECORDS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    if records.len() > MAX_RECORDS {
        return Err(Refusal::too_many_records());
    }
    let found = found.map_err(|error| Refusal::Malformed(format!("the body is not a JSON batch: {error}")))?;
    json.end().map_err(|error| {
        Refusal::Malformed(format!("{error}; for one record a line, set Content-Type: application/x-ndjson"))
    })?;
    Ok(Batch {
        records: if found == Found::LoneRecord { vec![text.trim().into()] } else { records },
        ..Batch::default()
    })
}

#[derive(Debug, PartialEq)]
pub enum Found {
    List,
    /// The whole document is one record, and `each` was not called.
    LoneRecord,
}

/// Hands over the records of an array or an envelope. Breaking off gives an error.
pub fn for_each_record<'t, D: Deserializer<'t>, R: Deserialize<'t>>(
    json: D,
    shape: &Shape,
    each: impl FnMut(R) -> ControlFlow<()>,
) -> Result<Found, D::Error> {
    json.deserialize_any(&mut Records { shape, each, record: PhantomData })
}

struct Records<'a, R, F> {
    shape: &'a Shape,
    each: F,
    record: PhantomData<R>,
}

impl<'t, R: Deserialize<'t>, F: FnMut(R) -> ControlFlow<()>> Visitor<'t> for &mut Records<'_, R, F> {
    type Value = Found;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "an array of records, or {{\"{}\": […]}}", self.shape.envelopes[0])
    }

    // The default would repeat a string of any length in its message.
    fn visit_str<E: Error>(self, _: &str) -> Result<Found, E> {
        Err(E::invalid_type(Unexpected::Other("a string"), &self))
    }

    fn visit_seq<A: SeqAccess<'t>>(self, mut items: A) -> Result<Found, A::Error> {
        while let Some(record) = items.next_element()? {
            if (self.each)(record).is_break() {
                return Err(A::Error::custom("stopped"));
            }
        }
        Ok(Found::List)
    }

    fn visit_map<A: MapAccess<'t>>(self, mut members: A) -> Result<Found, A::Error> {
        let mut found = None;
        while let Some(key) = members.next_key::<Name>()? {
            if self.shape.envelopes.iter().any(|envelope| envelope.eq_ignore_ascii_case(&key)) {
                if members.next_value_seed(&mut *self)? == Found::LoneRecord {
                    return Err(A::Error::custom(format!("{key} must hold an array")));
                }
                found = Some(Found::List);
                continue;
            }
            if key == "epcisBody" {
                return Err(A::Error::custom("it is an EPCIS document; post it to /v1/epcis/capture"));
            }
            // Telegraf posts a lone metric unless it is told to batch.
            if self.shape.fields.contains(&&*key) || (self.shape.has_signals && key == "fields") {
                found.get_or_insert(Found::LoneRecord);
            }
            members.next_value::<IgnoredAny>()?;
        }
        found.ok_or_else(|| A::Error::invalid_type(Unexpected::Other("another object"), &self))
    }
}

impl<'t, R: Deserialize<'t>, F: FnMut(R) -> ControlFlow<()>> DeserializeSeed<'t> for &mut Records<'_, R, F> {
    type Value = Found;

    fn deserialize<D: Deserializer<'t>>(self, deserializer: D) -> Result<Found, D::Error> {
        deserializer.deserialize_any(self)
    }
}

/// Calls `each` with every member of a JSON object, the value still as its text.
pub(super) fn members<'t>(object: &'t str, each: impl FnMut(&str, &'t str)) -> serde_json::Result<()> {
    #[derive(Deserialize)]
    struct Key<'t>(#[serde(borrow)] std::borrow::Cow<'t, str>);

    struct Members<F>(F);

    impl<'t, F: FnMut(&str, &'t str)> Visitor<'t> for Members<F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'t>>(mut self, mut members: A) -> Result<(), A::Error> {
            while let Some((key, value)) = members.next_entry::<Key, &RawValue>()? {
                self.0(&key.0, value.get());
            }
            Ok(())
        }
    }

    let mut json = serde_json::Deserializer::from_str(object);
    json.deserialize_map(Members(each))?;
    json.end()
}

/// How many arrays and objects deep valid JSON goes.
pub(super) fn depth(json: &str) -> usize {
    let (mut open, mut deepest, mut in_string, mut escaped) = (0usize, 0, false, false);
    for byte in json.bytes() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => open += 1,
            b']' | b'}' if !in_string => open -= 1,
            _ => {}
        }
        deepest = deepest.max(open);
    }
    deepest
}
