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
    pub fn pack(records: &[impl AsRef<str>], lines: &[u64]) -> Self {
        let mut packer = Packer::default();
        packer.add(records, lines);
        packer.finish()
    }
}

pub(super) struct Packer {
    hash: digest::Context,
    framed: Vec<u8>,
    pages: Vec<Vec<u8>>,
}

impl Default for Packer {
    fn default() -> Self {
        Self { hash: digest::Context::new(&digest::SHA256), framed: Vec::new(), pages: Vec::new() }
    }
}

impl Packer {
    /// Starts on a new page. The hash does not depend on where pages end.
    pub fn add(&mut self, records: &[impl AsRef<str>], lines: &[u64]) {
        for (page, records) in records.chunks(PAGE_LINES).enumerate() {
            self.framed.clear();
            for (at, text) in records.iter().enumerate() {
                let line = lines.get(page * PAGE_LINES + at).copied().unwrap_or(0);
                RawRecord { line, text: text.as_ref() }.frame(&mut self.framed);
            }
            self.hash.update(&self.framed);
            let compressed = COMPRESSOR.with_borrow_mut(|zstd| zstd.compress(&self.framed));
            self.pages.push(compressed.expect("compressing to memory cannot fail"));
        }
    }

    pub fn finish(self) -> RawRecords {
        RawRecords { pages: self.pages, sha256: hex::encode(self.hash.finish()) }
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
