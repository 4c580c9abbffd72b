//! What can be checked and worked out for an act without knowing any line: its hash, and what its records say.

use std::sync::{Arc, mpsc::SyncSender};

use aws_lc_rs::digest;

use super::{Finding, differs};
use crate::{
    engine::Input,
    intake, inventory,
    log::{Act, Action, BatchInfo, FORMAT, Hash, RULES_VERSION, RawPage, ReadError, Transcript},
    model::Stream,
    policy::{Revision, Rulebook},
    telemetry,
    time::ZoneRules,
};

/// Small acts are handed over together, since a hand-over between threads costs more than deciding one.
const LINES_AT_ONCE: u64 = 2000;

pub struct Reading {
    pub act: Act,
    pub transcript: Transcript,
    /// As it was before the act.
    pub rulebook: Arc<Rulebook>,
    pub input: Input,
    pub records: u64,
    is_chained: bool,
    has_its_records: bool,
}

impl Reading {
    pub fn broken_chain(&self) -> Option<Finding> {
        let cause = match (self.is_chained, self.has_its_records) {
            (true, true) => return None,
            (true, false) => "the raw records of the batch that starts here are not the ones that were hashed",
            (false, _) => "the act that starts here does not have the hash that the chain gives it",
        };
        Some(differs(self.act.act.0, cause))
    }
}

pub struct Reader<'z> {
    zones: &'z [ZoneRules],
    rulebook: Arc<Rulebook>,
    next_seq: u64,
    hash: Hash,
    rules_version: u32,
}

impl<'z> Reader<'z> {
    pub fn new(zones: &'z [ZoneRules]) -> Self {
        Self {
            zones,
            rulebook: Arc::new(Rulebook::empty(&zones[0])),
            next_seq: 1,
            hash: Hash::default(),
            rules_version: 0,
        }
    }

    /// Stops after a finding, or when nobody listens any more.
    pub fn read_all(
        mut self,
        acts: impl Iterator<Item = Result<Transcript, ReadError>>,
        to: &SyncSender<Vec<Result<Reading, Finding>>>,
    ) {
        let (mut ready, mut lines) = (Vec::new(), 0);
        for transcript in acts {
            let reading = match transcript {
                Ok(transcript) => self.read(transcript),
                Err(ReadError::Broken(entries, cause)) => Err(differs(self.next_seq + entries, cause)),
                Err(error) => Err(anyhow::Error::from(error).context("cannot read the log").into()),
            };
            let size = reading.as_ref().ok().map(|it| it.act.entries.max(it.records));
            ready.push(reading);
            let Some(size) = size else { break };
            lines += size;
            if lines >= LINES_AT_ONCE {
                lines = 0;
                if to.send(std::mem::take(&mut ready)).is_err() {
                    return;
                }
            }
        }
        let _ = to.send(ready);
    }

