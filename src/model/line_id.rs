//! What names a line, and the hashes that it is stored under.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{Name, canonical_id};

/// A SKU on a shipping notice. An id that could not be read is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LineId {
    pub sku: Name,
    pub asn: Name,
    /// Not 0 for a record that can join no line. It waits on one of its own, named by its fingerprint.
    pub stray: u64,
}

impl LineId {
    /// The line that has every spelling of these ids.
    pub fn new(sku: &str, asn: &str) -> Self {
        Self { sku: canonical_id(sku), asn: canonical_id(asn), stray: 0 }
    }

    /// The same from an audit entry's fields.
    pub fn as_logged(sku: &str, asn: &str, stray_hex: Option<&str>) -> Self {
        Self { stray: stray_hex.and_then(|hex| u64::from_str_radix(hex, 16).ok()).unwrap_or(0), ..Self::new(sku, asn) }
    }

    /// The same for an id that is spelt as a node sent it, as a dead letter's is.
    pub fn canonical(&self) -> Self {
        Self { stray: self.stray, ..Self::new(&self.sku, &self.asn) }
    }

    /// Finds candidates only. The ASN leads, so that lines which arrive together sit together in the index.
    pub fn key(&self) -> i64 {
        let asn = if self.asn.is_empty() { self.stray } else { xxh3_64(self.asn.as_bytes()) };
        (asn & !0xffff_ffff | (xxh3_64(self.sku.as_bytes()) ^ self.stray) & 0xffff_ffff) as i64
    }

    /// The keys of every line of the same ASN.
    pub fn keys_beside(key: i64) -> RangeInclusive<i64> {
        key & !0xffff_ffff..=key | 0xffff_ffff
    }

    pub fn sku_key(sku: &str) -> i64 {
        xxh3_64(sku.as_bytes()) as i64
    }
}
