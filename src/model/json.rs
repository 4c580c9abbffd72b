//! Reads a JSON document that a person or a program wrote, with errors that name the field.

use std::{collections::HashSet, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error, MapAccess, SeqAccess, Visitor},
};

use super::quoted;

/// `json` must be well-formed. A name that an object has twice is refused, where serde would keep only the last.
pub fn read_document<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    read::<DistinctNames>(json).and_then(|_| read(json))
}

fn read<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(json)).map_err(|error| {
        // The field's path says where. A position would be one in text that a form has made.
        let position = format!(" at line {} column {}", error.inner().line(), error.inner().column());
        error.to_string().trim_end_matches(&position).to_owned()
    })
}

/// Any value in which no object repeats a name.
struct DistinctNames;

impl<'de> Deserialize<'de> for DistinctNames {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($visit:ident($($value:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $value)?) -> Result<Self, E> {
            Ok(self)
        })*
    };
}

impl<'de> Visitor<'de> for DistinctNames {
    type Value = Self;

    accept!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any JSON value")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self, A::Error> {
        let mut names = HashSet::new();
        while let Some((name, Self)) = members.next_entry::<String, Self>()? {
            if let Some(name) = names.replace(name) {
                return Err(A::Error::custom(format!("{} is named twice", quoted(&name))));
            }
        }
        Ok(self)
    }
}
