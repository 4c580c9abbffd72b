//! People's decisions on dead letters, one at a time or for a reviewed selection.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{App, Error, Result, access::Caller, dead_letters, records::recall_each, writer::Turn};
use crate::{
    audit::{Action, Decision, Dispute, DisputeStatus, Draft, Entry, EntryKind, Objection, Ruling},
    failure::quoted,
    id::Id,
    inventory::{Corrections, Line, Posting},
    store::{
        self,
        dead_letters::{DeadLetter, Proposal},
    },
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

pub(super) fn check_note(note: &str) -> Result<()> {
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
    let writer = app.clone();
    let write = async move {
        let mut turn = writer.own_turn().await?;
        let letters = dead_letters::find(&mut turn.link, &caller, &ids).await?;
        let needs_approval = turn.rulebook.policy.document.triage.require_approval;
        let mut counts = RulingCounts::default();
        for (letter, selected) in letters.iter().zip(&request.entries) {
            check_standing(letter, &caller, selected.revision)?;
            let ruling = request.ruling_for(selected, &letter.dispute)?;
            match apply(&mut turn, &caller, &letter.dispute, &ruling, needs_approval).await {
                Ok(()) if needs_approval => {
                    propose(&mut turn, &caller, letter, ruling).await?;
                    counts.proposed += 1;
                }
                Ok(()) => counts.applied += 1,
                Err(Refused::Objection(Objection::Changed)) if counts.applied > 0 => counts.already_settled += 1,
                Err(refused) => return Err(refused.about(selected.dlq_id)),
            }
        }
        turn.commit().await?;
        Ok(counts)
    };
    app.detached(write).await
}

pub async fn approve(app: &Arc<App>, caller: Caller, dlq_id: Id, approval: Approval) -> Result<()> {
    let writer = app.clone();
    let write = async move {
        let mut turn = writer.own_turn().await?;
        let letter = dead_letters::find(&mut turn.link, &caller, &[dlq_id]).await?.remove(0);
        let proposal = store::dead_letters::proposals(&mut turn.link, &[dlq_id]).await?.pop();
        let proposal = proposal.filter(|proposal| proposal.id == approval.proposal_id);
        let proposal =
            proposal.ok_or(Error::Conflict("proposal_id: that is not the proposal that waits on this entry".into()))?;
        check_standing(&letter, &caller, proposal.revision)?;
        if proposal.ruling.proposed_by.as_ref() == Some(&caller.sub) {
            return Err(Error::Forbidden("a ruling must be approved by someone other than who proposed it".into()));
        }
        apply(&mut turn, &caller, &letter.dispute, &proposal.ruling, false)
            .await
            .map_err(|refused| refused.about(dlq_id))?;
        turn.commit().await
    };
    app.detached(write).await
}

fn check_standing(letter: &DeadLetter, caller: &Caller, revision: Id) -> Result<()> {
    let dispute = &letter.dispute;
    if !dispute.candidates.iter().all(|side| caller.sees(&side.entity)) {
        return Err(Refused::OutOfReach.about(dispute.id));
    }
    if dispute.status != DisputeStatus::Open || letter.revision != revision {
        return Err(Refused::Objection(Objection::Changed).about(dispute.id));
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

async fn propose(turn: &mut Turn<'_>, caller: &Caller, letter: &DeadLetter, ruling: Ruling) -> Result<()> {
    let entry = Entry { kind: EntryKind::Proposal, entity: letter.dispute.held().entity.clone(), ..ruling.entry() };
    let id = turn.note(&caller.sub, entry).act;
    let ruling = Ruling { proposed_by: Some(caller.sub.clone()), ..ruling };
    Ok(store::dead_letters::propose(&mut turn.link, &Proposal { id, revision: letter.revision, ruling }).await?)
}

pub(super) enum Refused {
    Objection(Objection),
    OutOfReach,
    Failed(Error),
}

impl Refused {
    fn about(self, id: Id) -> Error {
        match self {
            Self::Objection(Objection::Invalid(cause)) => Error::Invalid(format!("{cause} (dead letter {id})")),
            Self::Objection(objection) => Error::Conflict(format!("dead letter {id}: {objection}")),
            Self::OutOfReach => {
                Error::Forbidden(format!("dead letter {id}: this reaches outside the token's entities"))
            }
            Self::Failed(error) => error,
        }
    }
}

impl From<Objection> for Refused {
    fn from(objection: Objection) -> Self {
        Self::Objection(objection)
    }
}

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// A trial only finds out whether the ruling could be applied.
async fn apply(
    turn: &mut Turn<'_>,
    caller: &Caller,
    dispute: &Dispute,
    ruling: &Ruling,
    is_trial: bool,
) -> Result<(), Refused> {
    let Some(id) = dispute.line.clone() else {
        return super::telemetry::apply_ruling(turn, caller, dispute, ruling, is_trial).await;
    };
    let stored = turn.lines(vec![&id]).await?;
    let outcome = decide_line(turn, caller, stored.clone(), ruling).await;
    match outcome {
        Ok((draft, lines)) if !is_trial => {
            turn.keep_lines(lines);
            turn.append(draft, Action::Ruling { line: id, ruling: ruling.clone() });
            Ok(())
        }
        // An earlier ruling of the selection may have changed the line, and the cache holds the only copy.
        outcome => {
            turn.keep_lines(stored);
            outcome.map(drop)
        }
    }
}

async fn decide_line(
    turn: &mut Turn<'_>,
    caller: &Caller,
    mut lines: Vec<Line>,
    ruling: &Ruling,
) -> Result<(Draft, Vec<Line>), Refused> {
    let rulebook = turn.rulebook.clone();
    let mut corrected = None;
    if let Some((record, corrections)) = lines[0].to_correct(ruling)? {
        let reread = recall_each(&mut turn.link, vec![record], |recall, record| {
            recall.reread_report(record, corrections.clone(), &rulebook.policy, &rulebook.history)
        });
        corrected = reread.await?.remove(&record);
    }
    let target = corrected.iter().filter_map(|reread| reread.moves_from(&lines[0])).collect();
    lines.extend(turn.lines(target).await?);
    let mut draft = turn.draft(&caller.sub);
    Posting::new(&mut draft, &rulebook.policy, &rulebook.history).rule(ruling, &mut lines, corrected)?;
    if !draft.entities().all(|entity| caller.sees(entity)) {
        return Err(Refused::OutOfReach);
    }
    Ok((draft, lines))
}
