//! Documents that replace or cancel others, in whatever order they arrive.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    facts::{Facts, Kind, Purpose},
    record::event_id,
    segments::Separators,
};
use crate::model::{MAX_ID_BYTES, Name, canonical_id, quoted};

/// One whole document in a batch.
#[derive(Clone, Debug)]
pub struct Version {
    /// The interchange's sender, until whoever knows the policy puts its node here.
    pub node: Name,
    pub kind: Kind,
    pub number: Name,
    pub purpose: Purpose,
    pub digest: u64,
    /// Its places among the batch's records.
    pub records: Range<usize>,
    pub(super) issued: i64,
    pub(super) earlier_number: Name,
    pub(super) shipments: SmallVec<[Name; 1]>,
    /// Only of a replacement.
    pub(super) lines: Vec<LineKey>,
}

/// Equal for a stored report and the line that corrects it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LineKey([Name; 5]);

impl LineKey {
    pub fn new([asn, sku, lot, serial]: [&str; 4], event_id: &str) -> Self {
        Self([canonical_id(asn), sku.into(), lot.trim().into(), serial.trim().into(), event_id.into()])
    }
}

/// What is remembered of a version.
#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    /// A hash of the node, the document's type and its number.
    pub key: i64,
    pub purpose: Purpose,
    /// The sender's date and time for the document as CCYYMMDDHHMMSS, or 0.
    pub issued: i64,
    pub digest: u64,
    /// Where its lines are, unless that is under its own number.
    pub shipments: Vec<Name>,
}

/// The stored lines of one document that no longer stand.
#[derive(Debug, PartialEq)]
pub struct Withdrawal {
    pub node: Name,
    pub kind: Kind,
    pub number: Name,
    /// The ASNs under which they may be.
    pub shipments: Vec<Name>,
    /// The lines that the new version corrects.
    pub kept: HashSet<LineKey>,
}

/// Text that can be stored. The records that hold anything else are dead letters.
fn id(separators: Separators, sent: &str) -> Name {
    if sent.len() > 2 * MAX_ID_BYTES || sent.contains('\0') { Name::default() } else { separators.plain(sent) }
}

impl Version {
    pub(super) fn new(kind: Kind, header: &Facts, separators: Separators, digest: u64) -> Self {
        let issued = header.issued.value.and_then(|stamp| stamp.to_iso().ok()).unwrap_or_default().text;
        let digits = issued.bytes().filter(u8::is_ascii_digit).chain([b'0'; 14]).take(14);
        Self {
            node: id(separators, header.sender),
            kind,
            number: canonical_id(&id(separators, header.number)),
            purpose: header.purpose,
            digest,
            records: 0..0,
            issued: digits.fold(0, |number, digit| number * 10 + i64::from(digit - b'0')),
            earlier_number: canonical_id(&id(separators, header.earlier_number.text())),
            shipments: [id(separators, header.shipment.text())].into(),
            lines: Vec::new(),
        }
    }

    pub(super) fn add_line(&mut self, line: &Facts, ordinal: u32, separators: Separators) {
        let shipment = id(separators, line.shipment.text());
        if self.purpose == Purpose::Replace {
            let goods = line.goods().map(|sent| id(separators, sent));
            self.lines
                .push(LineKey::new(goods.each_ref().map(Name::as_str), &event_id(self.kind, &self.number, ordinal)));
        }
        if self.shipments.last() != Some(&shipment) {
            self.shipments.push(shipment);
        }
    }

    /// Its own, and that of a document of another number which it replaces or cancels.
    pub fn keys(&self) -> impl Iterator<Item = i64> {
        self.numbers().map(|(number, _)| self.key(number))
    }

    fn numbers(&self) -> impl Iterator<Item = (&Name, Purpose)> {
        let names_another =
            self.purpose.supersedes() && !self.earlier_number.is_empty() && self.earlier_number != self.number;
        [(&self.number, self.purpose)]
            .into_iter()
            .chain(names_another.then_some((&self.earlier_number, Purpose::Cancel)))
    }

    fn key(&self, number: &str) -> i64 {
        let parts = [self.node.as_str(), self.kind.into(), number];
        parts.iter().fold(0, |hash, part| xxh3_64_with_seed(part.as_bytes(), hash)) as i64
    }
}

/// What the documents of a batch do to each other and to those that came before.
#[derive(Debug, Default)]
pub struct Plan {
    /// The records that must stay out, in order, each with the cause.
    pub outdated: Vec<(usize, String)>,
    /// To be carried out before the batch.
    pub withdrawals: Vec<Withdrawal>,
    pub sightings: Vec<Sighting>,
}

