//! What a batch keeps besides its records: skipped rows, and the document that the records were taken from.
//!
//! Both are stored, hashed and exported as further raw records. They come last, so record `i` is still entry `i`.

use std::{borrow::Cow, ops::Range};

use anyhow::Context;
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};

use super::{BatchInfo, RawPage, RawRecords, raw::Packer};
use crate::{
    intake::{Batch, Skipped},
    model::PAGE_LINES,
};

/// A document is stored in pieces of a page each, so that the log can be read in bounded memory.
const PIECE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    /// Each is a JSON object with `index`, `cause` and `raw`.
    pub skipped: u32,
    pub document_pieces: u32,
    /// Set if the document is not UTF-8.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub base64: bool,
}

#[derive(Serialize, Deserialize)]
struct SkippedText<'t> {
    index: u32,
    cause: Cow<'t, str>,
    raw: Cow<'t, str>,
}

impl Kept {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn pack(batch: &Batch, document: Option<&[u8]>) -> (RawRecords, Self) {
        let mut packer = Packer::default();
        packer.add(&batch.records, &batch.lines);
        let skipped = batch.skipped.iter().map(|Skipped { index, line, cause, raw }| {
            let text = SkippedText { index: *index, cause: cause.into(), raw: raw.into() };
            (serde_json::to_string(&text).expect("text always serializes"), line.unwrap_or(0))
        });
        let (texts, lines): (Vec<_>, Vec<_>) = skipped.unzip();
        packer.add(&texts, &lines);

        let bytes = document.unwrap_or_default();
        let text = str::from_utf8(bytes).map_or_else(|_| Cow::Owned(STANDARD.encode(bytes)), Cow::Borrowed);
        let mut kept = Self { skipped: texts.len() as u32, document_pieces: 0, base64: matches!(text, Cow::Owned(_)) };
        let mut rest = &*text;
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
            packer.add(&[piece], &[]);
            kept.document_pieces += 1;
        }
        (packer.finish(), kept)
    }

    pub fn skipped_in(page: &RawPage) -> anyhow::Result<Vec<Skipped>> {
        let skipped = page.records().map(|record| {
            let SkippedText { index, cause, raw } =
                serde_json::from_str(record.text).context("a skipped row is damaged")?;
            Ok(Skipped {
                index,
                line: Some(record.line).filter(|line| *line > 0),
                cause: cause.into(),
                raw: raw.into(),
            })
        });
        skipped.collect()
    }

    pub fn document_in(&self, pages: &[RawPage]) -> anyhow::Result<Vec<u8>> {
        let text: String = pages.iter().flat_map(RawPage::records).map(|piece| piece.text).collect();
        if self.base64 { STANDARD.decode(text).context("a kept document is damaged") } else { Ok(text.into()) }
    }
}

impl BatchInfo {
    /// The numbers of the stored pages that hold its skipped rows.
    pub fn skipped_pages(&self) -> Range<u32> {
        let first = self.records.div_ceil(PAGE_LINES as u32);
        first..first + self.kept.skipped.div_ceil(PAGE_LINES as u32)
    }

    pub fn document_pages(&self) -> Range<u32> {
        let first = self.skipped_pages().end;
        first..first + self.kept.document_pieces
    }
}
