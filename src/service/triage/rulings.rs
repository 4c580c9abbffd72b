//! People's decisions on dead letters, one at a time or for a reviewed selection.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::dead_letters;
use crate::{
    engine::Command,
    log::{Action, Dispute, DisputeStatus, Entry, EntryKind, Filed, Ruling},
    model::{Corrections, Decision, Id, Objection, quoted},
    service::{App, Error, Result, access::Caller},
    store::{
        self,
        dead_letters::{DeadLetter, Proposal},
    },
    telemetry::Device,
    writer::{self, Transaction, Trial},
};

const MAX_SELECTION: usize = 1000;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"revision": "1042", "action": "pick_winner", "report_id": "1043", "note": "recounted at the dock"}))]
pub struct RulingRequest {
    /// The entry's `revision` when it was read.
    pub revision: Id,
    pub action: Decision,
    /// The candidate to pick, correct or discard. `correct` and `discard` default to the held ones.
    pub report_id: Option<Id>,
    /// For `correct`: new text for named fields. Empty text removes a field.
    #[serde(default)]
    pub fields: Corrections,
    pub note: String,
    /// Allows it to change bookings in a closed period.
    #[serde(default)]
    pub override_closed: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"entries": [{"dlq_id": "7", "revision": "1042"}], "action": "discard", "note": "test traffic"}))]
pub struct SelectionRequest {
    #[schema(min_items = 1, max_items = 1000)]
    pub entries: Vec<Selected>,
    pub action: Decision,
    /// For `pick_winner`: picks this node's candidate wherever an entry gives no `report_id`.
    pub winner_node: Option<String>,
    #[serde(default)]
    pub fields: Corrections,
    pub note: String,
    #[serde(default)]
    pub override_closed: bool,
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
        let Self { revision, action, report_id, fields, note, override_closed } = self;
        let entries = vec![Selected { dlq_id, revision, report_id }];
        SelectionRequest { entries, action, winner_node: None, fields, note, override_closed }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    /// The `id` of the entry's `proposal`.
    pub proposal_id: Id,
}

#[derive(Default, Serialize, ToSchema)]
pub struct RulingCounts {
    pub applied: usize,
    /// Waiting for a second person, as the policy requires.
    pub proposed: usize,
    /// Settled by an earlier ruling of the same selection.
    pub already_settled: usize,
}

pub fn check_note(note: &str) -> Result<()> {
    match note.trim().is_empty() || note.len() > 4000 {
        true => Err(Error::Invalid("note: say why, in at most 4,000 bytes".into())),
        false => Ok(()),
    }
}

/// All of the selection takes effect, or none of it.
pub async fn rule(app: &Arc<App>, caller: Caller, mut request: SelectionRequest) -> Result<RulingCounts> {
    check_note(&request.note)?;
    request.entries.sort_by_key(|entry| entry.dlq_id);
    let ids = request.entries.iter().map(|entry| entry.dlq_id).collect_vec();
    if !(1..=MAX_SELECTION).contains(&ids.len()) || !ids.iter().all_unique() {
        return Err(Error::Invalid("entries: give 1 to 1,000 entries, each once".into()));
    }
    if request.fields.is_empty() == (request.action == Decision::Correct) {
        return Err(Error::Invalid("fields: correct needs them, and no other action takes them".into()));
    }
    app.write(move |tx| {
        Box::pin(async move {
            let letters = dead_letters::find(&mut tx.conn, &caller, &ids).await?;
            let needs_approval = tx.rulebook.policy.document.triage.require_approval;
            let (mut counts, mut trial) = (RulingCounts::default(), Trial::new(*tx.head(), tx.rulebook.clone()));
            for (letter, selected) in letters.iter().zip(&request.entries) {
                check_standing(letter, &caller, selected.revision)?;
                let ruling = request.ruling_for(selected, &letter.dispute)?;
                let (command, about) =
                    (command(&caller, &letter.dispute, &ruling), |error| about(selected.dlq_id, error));
                if needs_approval {
                    // Each is approved on its own, so each must work on its own.
                    trial.forget();
                    trial.decide(&mut tx.conn, command).await.map_err(about)?;
                    propose(tx, &caller, letter, ruling).await?;
                    counts.proposed += 1;
                    continue;
                }
                match tx.execute(command).await {
                    Ok(_) => counts.applied += 1,
                    Err(writer::Error::Refused(Objection::Changed)) if counts.applied > 0 => {
                        counts.already_settled += 1
                    }
                    Err(error) => return Err(about(error)),
                }
            }
            Ok(counts)
        })
    })
    .await
}

