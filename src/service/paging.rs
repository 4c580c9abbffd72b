//! Lists are paged by key. A cursor is that key, encoded.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use utoipa::{IntoParams, ToSchema};

use super::{Error, Result};

pub const MAX_LIMIT: usize = 5000;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The `next_cursor` of the page before, with the same filters.
    pub cursor: Option<String>,
    #[param(minimum = 1, maximum = 5000, default = 100)]
    pub limit: Option<usize>,
}

impl Paging {
    pub fn limit(&self) -> usize {
        self.limit.unwrap_or(100)
    }

    /// `list` names the list, so that another list's cursor is refused and not misread.
    pub fn key<K: DeserializeOwned>(&self, list: &str) -> Result<Option<K>> {
        let decode = |cursor: &str| {
            let bytes = URL_SAFE_NO_PAD.decode(cursor).ok()?;
            let (body, sum) = bytes.split_last_chunk()?;
            postcard::from_bytes(body).ok().filter(|_| *sum == checksum(list, body))
        };
        let key = self.cursor.as_deref().filter(|cursor| !cursor.is_empty()).map(|cursor| decode(cursor).ok_or(()));
        key.transpose().or(Err(Error::Malformed("cursor: this list did not give it out".into())))
    }
}

pub fn cursor(list: &str, key: &impl Serialize) -> String {
    let mut bytes = postcard::to_stdvec(key).expect("keys always serialize");
    bytes.extend(checksum(list, &bytes));
    URL_SAFE_NO_PAD.encode(bytes)
}

fn checksum(list: &str, body: &[u8]) -> [u8; 4] {
    (xxhash_rust::xxh3::xxh3_64(&[list.as_bytes(), body].concat()) as u32).to_be_bytes()
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    #[schema(required)]
    pub next_cursor: Option<String>,
    pub has_more: bool,
}

impl<T> Page<T> {
    /// `found` holds more than `limit` items if there are more.
    pub fn cut<K: Serialize>(mut found: Vec<T>, limit: usize, list: &str, key: impl Fn(&T) -> K) -> Self {
        let has_more = found.len() > limit;
        found.truncate(limit);
        let next_cursor = found.last().filter(|_| has_more).map(|last| cursor(list, &key(last)));
        Self { items: found, next_cursor, has_more }
    }

    /// The same page with each item in another form.
    pub fn with<U>(&self, items: Vec<U>) -> Page<U> {
        Page { items, next_cursor: self.next_cursor.clone(), has_more: self.has_more }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoFilter {}
