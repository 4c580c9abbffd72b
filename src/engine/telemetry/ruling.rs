//! A person's decision on a reading's dead letter.

use super::Posting;
use crate::{
    log::{Entry, EntryKind, Filed, Ruling, StoredRecords},
    model::{Corrections, Decision, Objection, RecordRef, Stream},
    policy::{History, Policy},
    telemetry::{
        Archive, Device, Incoming, Normalizer, Reading, Standing,
        job::Step,
        timelines::{Work, run_all},
    },
    time::Day,
};

const STILL_DIVERGENT: &str =
    "fields: the corrected record would have another reading's counter and stamp, with other signals";

/// A stored record as the policy reads it now, with a person's corrections.
pub fn reread(
    stored: &mut StoredRecords,
    record: RecordRef,
    corrections: &Corrections,
    policy: &Policy,
    history: &History,
) -> anyhow::Result<(Device, Incoming)> {
    let actor = stored.act(record.batch)?.actor.clone();
    let (read, raw, batch) = stored.read(record, corrections, history)?;
    let arrived_at = policy.document.true_arrival(record.batch, batch.arrived_at);
    let (device, mut incoming) = Normalizer::new(policy, arrived_at).read(read, raw.text);
    incoming.sent(record, batch.arrived_at.utc_day(), batch.upload_key(&actor), raw.line);
    if !corrections.is_empty() {
        incoming.reading.extras_mut().corrections = corrections.clone();
    }
    Ok((device, incoming))
}

impl<A: Archive> Posting<'_, A> {
    /// A correction comes with its record read again. After an objection nothing has been written.
    pub async fn rule(
        mut self,
        filed: &Filed,
        ruling: &Ruling,
        corrected: Option<(Device, Incoming)>,
    ) -> anyhow::Result<Result<(), Objection>> {
        let other = corrected.iter().map(|(device, _)| device).filter(|device| **device != filed.device);
        let devices = [&filed.device].into_iter().chain(other).cloned().collect();
        let mut works = self.timelines.start_all(devices, self.archive).await?;
        works[0].job.steps.push_back(Step::Inspect { at: filed.at, dlq_id: ruling.dlq_id });
        run_all(&mut works, self.policy, self.archive).await?;
        if let Err(objection) = plan(&mut works, ruling, corrected) {
            return Ok(Err(objection));
        }
        run_all(&mut works, self.policy, self.archive).await?;
        let corrected = works.iter().filter_map(|work| work.job.changes.get(&(filed.record, true))?.after.as_ref());
        if corrected.into_iter().any(|reading| reading.standing == Standing::Disputed) {
            return Ok(Err(Objection::Invalid(STILL_DIVERGENT.into())));
        }
        let Device { plant, id } = filed.device.clone();
        self.draft.add_entry(Entry { entity: plant.clone(), source: plant, device_id: id, ..ruling.entry() });
        self.ruled_on = Some(ruling.dlq_id);
        works.into_iter().for_each(|work| drop(self.post(work)));
        self.post_moves(true);
        self.post_plants(EntryKind::Status, Day::default());
        Ok(Ok(()))
    }
}

/// Turns the ruling into steps, from the held reading and the others of its cycle.
fn plan(works: &mut [Work], ruling: &Ruling, corrected: Option<(Device, Incoming)>) -> Result<(), Objection> {
    let invalid = |cause: &str| Err(Objection::Invalid(cause.into()));
    let job = &mut works[0].job;
    let found = std::mem::take(&mut job.found);
    let (held, others) = found.split_first().ok_or(Objection::Changed)?;
    let rival = held.held().and_then(|held| held.rival);
    let names = |record: RecordRef| ruling.report_id == Some(record.id_in(Stream::Telemetry));
    let names_rival = rival.is_some_and(names);
    if ruling.report_id.is_some() && !names(held.record) && !names_rival {
        return invalid("report_id: that is none of this entry's candidates");
    }
    let mut amend = |old: &Reading, new: Option<Reading>| {
        job.steps.push_back(Step::Amend { old: old.clone().into(), new: new.map(Box::new) })
    };
    let with = |old: &Reading, standing| Some(Reading { standing, ..old.clone() });
    match (ruling.action, corrected) {
        (Decision::PickWinner | Decision::BookSeparately, _) if held.standing == Standing::Refused => {
            return invalid("action: a record that could not be read can only be corrected or discarded");
        }
        (Decision::BookInOpenPeriod, _) => return invalid("action: readings have no closed periods"),
        (Decision::PickWinner, _) if ruling.report_id.is_none() => return invalid("report_id: name the winner"),
        (Decision::PickWinner, _) if names_rival => amend(held, with(held, Standing::Discarded)),
        (Decision::PickWinner, _) => {
            let losers = others.iter().filter(|other| matches!(other.standing, Standing::Kept | Standing::Disputed));
            losers.for_each(|loser| amend(loser, with(loser, Standing::Discarded)));
            amend(held, Some(held.clone()));
        }
        (Decision::Discard, _) => {
            let named = others.iter().find(|other| names(other.record) && other.is_kept()).unwrap_or(held);
            amend(named, with(named, Standing::Discarded));
        }
        (Decision::BookSeparately, _) => {
            let mut separate = held.clone();
            separate.extras_mut().separate = true;
            amend(held, Some(separate));
        }
        (Decision::Correct, _) if names_rival => return invalid("report_id: only the held reading can be corrected"),
        (Decision::Correct, None) => return invalid("correct needs fields"),
        (Decision::Correct, Some((device, new)))
            if device == job.device && held.standing == Standing::Disputed && new.reading.says() == held.says() =>
        {
            return invalid(STILL_DIVERGENT);
        }
        (Decision::Correct, Some((_, incoming))) => {
            if let Some(failure) = incoming.reading.held().map(|held| &held.failure) {
                return invalid(&format!(
                    "fields: the corrected record would be {}: {}",
                    failure.reason, failure.detail
                ));
            }
            amend(held, with(held, Standing::Replaced).filter(|_| !held.identity().1));
            works[works.len() - 1].job.steps.push_back(Step::Refile(incoming));
        }
    }
    Ok(())
}
