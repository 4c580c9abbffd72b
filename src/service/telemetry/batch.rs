//! The telemetry stream's part of ingest and of rulings.

use crate::{
    audit::{Action, BatchInfo, Decision, Dispute, Draft, Recall, Ruling, Stream},
    intake::Record,
    policy::Policy,
    service::{
        Result,
        access::Caller,
        batches::RecordResult,
        ingest::{StreamBatch, Submission},
        records::recall_each,
        rulings::Refused,
        writer::Turn,
    },
    telemetry::{Arrivals, Device, Filed, Incoming, MEASURED_FROM, Normalizer, Outcome, Posting, Timelines, reread},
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

    async fn decide(
        self,
        turn: &mut Turn<'_>,
        draft: &mut Draft,
        info: &mut BatchInfo,
        lines: &[u64],
        submission: &Submission,
    ) -> Result<Vec<RecordResult>> {
        let (rulebook, mut scratch) = (turn.rulebook.clone(), Timelines::default());
        let (timelines, mut stored) = turn.readings(submission.options.dry_run.then_some(&mut scratch)).await?;
        let outcomes = Posting::new(draft, &rulebook.policy, timelines, &mut stored).receive(info, self, lines).await?;
        let mut results: Vec<_> = outcomes.iter().filter(|it| submission.lists(it.status)).map(result_of).collect();
        for held in draft.entries.iter().filter_map(|entry| RecordResult::of(entry, draft.act)) {
            if let Ok(at) = results.binary_search_by_key(&held.index, |result| result.index) {
                results[at] = held;
            }
        }
        Ok(results)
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

/// A trial only finds out whether the ruling could be applied.
pub async fn apply_ruling(
    turn: &mut Turn<'_>,
    caller: &Caller,
    dispute: &Dispute,
    ruling: &Ruling,
    is_trial: bool,
) -> Result<(), Refused> {
    let (rulebook, held) = (turn.rulebook.clone(), dispute.held());
    let read =
        |recall: &mut Recall, record| reread(recall, record, &ruling.fields, &rulebook.policy, &rulebook.history);
    let to_correct = Vec::from_iter((ruling.action == Decision::Correct).then_some(held.record));
    let corrected = recall_each(&mut turn.link, to_correct, read).await?.remove(&held.record);
    if corrected.as_ref().is_some_and(|(device, _)| !caller.sees(&device.plant)) {
        return Err(Refused::OutOfReach);
    }
    let device = Device { plant: dispute.plant_id.clone(), id: dispute.device_id.clone() };
    let filed = Filed { device, at: held.instant.or(dispute.filed_at).unwrap_or_default(), record: held.record };
    let (mut draft, mut scratch) = (turn.draft(&caller.sub), Timelines::default());
    let (timelines, mut stored) = turn.readings(is_trial.then_some(&mut scratch)).await?;
    Posting::new(&mut draft, &rulebook.policy, timelines, &mut stored).rule(&filed, ruling, corrected).await??;
    if !is_trial {
        turn.append(draft, Action::ReadingRuling { filed, ruling: ruling.clone() });
    }
    Ok(())
}
