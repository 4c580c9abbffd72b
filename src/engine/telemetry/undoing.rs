//! Takes back a ruling on a reading's dead letter. The rules then decide its cycle again.

use itertools::Itertools;

use super::Posting;
use crate::{
    log::{Decided, Entry, EntryKind, Filed, RuledReadings, Undoing},
    model::{Decision, Objection},
    telemetry::{
        Archive, Device, Incoming, MEASURED_FROM, Normalizer, Reading, Standing,
        job::Step,
        timelines::{Work, run_all},
    },
    time::{Day, HOUR, Instant},
};

/// Later evidence can move a reading into the other pass, and no repeated hour is longer than this.
const OTHER_PASS_WITHIN: i64 = 3 * HOUR;

impl<A: Archive> Posting<'_, A> {
    /// `sent` is the held record as it reads now, with no corrections. After an objection nothing has been written.
    pub async fn undo(
        mut self,
        filed: &Filed,
        undoing: &Undoing,
        ruled: &RuledReadings,
        (sent_device, sent): (Device, Incoming),
    ) -> anyhow::Result<Result<(), Objection>> {
        let corrected_device = ruled.corrected.as_ref().map(|corrected| &corrected.device);
        let devices = [&filed.device, &sent_device].into_iter().chain(corrected_device).unique().cloned().collect();
        let mut works = self.timelines.start_all(devices, self.archive).await?;

        // A repair may have moved the cycle since, to where any of its plant's clocks puts it.
        let former = Normalizer::new(self.policy, Instant::MAX).under_former_clocks(&sent_device, &sent);
        let forms = former.iter().map(|(_, then)| then).chain([&sent]);
        let instants = forms.flat_map(|it| it.reading.passes()).chain([filed.at]).unique();
        let records = ruled.discarded.iter().copied().chain([filed.record]).collect();
        works[0].job.steps.push_back(Step::Find { records, places: instants.map(|at| at..at + 1).collect() });
        if let Some(Filed { device, at, record }) = &ruled.corrected {
            let places = Vec::from_iter(Some(*at - OTHER_PASS_WITHIN..*at + OTHER_PASS_WITHIN));
            work_on(&mut works, device).job.steps.push_back(Step::Find { records: vec![*record], places });
        }
        run_all(&mut works, self.policy, self.archive).await?;
        if plan(&mut works, filed, ruled, (sent_device, sent)).is_none() {
            let cause = "a later ruling has changed these readings; take that one back first";
            return Ok(Err(Objection::Invalid(cause.into())));
        }
        run_all(&mut works, self.policy, self.archive).await?;

        let (Device { plant, id }, entry) = (filed.device.clone(), Decided::Undoing(undoing.clone()).entry());
        self.draft.add_entry(Entry { entity: plant.clone(), source: plant, device_id: id, ..entry });
        works.into_iter().for_each(|work| drop(self.post(work)));
        self.post_moves(true);
        self.post_plants(EntryKind::Status, Day::default());
        Ok(Ok(()))
    }
}

fn work_on<'w>(works: &'w mut [Work], device: &Device) -> &'w mut Work {
    works.iter_mut().find(|work| work.job.device == *device).expect("each of the act's devices was started")
}

/// Turns what was found into steps. `None` unless the readings are as the ruling left them.
fn plan(works: &mut [Work], filed: &Filed, ruled: &RuledReadings, (device, sent): (Device, Incoming)) -> Option<()> {
    let amend = |old: &Reading, new: Option<Reading>| Step::Amend { old: old.clone().into(), new: new.map(Box::new) };
    let found = works[0].job.found.clone();
    let of_record = |record, wanted: &dyn Fn(Standing) -> bool| {
        found.iter().find(|reading| reading.record == record && wanted(reading.standing))
    };
    let discarded = ruled.discarded.iter().map(|record| of_record(*record, &|it| it == Standing::Discarded));
    let mut ruled_out: Vec<_> = discarded.collect::<Option<_>>()?;
    if let Some(corrected) = &ruled.corrected {
        ruled_out.push(of_record(filed.record, &|it| it == Standing::Replaced)?);
        let job = &mut work_on(works, &corrected.device).job;
        let reading = job.found.iter().find(|it| it.identity() == (filed.record, true) && !it.standing.is_ruled_out());
        job.steps.push_back(amend(reading?, None));
    } else if !ruled.discarded.contains(&filed.record) {
        let mut held = of_record(filed.record, &|it| !it.is_ruled_out())?.clone();
        if ruled.action == Decision::BookSeparately {
            let separate = held.clone();
            held.extras_mut().separate = false;
            works[0].job.steps.push_back(amend(&separate, Some(held)));
        }
    }
    for reading in ruled_out {
        // It goes in as a copy, and rule 2 finds out what it is. An unreadable record no longer says why it was held.
        let is_readable = reading.at >= MEASURED_FROM;
        let again = is_readable.then(|| Reading { standing: Standing::Copy, ..reading.clone() });
        works[0].job.steps.push_back(amend(reading, again));
        if !is_readable && reading.record == filed.record {
            work_on(works, &device).job.steps.push_back(Step::Refile(sent.clone()));
        }
    }
    Some(())
}
