//! A batch's records as they were sent: hashed together, and compressed in pages that can be read alone.

use std::cell::RefCell;

use anyhow::Context;
use aws_lc_rs::digest;

use crate::model::{PAGE_LINES, RecordRef};

#[derive(Clone, Copy, Debug)]
pub struct RawRecord<'t> {
    /// Where it starts in its file; 0 in a JSON array.
    pub line: u64,
    pub text: &'t str,
}

impl RawRecord<'_> {
    pub fn frame(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.line.to_be_bytes());
        out.extend_from_slice(&(self.text.len() as u32).to_be_bytes());
        out.extend_from_slice(self.text.as_bytes());
    }
}

pub struct RawRecords {
    pub sha256: String,
    pub pages: Vec<Vec<u8>>,
}

thread_local! {
    static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> =
        RefCell::new(zstd::bulk::Compressor::new(1).expect("level 1 is valid"));
}

impl RawRecords {
    /// `lines` is empty for a JSON array.
    pub fn pack(records: &[&str], lines: &[u64]) -> Self {
        let (mut hash, mut framed) = (digest::Context::new(&digest::SHA256), Vec::new());
        let pages = records.chunks(PAGE_LINES).enumerate().map(|(page, records)| {
            framed.clear();
            for (at, text) in records.iter().enumerate() {
                RawRecord { line: lines.get(page * PAGE_LINES + at).copied().unwrap_or(0), text }.frame(&mut framed);
            }
            hash.update(&framed);
            COMPRESSOR.with_borrow_mut(|zstd| zstd.compress(&framed)).expect("compressing to memory cannot fail")
        });
        Self { pages: pages.collect(), sha256: hex::encode(hash.finish()) }
    }
}

/// Up to `PAGE_LINES` framed records.
pub struct RawPage(pub Vec<u8>);

impl RawPage {
    pub fn unpack(compressed: &[u8]) -> anyhow::Result<Self> {
        let limit = crate::intake::MAX_BATCH_BYTES * 4;
        zstd::bulk::decompress(compressed, limit).map(Self).context("a page of raw records is damaged")
    }

    pub fn records(&self) -> impl Iterator<Item = RawRecord<'_>> {
        self.frames().filter_map(|(line, bytes)| Some(RawRecord { line, text: str::from_utf8(bytes).ok()? }))
    }

    pub fn get(&self, record: RecordRef) -> Option<RawRecord<'_>> {
        let (line, bytes) = self.frames().nth(record.index as usize % PAGE_LINES)?;
        Some(RawRecord { line, text: str::from_utf8(bytes).ok()? })
    }

    fn frames(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let mut rest = self.0.as_slice();
        std::iter::from_fn(move || {
            let (line, after) = rest.split_first_chunk()?;
            let (length, after) = after.split_first_chunk()?;
            let bytes;
            (bytes, rest) = after.split_at_checked(u32::from_be_bytes(*length) as usize)?;
            Some((u64::from_be_bytes(*line), bytes))
        })
    }
}
