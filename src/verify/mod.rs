//! Checks a log without trusting the service that wrote it: the chain against a kept checkpoint, and every
//! decision against the raw records. One thread reads and normalizes while another decides.

mod approvals;
mod checksums;
mod compare;
mod database;
mod older;
mod older_lines;
mod queue;
mod reading;
mod replay;
mod spill;
mod telemetry;

use std::{io::BufRead, sync::mpsc, thread};

use crate::{
    log::{Action, Checkpoint, Head, RULES_VERSION, ReadError, Transcript},
    store::derived::Implied,
    time::ZoneRules,
};
use reading::Reader;
use replay::Replay;

/// Why a log was not verified.
#[derive(Debug, thiserror::Error)]
pub enum Finding {
    #[error("entry {seq} differs: {cause}")]
    Differs { seq: u64, cause: String },
    #[error("{0}")]
    Unproven(String),
    /// The chain holds, but this verifier would decide differently for a reason that is no fault of the log.
    #[error("the chain is intact, but from entry {seq} on the decisions could not be checked: {cause}")]
    OtherZones { seq: u64, cause: String },
    #[error(transparent)]
    Failed(#[from] anyhow::Error),
}

fn differs(seq: u64, cause: impl Into<String>) -> Finding {
    Finding::Differs { seq, cause: cause.into() }
}

#[derive(Debug, Default)]
pub struct Verified {
    pub entries: u64,
    pub records: u64,
    pub movements: i64,
    pub rulings: u64,
    pub repair_steps: u64,
    /// What is no fault, but worth an auditor's look.
    pub notes: std::collections::BTreeSet<String>,
    /// The entries of older rules that were not decided again, and that no verified checkpoint covers.
    pub undecided: Vec<OlderEntries>,
    /// The last entry of older rules; 0 if there is none.
    pub last_older_seq: u64,
}

#[derive(Debug)]
pub struct OlderEntries {
    pub rules_version: u32,
    pub first: u64,
    pub last: u64,
}

pub struct Verifier<'a> {
    pub checkpoint: Option<&'a Checkpoint>,
    /// One that the auditor has verified before, with the release that made the acts up to it.
    pub verified: Option<&'a Checkpoint>,
    /// The first is used for a release that none of them is.
    pub zones: &'a [ZoneRules],
}

impl Verifier<'_> {
    pub fn export(&self, mut export: impl BufRead + Send) -> Result<Verified, Finding> {
        let acts = std::iter::from_fn(move || Transcript::read(&mut export).transpose());
        self.run(acts, &mut |_| Ok(())).map(|(verified, _)| verified)
    }

    /// `each` gets what the log implies, act by act.
    fn run(
        &self,
        acts: impl Iterator<Item = Result<Transcript, ReadError>> + Send,
        each: &mut dyn FnMut(Implied) -> anyhow::Result<()>,
    ) -> Result<(Verified, Head), Finding> {
        let checkpoints = || self.checkpoint.into_iter().chain(self.verified);
        if !checkpoints().all(Checkpoint::is_signed) {
            return Err(Finding::Unproven("the checkpoint's signature does not match its content and key".into()));
        }
        let signed_until = checkpoints().map(|checkpoint| checkpoint.seq).max().unwrap_or(0);
        let verified_until = self.verified.map_or(0, |checkpoint| checkpoint.seq);
        thread::scope(|scope| {
            let (sender, readings) = mpsc::sync_channel(1);
            scope.spawn(move || Reader::new(self.zones).read_all(acts, &sender));
            let (mut replay, mut other_zones) = (Replay::new()?, None);
            let (mut last_seq, mut last_older_seq, mut undecided) = (0, 0, Vec::<OlderEntries>::new());
            for reading in readings.into_iter().flatten() {
                let reading = reading?;
                let (first, hash, rules_version) =
                    (reading.act.act.0, reading.transcript.hash, reading.act.rules_version);
                let broken = reading.broken_chain();
                last_seq = first + reading.act.entries - 1;
                if rules_version < RULES_VERSION {
                    last_older_seq = last_seq;
                    match undecided.last_mut().filter(|entries| entries.rules_version == rules_version) {
                        Some(entries) => entries.last = last_seq,
                        // A note decides nothing under any rules, and taking a checkpoint leaves one behind it.
                        None if first <= verified_until || reading.act.action == Action::Note => {}
                        None => undecided.push(OlderEntries { rules_version, first, last: last_seq }),
                    }
                }
                // Deciding again comes first, because it can name the very entry where the chain only knows the act.
                if other_zones.is_none() {
                    match replay.act(reading) {
                        // Anyone can name other zone rules in an act that no checkpoint covers.
                        Err(Finding::OtherZones { seq, cause }) if seq > signed_until && self.checkpoint.is_some() => {
                            return Err(differs(seq, format!("no checkpoint covers it, and it says that {cause}")));
                        }
                        Err(finding @ Finding::OtherZones { .. }) => other_zones = Some(finding),
                        outcome => each(outcome?)?,
                    }
                }
                broken.map_or(Ok(()), Err)?;
                let mut within = checkpoints().filter(|checkpoint| (first..=last_seq).contains(&checkpoint.seq));
                if let Some(Checkpoint { seq, .. }) = within.find(|checkpoint| !checkpoint.is_of(last_seq, &hash)) {
                    return Err(Finding::Unproven(format!(
                        "the chain up to entry {seq} is not the one that the checkpoint signed, so it was rewritten"
                    )));
                }
            }
            if last_seq < signed_until {
                let cause =
                    format!("it is missing: the log ends here, and the checkpoint covers {signed_until} entries");
                return Err(differs(last_seq + 1, cause));
            }
            let (verified, head) = other_zones.map_or_else(|| replay.finish(), Err)?;
            Ok((Verified { undecided, last_older_seq, ..verified }, head))
        })
    }
}