impl Plan {
    /// `history` has, in order of arrival, all sightings of each document that was or is now revised.
    pub fn new(versions: &[Version], history: Vec<Sighting>) -> Self {
        let mut documents: HashMap<i64, Standing> = HashMap::default();
        history.iter().for_each(|sighting| documents.entry(sighting.key).or_default().add(sighting));
        for key in versions.iter().filter(|version| version.purpose.revises()).flat_map(Version::keys) {
            documents.entry(key).or_default();
        }
        let (mut plan, mut outdated) = (Self::default(), Vec::<usize>::new());
        let mut withdrawals = indexmap::IndexMap::new();
        for (at, version) in versions.iter().enumerate() {
            for (number, purpose) in version.numbers() {
                let shipments = version.shipments.iter().filter(|shipment| *shipment != number).cloned().collect();
                let Version { issued, digest, .. } = *version;
                let sighting = Sighting { key: version.key(number), purpose, issued, digest, shipments };
                if let Some(standing) = documents.get_mut(&sighting.key) {
                    if standing.current.contains(&digest) {
                        // It goes in, and its lines are redeliveries.
                        standing.in_batch.push(at);
                        break;
                    } else if standing.seen.contains(&digest) || standing.outdates(&sighting) {
                        outdated.push(at);
                        break;
                    }
                    standing.add(&sighting);
                    if purpose.supersedes() {
                        outdated.append(&mut standing.in_batch);
                        withdrawals.insert(sighting.key, (version, number, purpose));
                    }
                    standing.in_batch.extend((*number == version.number).then_some(at));
                }
                plan.sightings.push(sighting);
            }
        }
        plan.withdrawals.extend(withdrawals.into_iter().map(|(key, (version, number, purpose))| Withdrawal {
            node: version.node.clone(),
            kind: version.kind,
            number: number.clone(),
            shipments: documents[&key].shipments.iter().chain([number]).cloned().collect(),
            kept: version.lines.iter().filter(|_| purpose == Purpose::Replace).cloned().collect(),
        }));
        outdated.sort_unstable();
        for Version { kind, number, records, .. } in outdated.into_iter().map(|at| &versions[at]) {
            let cause = format!("{} {}: a later version replaces or cancels it", <&str>::from(kind), quoted(number));
            plan.outdated.extend(records.clone().map(|record| (record, cause.clone())));
        }
        plan
    }
}

/// Where one document stands.
#[derive(Default)]
struct Standing {
    seen: HashSet<u64>,
    /// The digests from the last revision on.
    current: HashSet<u64>,
    /// The purpose and date of the revision that holds, and whether it had a version to revise.
    revision: Option<(Purpose, i64, bool)>,
    shipments: std::collections::BTreeSet<Name>,
    /// The date of the latest original.
    original: Option<i64>,
    /// The versions in this batch that would go in so far.
    in_batch: Vec<usize>,
}

impl Standing {
    fn add(&mut self, sighting: &Sighting) {
        let Sighting { purpose, issued, digest, .. } = *sighting;
        self.revision = match (purpose, self.revision) {
            // A change adds to a replacement, and does not undo it.
            (Purpose::Change, Some((Purpose::Replace, ..))) => Some((Purpose::Replace, issued, true)),
            (Purpose::Original | Purpose::Copy, Some((Purpose::Cancel, ..)) | None) => None,
            (Purpose::Original | Purpose::Copy, revision) => revision,
            _ => Some((purpose, issued, !self.seen.is_empty())),
        };
        if purpose.revises() {
            self.current.clear();
        } else {
            self.original = self.original.max(Some(issued));
        }
        self.seen.insert(digest);
        self.current.insert(digest);
        self.shipments.extend(sighting.shipments.iter().cloned());
    }

    /// Whether a version that was not seen before is older than the one that holds.
    fn outdates(&self, new: &Sighting) -> bool {
        let Some((purpose, issued, had_version)) = self.revision else { return false };
        let is_earlier = new.issued != 0 && new.issued < issued;
        match (new.purpose, purpose) {
            // Its lines that a change has corrected give way by themselves.
            (Purpose::Original | Purpose::Copy, Purpose::Change) => false,
            // Senders cancel a document and issue it anew under the same number, often on the same day.
            (Purpose::Original, Purpose::Cancel) => is_earlier || (new.issued <= issued && !had_version),
            (Purpose::Original | Purpose::Copy, _) => true,
            // Many a cancel repeats the header of what it cancels, date and all.
            (Purpose::Cancel, _) => is_earlier && Some(new.issued) != self.original,
            _ => is_earlier,
        }
    }
}
