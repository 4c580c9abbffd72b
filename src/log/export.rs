//! One act with all that belongs to it, and the lines that it takes in an export.

use std::{borrow::Cow, io::BufRead};

use serde::{Deserialize, Serialize};

use super::{Chain, Hash, RawPage, RawRecord};
use crate::model::PAGE_LINES;

/// The texts keep their line ends, and are exactly what the chain hashes.
#[derive(Default)]
pub struct Transcript {
    pub header: String,
    pub records: Vec<RawPage>,
    pub entries: String,
    pub changes: String,
    pub carried: String,
    pub hash: Hash,
}

/// A piece of a transcript. They come in this order.
pub enum Part {
    Header(String),
    Records(RawPage),
    Entries(String),
    Changes(String),
    Carried(String),
    Hash(Hash),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RecordLine<'t> {
    line: u64,
    #[serde(borrow)]
    raw: Cow<'t, str>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct HashLine {
    hash: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// After this many of the act's entries.
    #[error("{1}")]
    Broken(u64, &'static str),
}

impl Part {
    pub fn size(&self) -> usize {
        match self {
            Self::Header(lines) | Self::Entries(lines) | Self::Changes(lines) | Self::Carried(lines) => lines.len(),
            Self::Records(page) => page.0.len(),
            Self::Hash(hash) => hash.len(),
        }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        fn write_line(out: &mut Vec<u8>, line: &impl Serialize) {
            serde_json::to_writer(&mut *out, line).expect("export lines always serialize");
            out.push(b'\n');
        }
        match self {
            Self::Header(lines) | Self::Entries(lines) | Self::Changes(lines) | Self::Carried(lines) => {
                out.extend(lines.as_bytes())
            }
            Self::Records(page) => {
                for RawRecord { line, text } in page.records() {
                    write_line(out, &RecordLine { line, raw: text.into() });
                }
            }
            Self::Hash(hash) => write_line(out, &HashLine { hash: hex::encode(hash) }),
        }
    }
}

impl Transcript {
    pub fn hash_after(&self, previous: &Hash) -> Hash {
        let mut chain = Chain::after(previous);
        [&self.header, &self.entries, &self.changes, &self.carried]
            .into_iter()
            .for_each(|text| chain.add(text.as_bytes()));
        chain.finish()
    }

    /// Gives the whole act once its last part is added, and starts on the next.
    pub fn add(&mut self, part: Part) -> Option<Self> {
        match part {
            Part::Header(header) => self.header = header,
            Part::Records(page) => self.records.push(page),
            Part::Entries(lines) => self.entries.push_str(&lines),
            Part::Changes(lines) => self.changes.push_str(&lines),
            Part::Carried(lines) => self.carried.push_str(&lines),
            Part::Hash(hash) => return Some(Self { hash, ..std::mem::take(self) }),
        }
        None
    }

    /// `None` at the end of the export.
    pub fn read(export: &mut impl BufRead) -> Result<Option<Self>, ReadError> {
        let (mut act, mut bytes) = (Self::default(), Vec::new());
        let (mut records, mut entries) = (0, 0);
        loop {
            bytes.clear();
            if export.read_until(b'\n', &mut bytes)? == 0 {
                let cut_off = ReadError::Broken(entries, "the export ends in the middle of an act");
                return if act.header.is_empty() { Ok(None) } else { Err(cut_off) };
            }
            let out_of_place = || ReadError::Broken(entries, "a line of the export is malformed or out of place");
            // Line ends may have been converted on the way to the auditor.
            let line = str::from_utf8(bytes.trim_ascii_end()).map_err(|_| out_of_place())?;
            let text = match line.split('"').nth(1) {
                None if line.is_empty() => continue,
                Some("act") if act.header.is_empty() => &mut act.header,
                _ if act.header.is_empty() => return Err(out_of_place()),
                Some("line") if entries == 0 => {
                    let RecordLine { line, raw } = serde_json::from_str(line).map_err(|_| out_of_place())?;
                    if records % PAGE_LINES == 0 {
                        act.records.push(RawPage(Vec::with_capacity(raw.len().min(512) * 300)));
                    }
                    RawRecord { line, text: &raw }.frame(&mut act.records[records / PAGE_LINES].0);
                    records += 1;
                    continue;
                }
                Some("seq") if act.changes.is_empty() && act.carried.is_empty() => {
                    entries += 1;
                    &mut act.entries
                }
                Some("change") if act.carried.is_empty() => &mut act.changes,
                Some("carried") => &mut act.carried,
                Some("hash") => {
                    let HashLine { hash } = serde_json::from_str(line).map_err(|_| out_of_place())?;
                    hex::decode_to_slice(hash, &mut act.hash).map_err(|_| out_of_place())?;
                    return Ok(Some(act));
                }
                _ => return Err(out_of_place()),
            };
            text.push_str(line);
            text.push('\n');
        }
    }
}
