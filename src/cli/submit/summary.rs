//! What became of a file's records.

use std::{collections::BTreeMap, fmt};

use indicatif::HumanCount;
use serde::Serialize;

use super::batches::Batch;
use crate::{
    intake::Format,
    log::Counts,
    model::{Id, Reason, Stream},
    service::{ingest::answers::BatchAnswer, uploads::replacement::Replacement},
};

const EXAMPLES: usize = 3;
const CAUSES: usize = 10;
const EXAMPLE_CHARACTERS: usize = 200;

#[derive(Default, Serialize)]
pub struct Summary {
    pub file: String,
    pub stream: Option<Stream>,
    pub format: Option<Format>,
    pub dry_run: bool,
    pub batches: u32,
    /// Its number in the register of uploads. Null in a dry run.
    pub upload_id: Option<Id>,
    pub counts: Counts,
    failure_reasons: BTreeMap<Reason, Held>,
    /// How many rows were skipped for each cause.
    skipped: BTreeMap<String, u64>,
    /// With `--replaces`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replacement: Option<Replacement>,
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

    /// A corrected row waits for the row that it corrects, and goes on once that is withdrawn.
    pub fn needs_a_person(&self) -> bool {
        self.replacement.as_ref().map_or(self.counts.dead_lettered > 0, |it| it.waiting + it.left_in_closed_periods > 0)
    }

    pub fn add(&mut self, stream: Stream, batch: &Batch, answer: BatchAnswer) {
        (self.stream, self.upload_id) = (Some(stream), self.upload_id.or(answer.batch_id));
        answer.skipped.into_iter().for_each(|skipped| *self.skipped.entry(skipped.cause).or_default() += 1);
        self.batches += 1;
        self.counts += answer.counts;
        for outcome in answer.results {
            let Some(reason) = outcome.failure_reason else { continue };
            let held = self.failure_reasons.entry(reason).or_default();
            held.count += 1;
            let record = batch.record(outcome.index as usize).or(outcome.line.map(|line| (line, "")));
            if let Some((position, raw)) = record.filter(|_| held.examples.len() < EXAMPLES) {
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
        let note = self.upload_id.map_or(" (dry run, nothing stored)".into(), |id| format!(" (upload {id})"));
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
        for (cause, count) in self.skipped.iter().take(CAUSES) {
            writeln!(f, "    {}: {}", printable(cause), HumanCount(*count))?;
        }
        let unit = match self.format {
            Some(Format::Json) => "record",
            Some(format) if format.is_workbook() => "row",
            _ => "line",
        };
        for (reason, held) in &self.failure_reasons {
            writeln!(f, "\n  {reason}: {}", HumanCount(held.count))?;
            for Example { position, detail, record } in &held.examples {
                writeln!(f, "    {unit} {position}: {}", printable(detail))?;
                if !record.is_empty() {
                    writeln!(f, "      {}", printable(record))?;
                }
            }
        }
        if let Some(Replacement { withdrawn, left_in_closed_periods, waiting, .. }) = self.replacement {
            writeln!(
                f,
                "\n  Then, of the earlier file: {withdrawn} withdrawn, {left_in_closed_periods} left in closed periods."
            )?;
            writeln!(f, "  Of this file, {waiting} still wait for a person.")?;
        }
        Ok(())
    }
}

/// A partner's text must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