    fn read(&mut self, transcript: Transcript) -> Result<Reading, Finding> {
        let seq = self.next_seq;
        let act: Act = serde_json::from_str(&transcript.header)
            .map_err(|error| differs(seq, format!("its act is damaged, or of a newer release: {error}")))?;
        if act.act.0 != seq || !(1..1 << 32).contains(&act.entries) {
            return Err(differs(seq, format!("it is missing or out of order: the next act starts at {}", act.act)));
        }
        self.follow_version(&act).map_err(|cause| differs(seq, cause))?;
        let is_chained = transcript.hash_after(&self.hash) == transcript.hash;
        (self.next_seq, self.hash) = (seq + act.entries, transcript.hash);

        let zones = self.zones.iter().find(|zones| zones.version() == act.tzdb_version).unwrap_or(&self.zones[0]);
        if zones.version() != self.rulebook.policy.zones.version() {
            self.rulebook = rulebook(self.rulebook.revise(), zones, &act)?;
        }
        let before = self.rulebook.clone();

        let mut hash = digest::Context::new(&digest::SHA256);
        transcript.records.iter().for_each(|page| hash.update(&page.0));
        let mut lines: Vec<u64> =
            transcript.records.iter().flat_map(RawPage::records).map(|record| record.line).collect();
        let has_its_records =
            act.raw_records().map_or(lines.is_empty(), |(_, sha256)| hex::encode(hash.finish()) == sha256);
        if act.raw_records().is_some_and(|(count, _)| count != lines.len()) {
            return Err(differs(seq, "raw records of the batch that starts here are missing or were added"));
        }
        if act.action.amends_rulebook() {
            let mut revision = before.revise();
            let amended = act.amend(&mut revision, &transcript.records);
            amended.map_err(|cause| differs(seq, format!("its act could not have been made: {cause}")))?;
            self.rulebook = rulebook(revision, zones, &act)?;
        }
        // Nothing is decided about what a batch keeps after its records.
        lines.truncate(act.batch().map_or(0, |batch| batch.records as usize));
        let records = lines.len() as u64;
        let input = match &act.action {
            _ if act.rules_version < RULES_VERSION => Input::None,
            Action::Batch(batch) => normalize(batch, &transcript.records, lines, &before),
            action if action.changes_no_record() => {
                serde_json::from_str(&transcript.entries).map_or(Input::None, Input::Note)
            }
            _ => Input::None,
        };
        Ok(Reading { act, transcript, rulebook: before, input, records, is_chained, has_its_records })
    }

    /// The rules version rises with an upgrade and never changes otherwise, so no act can claim rules of its own.
    fn follow_version(&mut self, act: &Act) -> Result<(), String> {
        let (before, version) = (std::mem::replace(&mut self.rules_version, act.rules_version), act.rules_version);
        if !(1..=RULES_VERSION).contains(&version) || act.format > FORMAT {
            let format = act.format;
            return Err(format!(
                "it names rules version {version} and format {format}, which this release does not know"
            ));
        }
        match &act.action {
            Action::Upgrade(it) if !it.checkpoint.is_signed() || !it.checkpoint.is_of(act.act.0 - 1, &self.hash) => {
                Err("the checkpoint that this upgrade kept is not a signed one of the log before it".into())
            }
            Action::Upgrade(_) if version > before => Ok(()),
            Action::Upgrade(_) => Err(format!("it is an upgrade from rules version {before} to {version}")),
            _ if version == before || before == 0 => Ok(()),
            _ => Err(format!("it names rules version {version} in a log that is at version {before}")),
        }
    }
}

fn rulebook(revision: Revision, zones: &ZoneRules, act: &Act) -> Result<Arc<Rulebook>, Finding> {
    revision.check(zones).map(Arc::new).map_err(|cause| match zones.version() == act.tzdb_version {
        true => differs(act.act.0, format!("the policy is not valid: {cause}")),
        false => Finding::Failed(anyhow::anyhow!(
            "the log's policy needs tzdb {}; give it with --tzdb: {cause}",
            act.tzdb_version
        )),
    })
}

fn normalize(batch: &BatchInfo, pages: &[RawPage], lines: Vec<u64>, Rulebook { policy, history }: &Rulebook) -> Input {
    let feed = batch.feed.as_deref().and_then(|name| history.feed(name));
    let mut reader = intake::Reader::new(batch.stream.shape(), &batch.layout, feed);
    let texts: Vec<&str> =
        pages.iter().flat_map(RawPage::records).take(lines.len()).map(|record| record.text).collect();
    match batch.stream {
        Stream::Inventory => {
            let claims = texts.iter().map(|raw| inventory::normalize(reader.read(raw), raw, policy, batch.arrived_at));
            Input::Reports(claims.collect(), lines)
        }
        Stream::Telemetry => {
            let mut normalizer = telemetry::Normalizer::new(policy, batch.arrived_at);
            Input::Readings(texts.iter().map(|raw| normalizer.read(reader.read(raw), raw)).collect(), lines)
        }
    }
}
