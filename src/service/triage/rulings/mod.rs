//! People's decisions on dead letters, one at a time or for a reviewed selection.

mod effects;
pub mod proposals;
pub mod reopening;

use std::sync::Arc;

pub use effects::RulingEffects;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::dead_letters::{self, DeadLetterView};
use crate::{
    engine::Command,
    log::{Action, Candidate, Decided, Dispute, DisputeStatus, Filed, Ruling, Undoing},
    model::{Corrections, Decision, Id, Objection, quoted},
    service::{App, Error, Result, View, access::Caller},
    store::{Conn, dead_letters::DeadLetter},
    telemetry::Device,
    writer::{self, Transaction, Trial},
};
use effects::Tracker;
use reopening::UndoRequest;

const MAX_SELECTION: usize = 1000;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"revision": "1042", "action": "pick_winner", "report_id": "1043", "note": "recounted at the dock"}))]
pub struct RulingRequest {
    /// The entry's `revision` when it was read.
    pub revision: Id,
    pub action: Decision,
    /// The candidate to pick, correct or discard. `correct` and `discard` default to the held ones. For
    /// `book_in_open_period`, a held report takes the place of the bookings, and a booking stays beside the held reports.
    pub report_id: Option<Id>,
    /// For `correct`: new text for named fields. Empty text removes a field.
    #[serde(default)]
    pub fields: Corrections,
    pub note: String,
    /// Allows it to change bookings in a closed period.
    #[serde(default)]
    pub override_closed: bool,
    /// Has it wait for a second person, also where the policy does not ask for one.
    #[serde(default)]
    pub propose: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"entries": [{"dlq_id": "7", "revision": "1042"}], "action": "discard", "note": "test traffic"}))]
