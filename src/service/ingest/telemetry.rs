//! The telemetry stream's part of ingest.

use super::{StreamBatch, Submission, answers::RecordResult};
use crate::{
    engine::{Executed, Input, telemetry::Arrivals},
    intake::Record,
    model::Stream,
    policy::Policy,
    telemetry::{Device, Incoming, MEASURED_FROM, Normalizer, Outcome},
    time::Instant,
};

pub type TelemetryBatch = Arrivals;

impl StreamBatch for TelemetryBatch {
    const STREAM: Stream = Stream::Telemetry;
    type Read = (Device, Incoming);

    fn normalizer(policy: &Policy, arrival: Instant) -> impl FnMut(&Record, &str) -> Self::Read {
        let mut normalizer = Normalizer::new(policy, arrival);
        move |record, raw| normalizer.read(record, raw)
    }

    fn origin((device, _): &Self::Read) -> (&str, &str) {
        (&device.plant, &device.plant)
    }

    fn into_input(self, lines: Vec<u64>) -> Input {
        Input::Readings(self, lines)
    }

    fn results(Executed { draft, readings: outcomes, .. }: &Executed, submission: &Submission) -> Vec<RecordResult> {
        let mut results: Vec<_> = outcomes.iter().filter(|it| submission.lists(it.status)).map(result_of).collect();
        for held in draft.entries.iter().filter_map(|entry| RecordResult::of(entry, draft.act)) {
            if let Ok(at) = results.binary_search_by_key(&held.index, |result| result.index) {
                results[at] = held;
            }
        }
        results
    }
}

fn result_of(outcome: &Outcome) -> RecordResult {
    RecordResult {
        index: outcome.index,
        resolve_status: outcome.status,
        event_ts: None,
        utc_ts: Some(outcome.at).filter(|at| *at >= MEASURED_FROM),
        pass_assumed: outcome.assumed.then_some(true),
        precision: None,
        fiscal_day: None,
        movement_id: None,
        failure_reason: None,
        detail: None,
        dlq_id: None,
        line: None,
    }
}
