//! State that a verifier cannot work out from the records, so the log holds it: what older rules left, and what is
//! remembered of the documents that records came in.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

use super::{Facts, RepairStart, StoredDispute, StoredProposal, TallyKey};
use crate::{inventory::Line, model::Id, telemetry::Device, time::Instant};

/// A page ends with the first line that takes it past this.
const PAGE_BYTES: usize = 256 << 10;

/// One line of an act, after its changes.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "carried", rename_all = "snake_case")]
pub enum Carried {
    /// An inventory line as the act found it: the facts of all its reports, in Base64.
    Line {
        facts: String,
    },
    /// The lines of a segment of readings that the service loaded.
    Segment {
        place: SegmentPlace,
        lines: String,
    },
    EdiVersion(EdiVersion),
    EpcisEntry(EpcisEntry),
    // An upgrade carries all of the following at once, since their tables are small and change in place.
    DeadLetter(Box<StoredDispute>),
    Proposal(StoredProposal),
    Repair(AskedRepair),
    Tally {
        key: TallyKey,
        count: i64,
        quantity: String,
    },
    Device(Device),
    SegmentHash(SegmentHash),
}

/// One version of an X12 or EDIFACT document, with the columns of `edi_versions`.
#[derive(Debug, Serialize, Deserialize)]
pub struct EdiVersion {
    pub document: i64,
    pub purpose: String,
    pub issued: i64,
    pub digest: i64,
    pub shipments: String,
}

/// What an EPCIS event says and which reports it gave, and the keys that did not lead to it before.
#[derive(Debug, Serialize, Deserialize)]
pub struct EpcisEntry {
    pub event: i64,
    /// JSON, kept as text so that every release stores the same bytes for it.
    pub entry: String,
    pub new_keys: Vec<i64>,
}

/// The part of a repair's row that the log implies. The rest is how far it has come.
#[derive(Debug, Serialize, Deserialize)]
pub struct AskedRepair {
    pub actor: String,
    #[serde(flatten)]
    pub start: RepairStart,
}

/// The act that stored a segment, and its number there.
pub type SegmentPlace = (Id, i32);

/// Stands for a segment until an act carries its lines over.
#[derive(Debug, Serialize, Deserialize)]
pub struct SegmentHash {
    pub place: SegmentPlace,
    pub device_key: i64,
    pub first_at: Instant,
    pub last_at: Instant,
    pub sha256: String,
}

impl Carried {
    pub fn line(line: &Line) -> Self {
        Self::Line { facts: BASE64_STANDARD.encode(Facts::encode_whole(line)) }
    }

    pub fn read_line(facts: &str) -> anyhow::Result<Line> {
        let facts = Facts::decode(&BASE64_STANDARD.decode(facts)?)?;
        let mut line = Line::new(facts.line.clone());
        facts.add_to(&mut line);
        Ok(line)
    }

    pub(super) fn pages(all: &[Self]) -> Vec<Vec<u8>> {
        let mut pages: Vec<Vec<u8>> = Vec::new();
        for carried in all {
            let mut page = pages.pop_if(|page| page.len() < PAGE_BYTES).unwrap_or_default();
            serde_json::to_writer(&mut page, carried).expect("log lines always serialize");
            page.push(b'\n');
            pages.push(page);
        }
        pages
    }
}
