//! What each act does. The writer and the verifier both call [`execute`], so a log is checked by the code that wrote it.

mod cache;
pub mod inventory;
mod state;
pub mod telemetry;

pub use cache::Cache;
pub use state::{RecordSource, State, read_each};

use crate::{
    log::{Action, Draft, Entry, EntryKind, Head, StoredRecords},
    model::{Corrections, Decision, Objection, RecordRef, Scope},
    policy::Rulebook,
    telemetry::Outcome,
    time::Instant,
};

/// An act to carry out.
pub struct Command {
    pub actor: String,
    pub scope: Scope,
    pub action: Action,
    pub input: Input,
}

/// What an act needs besides its header.
pub enum Input {
    None,
    /// The one entry of an act that changes no record.
    Note(Box<Entry>),
    /// A batch's records as they read, and the line on which each starts in its file.
    Reports(crate::inventory::Arrivals, Vec<u64>),
    Readings(telemetry::Arrivals, Vec<u64>),
}

impl Command {
    pub fn new(actor: &str, scope: &Scope, action: Action) -> Self {
        Self { actor: actor.into(), scope: scope.clone(), action, input: Input::None }
    }

    /// An act that changes no record, with its one entry.
    pub fn noted(actor: &str, action: Action, entry: Entry) -> Self {
        Self { input: Input::Note(entry.into()), ..Self::new(actor, &Scope::ALL, action) }
    }
}

/// An act that is ready to be sealed onto the chain.
pub struct Executed {
    pub draft: Draft,
    /// With what only deciding could tell, such as a batch's counts.
    pub action: Action,
    /// What became of each record of a telemetry batch. A report's outcome is its entry.
    pub readings: Vec<Outcome>,
    pub repaired: RepairCounts,
}

/// What a step of a repair did that its entries and changes do not show.
#[derive(Default)]
pub struct RepairCounts {
    pub read: usize,
    pub skipped_closed: usize,
    pub out_of_reach: usize,
    pub readings_moved: usize,
    /// Those that moved, and the records that became readings or dead letters.
    pub readings_changed: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The state is as it was.
    #[error(transparent)]
    Refused(#[from] Objection),
    /// The state could not be read, and may be half changed.
    #[error(transparent)]
    Failed(#[from] anyhow::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Decides the act that follows `head`. Its outcome depends on nothing but these arguments.
pub async fn execute(
    command: Command,
    head: &Head,
    now: Instant,
    rulebook: &Rulebook,
    state: &mut impl State,
) -> Result<Executed> {
    let (Command { actor, scope, mut action, input }, Rulebook { policy, history }) = (command, rulebook);
    let (mut draft, mut readings, mut repaired) = (Draft::new(head, &actor, now), Vec::new(), RepairCounts::default());
    let reread = |stored: &mut StoredRecords, record: RecordRef, corrections: &Corrections| {
        telemetry::reread(stored, record, corrections, policy, history)
    };
    match (&mut action, input) {
        (Action::Batch(batch), Input::Reports(arrivals, lines)) => {
            inventory::Posting::new(&mut draft, policy, history).batch(batch, arrivals, &scope, state).await?;
            draft.close_inventory_batch(batch, &lines);
        }
        (Action::Ruling { line, ruling }, Input::None) => {
            inventory::Posting::new(&mut draft, policy, history).ruling(line, ruling, &scope, state).await?;
        }
        (Action::Undoing { line, undoing }, Input::None) => {
            inventory::Posting::new(&mut draft, policy, history).undo(line, undoing, &scope, state).await?;
        }
        (Action::Withdrawal { reports, note }, Input::None) => {
            draft.add_entry(Entry::note(EntryKind::Withdrawal, note.clone()));
            inventory::Posting::new(&mut draft, policy, history).withdraw(reports, &scope, state).await?;
        }
        (Action::AcceptBreaks { breaks, note }, Input::None) if !breaks.is_empty() => {
            inventory::Posting::new(&mut draft, policy, history).accept_breaks(breaks, note, &scope, state).await?;
        }
        (Action::Repair { repair_id, override_closed, reports }, Input::None) => {
            draft.add_entry(Entry::repair_step(*repair_id));
            let posting = inventory::Posting::new(&mut draft, policy, history);
            repaired = posting.repair_step(reports, *override_closed, &scope, state).await?;
        }
        (Action::Batch(batch), Input::Readings(arrivals, lines)) => {
            let (timelines, mut archive) = state.readings().await?;
            readings = telemetry::Posting::new(&mut draft, policy, timelines, &mut archive)
                .receive(batch, arrivals, &lines)
                .await?;
        }
        (Action::ReadingRuling { filed, ruling }, Input::None) => {
            let to_correct = Vec::from_iter((ruling.action == Decision::Correct).then_some(filed.record));
            let corrected = read_each(state, to_correct, |stored, record| reread(stored, record, &ruling.fields));
            let corrected = corrected.await?.remove(&filed.record);
            if corrected.as_ref().is_some_and(|(device, _)| !scope.sees(&device.plant)) {
                return Err(Objection::OutOfReach.into());
            }
            let (timelines, mut archive) = state.readings().await?;
            telemetry::Posting::new(&mut draft, policy, timelines, &mut archive)
                .rule(filed, ruling, corrected)
                .await??;
        }
        (Action::ReadingUndoing { filed, undoing }, Input::None) => {
            let sent =
                read_each(state, vec![filed.record], |stored, record| reread(stored, record, &Corrections::new()));
            let (Some(sent), Some(ruled)) = (sent.await?.remove(&filed.record), &undoing.readings) else {
                return Err(Objection::Invalid("it does not say what the ruling did".into()).into());
            };
            if !ruled.corrected.iter().map(|it| &it.device).chain([&sent.0]).all(|device| scope.sees(&device.plant)) {
                return Err(Objection::OutOfReach.into());
            }
            let (timelines, mut archive) = state.readings().await?;
            telemetry::Posting::new(&mut draft, policy, timelines, &mut archive)
                .undo(filed, undoing, ruled, sent)
                .await??;
        }
        (Action::ReadingRepair { repair_id, readings: steps }, Input::None) => {
            draft.add_entry(Entry::repair_step(*repair_id));
            let records = steps.iter().map(|step| step.record).collect();
            let mut read =
                read_each(state, records, |stored, record| reread(stored, record, &Corrections::new())).await?;
            let read = steps.iter().filter_map(|step| read.remove(&step.record)).collect();
            let (timelines, mut archive) = state.readings().await?;
            repaired = telemetry::Posting::new(&mut draft, policy, timelines, &mut archive).repair(steps, read).await?;
        }
        (action, Input::Note(entry)) if action.changes_no_record() && entry.is_a_mere_note() => {
            draft.add_entry(*entry);
        }
        _ => return Err(Objection::Invalid("the act's entries or records are not those of its kind".into()).into()),
    }
    Ok(Executed { draft, action, readings, repaired })
}
