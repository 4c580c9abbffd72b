//! Checks a log without trusting the service that wrote it: the chain against a kept checkpoint, and every
//! decision against the raw records. One thread reads and normalizes while another decides.

mod checksums;
mod compare;
mod reading;
mod replay;

mod spill;
mod telemetry;

use std::{io::BufRead, sync::mpsc, thread};

use anyhow::Context;

use crate::{
    log::{Checkpoint, Head, ReadError, Tallies, Transcript},
    store::{self, connect::Database, transcripts::Transcripts},
    time::ZoneRules,
};
use checksums::Checksums;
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
    OtherVersion { seq: u64, cause: String },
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
    /// Versions that the log names and this verifier does not have, with which all came out the same.
    pub other_versions: std::collections::BTreeSet<String>,
}

pub struct Verifier<'a> {
    pub checkpoint: &'a Checkpoint,
    /// The first is used for a release that none of them is.
    pub zones: &'a [ZoneRules],
}

impl Verifier<'_> {
    pub fn export(&self, mut export: impl BufRead + Send) -> Result<Verified, Finding> {
        let acts = std::iter::from_fn(move || Transcript::read(&mut export).transpose());
        self.run(acts, None, &|_| {}).map(|(verified, _)| verified)
    }

    /// Also compares what the service would answer from with what the log says. `progress` hears of each entry reached.
    pub fn database(&self, url: &str, progress: &(dyn Fn(u64, u64) + Sync)) -> Result<Verified, Finding> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .map_err(anyhow::Error::from)?;
        let opened = runtime.block_on(async {
            let mut conn = Database::open_as_is(url).await?;
            let (snapshot, head) = store::derived::snapshot(&mut conn).await?;
            let mut served = Checksums::new(&head);
            let tallies = store::derived::read_changing(snapshot, checksums::METRICS, |row| served.add(row)).await?;
            store::derived::read_appended(&mut conn, &head, |row| served.add(row)).await?;
            anyhow::Ok((conn, head, served, tallies))
        });
        let (mut conn, head, mut served, mut tallies) = opened.context("cannot read the database")?;
        let (mut transcripts, mut act) = (Transcripts::until(head.seq), Transcript::default());
        let stretches = std::iter::from_fn(|| match runtime.block_on(transcripts.more(&mut conn)) {
            Ok(parts) => (!parts.is_empty()).then(|| parts.into_iter().filter_map(|it| act.add(it)).map(Ok).collect()),
            Err(error) => Some(vec![Err(ReadError::Io(std::io::Error::other(error)))]),
        });
        let outcome = self.run(stretches.flatten(), Some((&mut served, &mut tallies)), &|seq| progress(seq, head.seq));
        let (verified, reached) = outcome?;
        if reached != head {
            return Err(differs(reached.seq + 1, "the log in the database does not end where its head says"));
        }
        served.first_difference(&tallies).map_or(Ok(verified), Err)
    }

    fn run(
        &self,
        acts: impl Iterator<Item = Result<Transcript, ReadError>> + Send,
        served: Option<(&mut Checksums, &mut Tallies)>,
        progress: &dyn Fn(u64),
    ) -> Result<(Verified, Head), Finding> {
        if !self.checkpoint.is_signed() {
            return Err(Finding::Unproven("the checkpoint's signature does not match its content and key".into()));
        }
        thread::scope(|scope| {
            let (sender, readings) = mpsc::sync_channel(1);
            scope.spawn(move || Reader::new(self.zones).read_all(acts, &sender));
            let (mut replay, mut other_version) = (Replay::new(served)?, None);
            let mut has_passed_checkpoint = self.checkpoint.seq == 0;
            let mut last_seq = 0;
            for reading in readings.into_iter().flatten() {
                let reading = reading?;
                let (first, hash) = (reading.act.act.0, reading.transcript.hash);
                let broken = reading.broken_chain();
                last_seq = first + reading.act.entries - 1;
                // Deciding again comes first, because it can name the very entry where the chain only knows the act.
                if other_version.is_none() {
                    match replay.act(reading) {
                        Err(finding @ Finding::OtherVersion { .. }) => other_version = Some(finding),
                        outcome => outcome?,
                    }
                }
                broken.map_or(Ok(()), Err)?;
                if (first..=last_seq).contains(&self.checkpoint.seq) {
                    if last_seq != self.checkpoint.seq || hex::encode(hash) != self.checkpoint.hash {
                        let seq = self.checkpoint.seq;
                        return Err(Finding::Unproven(format!(
                            "the chain up to entry {seq} is not the one that the checkpoint signed, so it was rewritten"
                        )));
                    }
                    has_passed_checkpoint = true;
                }
                progress(last_seq);
            }
            if !has_passed_checkpoint {
                let cause = format!(
                    "it is missing: the log ends here, and the checkpoint covers {} entries",
                    self.checkpoint.seq
                );
                return Err(differs(last_seq + 1, cause));
            }
            other_version.map_or_else(|| Ok(replay.finish()), Err)
        })
    }
}
