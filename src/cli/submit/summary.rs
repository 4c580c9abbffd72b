//! What became of a file's records.

use std::{collections::BTreeMap, fmt};

use indicatif::HumanCount;
use serde::Serialize;

use super::batches::Batch;
use crate::{
    intake::Format,
    log::Counts,
    model::{Reason, Stream},
    service::ingest::answers::BatchAnswer,
};

const EXAMPLES: usize = 3;
const EXAMPLE_CHARACTERS: usize = 200;

#[derive(Default, Serialize)]
pub struct Summary {
    pub file: String,
    pub stream: Option<Stream>,
    pub format: Option<Format>,
    pub dry_run: bool,
    batches: u64,
    pub counts: Counts,
    failure_reasons: BTreeMap<Reason, Held>,
    /// Why the file, or the rest of it, did not go in.
    pub error: Option<String>,
}

#[derive(Default, Serialize)]
struct Held {
    count: u64,
    examples: Vec<Example>,
}

#[derive(Serialize)]
struct Example {
    position: u64,
    detail: String,
    record: String,
}

impl Summary {
    pub fn new(file: String, dry_run: bool) -> Self {
        Self { file, dry_run, ..Self::default() }
    }

    pub fn add(&mut self, batch: &Batch, answer: BatchAnswer) {
        self.batches += 1;
        self.counts += answer.counts;
        for outcome in answer.results {
            let Some(reason) = outcome.failure_reason else { continue };
            let held = self.failure_reasons.entry(reason).or_default();
            held.count += 1;
            if let Some((position, raw)) =
                batch.record(outcome.index as usize).filter(|_| held.examples.len() < EXAMPLES)
            {
                let record = raw.chars().take(EXAMPLE_CHARACTERS).collect();
                let detail = outcome.detail.unwrap_or_default();
                let detail = detail.trim_start_matches(&format!("line {position}: ")).into();
                held.examples.push(Example { position, detail, record });
            }
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Counts { received, resolved, collapsed, duplicate, dead_lettered, skipped } = self.counts;
        let Some(stream) = self.stream.filter(|_| self.error.is_none() || received > 0) else { return Ok(()) };
        let note = if self.dry_run { " (dry run, nothing stored)" } else { "" };
        writeln!(f, "{}: {} {stream} records{note}", printable(&self.file), HumanCount(received))?;
        let outcomes = [
            ("resolved", resolved),
            ("collapsed", collapsed),
            ("duplicate", duplicate),
            ("dead-lettered", dead_lettered),
        ];
        for (outcome, count) in outcomes.into_iter().chain([("skipped", skipped)].into_iter().filter(|_| skipped > 0)) {
            writeln!(f, "  {outcome:<14}{:>12}", HumanCount(count).to_string())?;
        }
        let unit = if self.format == Some(Format::Json) { "record" } else { "line" };
        for (reason, held) in &self.failure_reasons {
            writeln!(f, "\n  {reason}: {}", HumanCount(held.count))?;
            for Example { position, detail, record } in &held.examples {
                writeln!(f, "    {unit} {position}: {}\n      {}", printable(detail), printable(record))?;
            }
        }
        Ok(())
    }
}

/// A partner's text must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