pub struct SelectionRequest {
    #[schema(min_items = 1, max_items = 1000)]
    pub entries: Vec<Selected>,
    pub action: Decision,
    /// For `pick_winner`: picks this node's side wherever an entry gives no `report_id`.
    pub winner_node: Option<String>,
    #[serde(default)]
    pub fields: Corrections,
    pub note: String,
    #[serde(default)]
    pub override_closed: bool,
    /// Has it wait for a second person, also where the policy does not ask for one.
    #[serde(default)]
    pub propose: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Selected {
    pub dlq_id: Id,
    pub revision: Id,
    pub report_id: Option<Id>,
}

impl RulingRequest {
    pub fn on(self, dlq_id: Id) -> SelectionRequest {
        let Self { revision, action, report_id, fields, note, override_closed, propose } = self;
        let entries = vec![Selected { dlq_id, revision, report_id }];
        SelectionRequest { entries, action, winner_node: None, fields, note, override_closed, propose }
    }
}

#[derive(Default, Serialize, ToSchema)]
pub struct RulingCounts {
    /// A ruling that is applied can leave its entry open. `effects` tells.
    pub applied: usize,
    /// Waiting for a second person.
    pub proposed: usize,
    /// Settled by an earlier ruling of the same selection.
    pub already_settled: usize,
    /// What the rulings did. Of a dry run, what they would do once they take effect.
    pub effects: RulingEffects,
}

/// The entry as it stands now, with what the ruling did or, in a dry run, would do.
#[derive(Serialize, ToSchema)]
pub struct RuledDeadLetter {
    #[serde(flatten)]
    #[schema(inline)]
    pub entry: DeadLetterView,
    pub effects: RulingEffects,
}

pub fn check_note(note: &str) -> Result<()> {
    match note.trim().is_empty() || note.len() > 4000 {
        true => Err(Error::Invalid("note: say why, in at most 4,000 bytes".into())),
        false => Ok(()),
    }
}

/// The entries of a selection, in order of id. Fails unless the caller may see every one.
async fn find_selection(conn: &mut Conn, caller: &Caller, field: &str, ids: Vec<Id>) -> Result<Vec<DeadLetter>> {
    if !(1..=MAX_SELECTION).contains(&ids.len()) || !ids.iter().all_unique() {
        return Err(Error::Invalid(format!("{field}: give 1 to 1,000 entries, each once")));
    }
    dead_letters::find(conn, caller, &ids).await
}

/// All of the selection takes effect, or none of it. A dry run needs no note.
pub async fn rule(app: &Arc<App>, caller: Caller, request: SelectionRequest, dry_run: bool) -> Result<RulingCounts> {
    if request.fields.is_empty() == (request.action == Decision::Correct) {
        return Err(Error::Invalid("fields: correct needs them, and no other action takes them".into()));
    }
    carry_out(app, caller, Request::Rulings(request), dry_run).await
}

enum Request {
    Rulings(SelectionRequest),
    Reopening(Id, UndoRequest),
}

impl Request {
    async fn decisions(&self, conn: &mut Conn, caller: &Caller) -> Result<Vec<(DeadLetter, Decided)>> {
        match self {
            Self::Rulings(request) => request.rulings(conn, caller).await,
            Self::Reopening(id, request) => Ok(vec![request.on(*id, conn, caller).await?]),
        }
    }
}

async fn carry_out(app: &Arc<App>, caller: Caller, request: Request, dry_run: bool) -> Result<RulingCounts> {
    let (Request::Rulings(SelectionRequest { ref note, propose, .. })
    | Request::Reopening(_, UndoRequest { ref note, propose, .. })) = request;
    if dry_run {
        let mut view = app.read().await?;
        let decisions = request.decisions(&mut view.conn, &caller).await?;
        let counts = Decider::trial(&mut view).decide_all(&caller, &decisions).await?;
        return Ok(match propose || view.rulebook.policy.document.triage.require_approval {
            true => RulingCounts { proposed: decisions.len(), applied: 0, already_settled: 0, ..counts },
            false => counts,
        });
    }
    check_note(note)?;
    app.write(move |tx| {
        Box::pin(async move {
            let decisions = request.decisions(&mut tx.conn, &caller).await?;
            match propose || tx.rulebook.policy.document.triage.require_approval {
                true => proposals::propose(tx, &caller, decisions).await,
                false => Decider::Write(tx).decide_all(&caller, &decisions).await,
            }
        })
    })
    .await
}

/// Where rulings are decided. A preview and the ruling itself differ in nothing else.
enum Decider<'a> {
    Write(&'a mut Transaction),
    Trial(Box<Trial>, &'a mut Conn),
}

impl<'a> Decider<'a> {
    fn trial(view: &'a mut View) -> Self {
        Self::Trial(view.trial().into(), &mut view.conn)
    }

    fn conn(&mut self) -> &mut Conn {
        match self {
            Self::Write(tx) => &mut tx.conn,
            Self::Trial(_, conn) => conn,
        }
    }

    async fn decide_all(mut self, caller: &Caller, rulings: &[(DeadLetter, Decided)]) -> Result<RulingCounts> {
        let mut counts = RulingCounts::default();
        let mut tracker = Tracker::of(rulings.iter().map(|(letter, _)| &letter.dispute));
        for (DeadLetter { dispute, .. }, ruling) in rulings {
            // A reopening may have been made while the proposal of another waited.
            if let Decided::Undoing(Undoing { proposed_by: Some(_), .. }) = ruling {
                reopening::check_not_taken_back(self.conn(), dispute.id).await?;
            }
            let command = command(caller, dispute, ruling);
            let decided = match &mut self {
                Self::Write(tx) => tx.decide(command).await,
                Self::Trial(trial, conn) => trial.decide(conn, command).await,
            };
            match decided {
                Ok(executed) => {
                    counts.applied += 1;
                    tracker.add(&executed, dispute.stream);
                    if let Self::Write(tx) = &mut self {
                        tx.append(executed);
                    }
                }
                Err(writer::Error::Refused(Objection::Changed)) if counts.applied > 0 => counts.already_settled += 1,
                Err(error) => return Err(about(dispute.id, error)),
            }
        }
        Ok(RulingCounts { effects: tracker.finish(caller), ..counts })
    }
}

fn check_standing(letter: &DeadLetter, caller: &Caller, revision: Id, status: DisputeStatus) -> Result<()> {
    let dispute = &letter.dispute;
    if !dispute.candidates.iter().all(|side| caller.sees(&side.entity)) {
        return Err(about(dispute.id, writer::Error::Refused(Objection::OutOfReach)));
    }
    if dispute.status != status || letter.revision != revision {
        return Err(about(dispute.id, writer::Error::Refused(Objection::Changed)));
    }
    Ok(())
}

impl SelectionRequest {
    async fn rulings(&self, conn: &mut Conn, caller: &Caller) -> Result<Vec<(DeadLetter, Decided)>> {
        let entries = self.entries.iter().sorted_by_key(|entry| entry.dlq_id).collect_vec();
        let letters = find_selection(conn, caller, "entries", entries.iter().map(|it| it.dlq_id).collect()).await?;
        let rulings = letters.into_iter().zip(entries).map(|(letter, selected)| {
            check_standing(&letter, caller, selected.revision, DisputeStatus::Open)?;
            let ruling = self.ruling_for(selected, &letter.dispute)?;
            Ok((letter, Decided::Ruling(ruling)))
        });
        rulings.collect()
    }

    fn ruling_for(&self, selected: &Selected, dispute: &Dispute) -> Result<Ruling> {
        let fields = dispute.stream.shape().fields;
        if let Some(unknown) = self.fields.keys().find(|name| !fields.contains(&name.as_str())) {
            return Err(Error::Invalid(format!("fields: {} is not one of {}", quoted(unknown), fields.join(", "))));
        }
        let of_node = self.winner_node.as_ref().filter(|_| selected.report_id.is_none()).map(|node| {
            let own = dispute.candidates.iter().filter(|side| side.source == node);
            // Any report of an inventory account stands for its whole side, but a node may be on both.
            let is_one_side = |first: &&Candidate| {
                own.clone()
                    .all(|it| it.record == first.record || (it.is_held == first.is_held && dispute.line.is_some()))
            };
            let side = own.clone().next().filter(is_one_side);
            let unclear = format!("winner_node: that node is not on exactly one side of dead letter {}", dispute.id);
            side.map(|side| side.record.id_in(dispute.stream)).ok_or(Error::Invalid(unclear))
        });
        Ok(Ruling {
            dlq_id: dispute.id,
            action: self.action,
            report_id: selected.report_id.or(of_node.transpose()?),
            fields: self.fields.clone(),
            note: self.note.clone(),
            override_closed: self.override_closed,
            proposed_by: None,
        })
    }
}

fn about(id: Id, error: writer::Error) -> Error {
    match error.into() {
        Error::Invalid(cause) => Error::Invalid(format!("{cause} (dead letter {id})")),
        Error::Conflict(cause) => Error::Conflict(format!("dead letter {id}: {cause}")),
        Error::Forbidden(cause) => Error::Forbidden(format!("dead letter {id}: {cause}")),
        other => other,
    }
}

fn command(caller: &Caller, dispute: &Dispute, decided: &Decided) -> Command {
    let filed = || Filed {
        device: Device { plant: dispute.plant_id.clone(), id: dispute.device_id.clone() },
        at: dispute.held().instant.or(dispute.filed_at).unwrap_or_default(),
        record: dispute.held().record,
    };
    let action = match (decided.clone(), dispute.line.clone()) {
        (Decided::Undoing(undoing), Some(line)) => Action::Undoing { line, undoing },
        (Decided::Undoing(undoing), None) => Action::ReadingUndoing { filed: filed(), undoing },
        (Decided::Ruling(ruling), Some(line)) => Action::Ruling { line, ruling },
        (Decided::Ruling(ruling), None) => Action::ReadingRuling { filed: filed(), ruling },
    };
    Command::new(&caller.sub, &caller.entities, action)
}
