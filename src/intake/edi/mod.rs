//! X12 and EDIFACT. Each line of a document becomes a record that holds the segments which bear on it.

mod charset;
mod documents;
mod edifact;
mod facts;
mod levels;
mod record;
mod segments;
mod stamps;
mod versions;
mod x12;

pub use charset::decode;
pub use documents::{Part, cut};
pub use facts::{Kind, Purpose};
use foldhash::HashMap;
use itertools::Itertools;
pub use record::{Origin, number_in};
pub(super) use record::{name_sender, read};
pub use versions::{LineKey, Plan, Sighting, Version, Withdrawal};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use self::{
    documents::{Document, Documents},
    facts::Facts,
    levels::{Level, Levels},
    record::Heading,
};
use super::{Batch, Format, Layout, MAX_BATCH_BYTES, Refusal};
use crate::model::{MAX_ID_BYTES, Shape, canonical_id, quoted};

/// Records repeat their document's header, so they take more room than the file.
const MAX_EXTRACT_BYTES: usize = 2 * MAX_BATCH_BYTES;

/// The syntax that a file's first bytes show.
pub(super) fn sniff(head: &[u8]) -> Option<Format> {
    match head {
        [b'I', b'S', b'A', mark, b'0'..=b'9', ..] if !mark.is_ascii_alphanumeric() => Some(Format::X12),
        [b'G', b'S', b'*', ..] | [b'S', b'T', b'*', ..] => Some(Format::X12),
        [b'U', b'N', b'A', marks @ ..] if marks.len() > 3 && !marks[..3].iter().any(u8::is_ascii_alphanumeric) => {
            Some(Format::Edifact)
        }
        [b'U', b'N', b'B' | b'H', b'+' | 0x1d, ..] => Some(Format::Edifact),
        _ => None,
    }
}

/// A record's line is the number of the segment with which it starts, counted from `first_segment`.
pub(super) fn split(text: &str, shape: &Shape, first_segment: u64) -> Result<Batch<'static>, Refusal> {
    if shape.has_signals {
        return Err(Refusal::Unsupported("X12 and EDIFACT hold inventory reports, not telemetry".into()));
    }
    let documents = Documents::of(text).ok_or_else(|| {
        let start = quoted(text.trim_start());
        Refusal::Malformed(format!("the file has no whole ISA, GS or ST, nor a UNA, UNB or UNH; it starts {start}"))
    })?;
    let mut extracts = Extracts::default();
    extracts.batch.layout = Layout { edi: true, ..Layout::default() };
    for document in documents {
        extracts.add(&document, first_segment.saturating_add(document.position))?;
    }
    if extracts.batch.records.is_empty() && extracts.batch.skipped.is_empty() {
        return Err(Refusal::Malformed("the file has an envelope and no document; it may have been cut".into()));
    }
    Ok(extracts.batch)
}

#[derive(Default)]
struct Extracts {
    batch: Batch<'static>,
    bytes: usize,
    /// Kept from one use to the next, to save allocations.
    buffer: String,
}

