//! Finds the records in a JSON or NDJSON body without reading them.

use std::{fmt, ops::Range};

use serde::{
    Deserialize, Deserializer,
    de::{Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{MAX_RECORDS, Refusal, Shape, body::span_of};
use crate::Name;

/// Stops one past the limit, so that a flood of tiny records costs no memory.
pub(super) fn split_lines(text: &str) -> Vec<Range<usize>> {
    let ends = memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()).chain([text.len()]);
    let lines = ends.scan(0, |start, end| Some(&text[std::mem::replace(start, end + 1)..end]));
    let records = lines.map(str::trim).filter(|line| !line.is_empty());
    records.take(MAX_RECORDS + 1).map(|record| span_of(record, text)).collect()
}

pub(super) fn split_array(text: &str, shape: &Shape) -> Result<Vec<Range<usize>>, Refusal> {
    let mut records = Vec::new();
    let mut json = serde_json::Deserializer::from_str(text);
    let outcome = json.deserialize_any(Records { shape, text, found: &mut records });
    if records.len() > MAX_RECORDS {
        return Err(Refusal::too_many_records());
    }
    outcome.map_err(|error| Refusal::Malformed(format!("the body is not a JSON batch: {error}")))?;
    json.end().map_err(|error| {
        Refusal::Malformed(format!("{error}; for one record a line, set Content-Type: application/x-ndjson"))
    })?;
    Ok(records.into_iter().map(|record| span_of(record, text)).collect())
}

struct Records<'a, 't> {
    shape: &'a Shape,
    text: &'t str,
    found: &'a mut Vec<&'t str>,
}

impl<'t> Visitor<'t> for Records<'_, 't> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "an array of records, or {{\"{}\": […]}}", self.shape.envelopes[0])
    }

    fn visit_seq<A: SeqAccess<'t>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(record) = items.next_element::<&RawValue>()? {
            self.found.push(record.get());
            if self.found.len() > MAX_RECORDS {
                return Err(A::Error::custom("too many records"));
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'t>>(self, mut members: A) -> Result<(), A::Error> {
        let (mut is_envelope, mut is_record) = (false, false);
        while let Some(key) = members.next_key::<Name>()? {
            if self.shape.envelopes.iter().any(|envelope| envelope.eq_ignore_ascii_case(&key)) {
                members.next_value_seed(Records { shape: self.shape, text: self.text, found: &mut *self.found })?;
                is_envelope = true;
            } else {
                // Telegraf posts a lone metric unless it is told to batch.
                is_record |= self.shape.fields.contains(&&*key) || (self.shape.has_signals && key == "fields");
                members.next_value::<IgnoredAny>()?;
            }
        }
        match (is_envelope, is_record) {
            (true, _) => {}
            (false, true) => self.found.push(self.text.trim()),
            (false, false) => return Err(A::Error::invalid_type(serde::de::Unexpected::Map, &self)),
        }
        Ok(())
    }
}

impl<'t> serde::de::DeserializeSeed<'t> for Records<'_, 't> {
    type Value = ();

    fn deserialize<D: Deserializer<'t>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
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
