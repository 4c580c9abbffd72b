//! One row of `line_facts`. The lines of an ASN arrive together, and a row costs far more than its bytes, so the
//! facts that an act has about them share one, under the ASN's first key.
//!
//! Reading one line then reads its whole bundle, so only an ASN's first lines join it, and only while they are short.
//! Any other has rows under its own key. A reader always looks under both.

use serde::{Deserialize, Serialize};

use super::{Result, damaged};
use crate::{log::LineFacts, model::LineId};

pub const MAX_LINES: usize = 16;

/// The key of the rows that a line may share.
pub fn key_for(line_key: i64) -> i64 {
    *LineId::keys_beside(line_key).start()
}

#[derive(Serialize, Deserialize)]
struct Member<'b> {
    /// The low half of the line's key. The other half is the row's.
    #[serde(with = "postcard::fixint::le")]
    key: u32,
    #[serde(serialize_with = "at_once")]
    facts: &'b [u8],
}

fn at_once<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

pub fn pack(lines: &[&LineFacts]) -> Vec<u8> {
    let mut members = Vec::with_capacity(lines.iter().map(|line| line.bytes.len() + 8).sum());
    for line in lines {
        let member = Member { key: line.key as u32, facts: &line.bytes };
        postcard::to_io(&member, &mut members).expect("facts always serialize");
    }
    lz4_flex::block::compress_prepend_size(&members)
}

/// Calls `each` with the key and the encoded facts of every line in a row.
pub fn unpack(row_key: i64, row: &[u8], mut each: impl FnMut(i64, &[u8]) -> Result<()>) -> Result<()> {
    let (size, compressed) = lz4_flex::block::uncompressed_size(row).map_err(damaged)?;
    let members = lz4_flex::block::decompress(compressed, size).map_err(damaged)?;
    // To lz4 the size is only an upper bound, so a larger one would pass the verifier unseen.
    if members.len() != size {
        return Err(damaged("a row of line_facts is not of the size that it states"));
    }
    let mut rest = members.as_slice();
    while !rest.is_empty() {
        let member: Member;
        (member, rest) = postcard::take_from_bytes(rest).map_err(damaged)?;
        each(key_for(row_key) | i64::from(member.key), member.facts)?;
    }
    Ok(())
}