impl Extracts {
    fn add(&mut self, document: &Document, position: u64) -> Result<(), Refusal> {
        let (levels, separators) = (Levels::of(document)?, document.segments[0].separators);
        let (header, cut) = (levels.header(), document.sign_of_cut());
        let facts = &header.facts;
        let skip = |batch: &mut Batch, cause: String| {
            let start =
                document.segments.iter().take(2).map(|segment| &segment.text[..segment.text.floor_char_boundary(256)]);
            batch.skip(position, itertools::join(start, "\n"), cause)
        };
        let Some(kind) = facts.kind else {
            return match cut {
                Some(cause) if !document.has_header() && document.most_lines() > 0 => self.push(
                    &levels,
                    header,
                    Heading { ordinal: 1, listed: None, digest: 0, separators, flaw: &cause },
                    position,
                ),
                _ if !document.has_header() => skip(&mut self.batch, "it stands outside any document".into()),
                _ => skip(&mut self.batch, format!("documents of the type {} are not read", quoted(facts.type_code))),
            };
        };
        let name = || format!("{} {}", facts.type_code, quoted(facts.number));
        if let Some(cause) = facts.no_movement {
            return skip(&mut self.batch, format!("{}: {cause}", name()));
        }
        let flaw = cut.clone().or_else(|| flaw_in(facts)).map(|cause| format!("{}: {cause}", name()));
        let is_cancel = facts.purpose == Purpose::Cancel;
        // A line that was cut in two would be a dead letter that the whole document does not clear.
        let is_whole = |line: &&Level| !line.facts.products.is_empty() && line.facts.own.quantity.value.is_some();
        let lines: Vec<_> = levels.lines().filter(|line| !is_cancel && (cut.is_none() || is_whole(line))).collect();
        let mut version = Version::new(kind, facts, separators, self.digest(facts, &lines));
        let heading = Heading {
            ordinal: 1,
            listed: None,
            digest: version.digest,
            separators,
            flaw: flaw.as_deref().unwrap_or(""),
        };

        let (mut ordinals, first) = (HashMap::default(), self.batch.records.len());
        let listed = (facts.purpose == Purpose::Change).then(|| lines.iter().counts_by(|line| line.facts.goods()));
        for line in &lines {
            let ordinal = ordinals.entry(line.facts.goods()).or_insert(0);
            *ordinal += 1;
            version.add_line(&line.facts, *ordinal, separators);
            let listed = listed.as_ref().map(|counts| counts[&line.facts.goods()] as u32);
            self.push(&levels, line, Heading { ordinal: *ordinal, listed, ..heading }, position)?;
        }
        match (lines.is_empty(), &flaw) {
            (true, Some(_)) => self.push(&levels, header, heading, position)?,
            (true, None) if is_cancel => skip(&mut self.batch, format!("{}: it cancels all the lines", name()))?,
            (true, None) => skip(&mut self.batch, format!("{}: it lists no items", name()))?,
            (false, _) => {}
        }
        if document.lacks_interchange_trailer && cut.is_none() {
            skip(&mut self.batch, format!("no IEA or UNZ follows {}, so later documents may be missing", name()))?;
        }
        // The warehouse documents have no purpose code, so they have no versions.
        if flaw.is_none() && !matches!(kind, Kind::WarehouseShipment | Kind::WarehouseReceipt) {
            self.batch.edi_versions.push(Version { records: first..self.batch.records.len(), ..version });
        }
        Ok(())
    }

    fn push<'s>(
        &mut self,
        levels: &Levels<'s>,
        level: &Level<'s>,
        heading: Heading,
        position: u64,
    ) -> Result<(), Refusal> {
        let raw = &mut self.buffer;
        raw.clear();
        heading.write(raw);
        levels.each_source(level, &mut |segment| raw.extend(["\n", &segment.text]));
        self.bytes += raw.len();
        if self.bytes > MAX_EXTRACT_BYTES {
            return Err(Refusal::TooLarge("the lines and their headers take more than 64 MiB; split the file".into()));
        }
        self.batch.push(position.saturating_add(level.position as u64), raw.clone())
    }

    /// Of what the document says, so that separators, wrapping, control numbers and a shipment's spelling do not count.
    fn digest<'s>(&mut self, header: &Facts<'s>, lines: &[&Level<'s>]) -> u64 {
        let (said, purpose) = (&mut self.buffer, Some(header.purpose).filter(|purpose| purpose.revises()));
        let mut digest = xxh3_64(purpose.map_or("", <&str>::from).as_bytes());
        for facts in [header].into_iter().chain(lines.iter().map(|line| &line.facts)) {
            let ((quantity, unit), own) = (facts.own.quantity.value.unwrap_or_default(), &facts.own);
            let (mut ids, quantity): ([&str; 4], _) = (facts.goods(), if own.is_deleted { "0" } else { quantity });
            let shipment = canonical_id(ids[0]);
            ids[0] = &shipment;
            let values = [quantity, unit, own.amount.text(), own.price.value.unwrap_or_default().amount];
            let stamps = [facts.issued, facts.moved].map(|stamp| stamp.value.unwrap_or_default().parts());
            said.clear();
            for text in ids.iter().chain(&values).chain(&own.more).chain(stamps.as_flattened()) {
                said.extend([&text[..text.floor_char_boundary(MAX_ID_BYTES)], "\n"]);
            }
            digest = xxh3_64_with_seed(said.as_bytes(), digest);
        }
        digest
    }
}

fn flaw_in(header: &Facts) -> Option<String> {
    match header.odd_purpose {
        Some(code) => {
            Some(format!("its purpose code {} says neither original, change, replace nor cancel", quoted(code)))
        }
        None => header.number.is_empty().then(|| "it has no number of its own".into()),
    }
}

#[cfg(test)]
mod tests;