pub async fn approve(app: &Arc<App>, caller: Caller, dlq_id: Id, approval: Approval) -> Result<()> {
    app.write(move |tx| {
        Box::pin(async move {
            let letter = dead_letters::find(&mut tx.conn, &caller, &[dlq_id]).await?.remove(0);
            let proposal = store::dead_letters::proposals(&mut tx.conn, &[dlq_id]).await?.pop();
            let proposal = proposal.filter(|proposal| proposal.id == approval.proposal_id);
            let proposal = proposal
                .ok_or(Error::Conflict("proposal_id: that is not the proposal that waits on this entry".into()))?;
            check_standing(&letter, &caller, proposal.revision)?;
            if proposal.ruling.proposed_by.as_ref() == Some(&caller.sub) {
                return Err(Error::Forbidden("a ruling must be approved by someone other than who proposed it".into()));
            }
            tx.execute(command(&caller, &letter.dispute, &proposal.ruling))
                .await
                .map_err(|error| about(dlq_id, error))?;
            Ok(())
        })
    })
    .await
}

fn check_standing(letter: &DeadLetter, caller: &Caller, revision: Id) -> Result<()> {
    let dispute = &letter.dispute;
    if !dispute.candidates.iter().all(|side| caller.sees(&side.entity)) {
        return Err(about(dispute.id, writer::Error::Refused(Objection::OutOfReach)));
    }
    if dispute.status != DisputeStatus::Open || letter.revision != revision {
        return Err(about(dispute.id, writer::Error::Refused(Objection::Changed)));
    }
    Ok(())
}

impl SelectionRequest {
    fn ruling_for(&self, selected: &Selected, dispute: &Dispute) -> Result<Ruling> {
        let fields = dispute.stream.shape().fields;
        if let Some(unknown) = self.fields.keys().find(|name| !fields.contains(&name.as_str())) {
            return Err(Error::Invalid(format!("fields: {} is not one of {}", quoted(unknown), fields.join(", "))));
        }
        let of_node = self.winner_node.as_ref().filter(|_| selected.report_id.is_none()).map(|node| {
            let side = dispute.candidates.iter().filter(|side| side.source == node).exactly_one();
            let unclear = format!("winner_node: dead letter {} has not exactly one candidate of that node", dispute.id);
            side.map(|side| side.record.id_in(dispute.stream)).or(Err(Error::Invalid(unclear)))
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

async fn propose(tx: &mut Transaction, caller: &Caller, letter: &DeadLetter, ruling: Ruling) -> Result<()> {
    let entry = Entry { kind: EntryKind::Proposal, entity: letter.dispute.held().entity.clone(), ..ruling.entry() };
    let ruling = Ruling { proposed_by: Some(caller.sub.clone()), ..ruling };
    let proposal = Action::Proposal(command(caller, &letter.dispute, &ruling).action.into());
    let id = tx.execute(Command::noted(&caller.sub, proposal, entry)).await?.act;
    Ok(store::dead_letters::propose(&mut tx.conn, &Proposal { id, revision: letter.revision, ruling }).await?)
}

fn about(id: Id, error: writer::Error) -> Error {
    match error.into() {
        Error::Invalid(cause) => Error::Invalid(format!("{cause} (dead letter {id})")),
        Error::Conflict(cause) => Error::Conflict(format!("dead letter {id}: {cause}")),
        Error::Forbidden(cause) => Error::Forbidden(format!("dead letter {id}: {cause}")),
        other => other,
    }
}

fn command(caller: &Caller, dispute: &Dispute, ruling: &Ruling) -> Command {
    let (held, ruling) = (dispute.held(), ruling.clone());
    let action = match dispute.line.clone() {
        Some(line) => Action::Ruling { line, ruling },
        None => {
            let device = Device { plant: dispute.plant_id.clone(), id: dispute.device_id.clone() };
            let at = held.instant.or(dispute.filed_at).unwrap_or_default();
            Action::ReadingRuling { filed: Filed { device, at, record: held.record }, ruling }
        }
    };
    Command::new(&caller.sub, &caller.entities, action)
}
