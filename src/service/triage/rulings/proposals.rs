//! Rulings that wait for a second person. An entry has at most one, and it lapses when the entry changes.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Decider, RulingCounts, about, check_note, check_standing, command, find_selection};
use crate::{
    engine::Command,
    log::{Action, Decided, Entry, EntryKind, StoredProposal},
    model::Id,
    service::{
        App, Error, Result,
        access::Caller,
        paging::{NoFilter, Page, Paging},
        triage::dead_letters::DeadLetterView,
    },
    store::{self, Conn, dead_letters::DeadLetter},
    writer::{Transaction, Trial},
};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    /// The `id` of the entry's `proposal`.
    pub proposal_id: Id,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SelectedProposal {
    pub dlq_id: Id,
    /// The `id` of the entry's `proposal`.
    pub proposal_id: Id,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"proposals": [{"dlq_id": "7", "proposal_id": "1050"}]}))]
pub struct Approvals {
    #[schema(min_items = 1, max_items = 1000)]
    pub proposals: Vec<SelectedProposal>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"proposals": [{"dlq_id": "7", "proposal_id": "1050"}], "note": "the dock's log has one truck"}))]
pub struct Rejections {
    #[schema(min_items = 1, max_items = 1000)]
    pub proposals: Vec<SelectedProposal>,
    pub note: String,
}

#[derive(Default, Serialize, ToSchema)]
pub struct RejectionCounts {
    /// Other people's proposals.
    pub rejected: usize,
    /// The caller's own.
    pub withdrawn: usize,
}

impl Approval {
    pub fn on(self, dlq_id: Id) -> Approvals {
        Approvals { proposals: vec![SelectedProposal { dlq_id, proposal_id: self.proposal_id }] }
    }
}

/// Only its author can replace a proposal that waits.
pub(super) async fn propose(
    tx: &mut Transaction,
    caller: &Caller,
    rulings: Vec<(DeadLetter, Decided)>,
) -> Result<RulingCounts> {
    let waiting = waiting_on(&mut tx.conn, rulings.iter().map(|(letter, _)| letter).collect()).await?;
    if let Some(StoredProposal { ruling, .. }) = waiting.iter().flatten().find(|it| !is_own(it, caller)) {
        let (id, author) = (ruling.dlq_id(), ruling.proposed_by().unwrap_or_default());
        return Err(Error::Conflict(format!(
            "dead letter {id}: a proposal of {author} waits on it; approve or reject that first"
        )));
    }
    let (proposed, mut trial) = (rulings.len(), Trial::new(*tx.head(), tx.rulebook.clone()));
    for (letter, ruling) in rulings {
        // Each can be approved on its own, so each must work on its own.
        trial.forget();
        let tried = trial.decide(&mut tx.conn, command(caller, &letter.dispute, &ruling)).await;
        tried.map_err(|error| about(ruling.dlq_id(), error))?;
        let ruling = ruling.into_proposal_of(&caller.sub);
        let proposal = Action::Proposal(command(caller, &letter.dispute, &ruling).action.into());
        let id = tx.execute(Command::noted(&caller.sub, proposal, entry_about(&letter, ruling.entry()))).await?.act;
        store::proposals::put(&mut tx.conn, &StoredProposal { id, revision: letter.revision, ruling }).await?;
    }
    Ok(RulingCounts { proposed, ..RulingCounts::default() })
}

/// All of the selection takes effect, or none of it. A dry run is open to the proposals' author too.
pub async fn approve(app: &Arc<App>, caller: Caller, request: Approvals, dry_run: bool) -> Result<RulingCounts> {
    let rulings_of = |found: Vec<(DeadLetter, StoredProposal)>| -> Vec<_> {
        found.into_iter().map(|(letter, proposal)| (letter, proposal.ruling)).collect()
    };
    if dry_run {
        let mut view = app.read().await?;
        let rulings = rulings_of(find(&mut view.conn, &caller, request.proposals).await?);
        return Decider::trial(&mut view).decide_all(&caller, &rulings).await;
    }
    app.write(move |tx| {
        Box::pin(async move {
            let found = find(&mut tx.conn, &caller, request.proposals).await?;
            if found.iter().any(|(_, proposal)| is_own(proposal, &caller)) {
                return Err(Error::Forbidden("a ruling must be approved by someone other than who proposed it".into()));
            }
            let ids = found.iter().map(|(letter, _)| letter.dispute.id).collect_vec();
            store::proposals::remove(&mut tx.conn, &ids).await?;
            Decider::Write(tx).decide_all(&caller, &rulings_of(found)).await
        })
    })
    .await
}

pub async fn reject(app: &Arc<App>, caller: Caller, request: Rejections) -> Result<RejectionCounts> {
    check_note(&request.note)?;
    app.write(move |tx| {
        Box::pin(async move {
            let (found, mut counts) =
                (find(&mut tx.conn, &caller, request.proposals).await?, RejectionCounts::default());
            for (letter, proposal) in &found {
                let (count, outcome) = match is_own(proposal, &caller) {
                    true => (&mut counts.withdrawn, "withdrawn"),
                    false => (&mut counts.rejected, "rejected"),
                };
                *count += 1;
                let detail = Some(format!("proposal {} is {outcome}: {}", proposal.id, request.note));
                let entry = Entry { rule: outcome.into(), detail, ..proposal.ruling.entry() };
                tx.note(&caller.sub, entry_about(letter, entry)).await?;
            }
            let ids = found.iter().map(|(letter, _)| letter.dispute.id).collect_vec();
            store::proposals::remove(&mut tx.conn, &ids).await?;
            Ok(counts)
        })
    })
    .await
}

/// The entries on which a proposal waits that the caller could approve or has made.
pub async fn list(app: Arc<App>, caller: Caller, _: NoFilter, paging: Paging) -> Result<Page<DeadLetterView>> {
    let (mut view, wanted) = (app.read().await?, paging.limit() + 1);
    let (mut after, mut found) = (Some(paging.key("proposals")?.unwrap_or_default()), Vec::new());
    while let Some(id) = after.filter(|_| found.len() < wanted) {
        let ids = store::proposals::entries_after(&mut view.conn, id, wanted).await?;
        after = ids.get(wanted - 1).copied();
        let mut letters = store::dead_letters::by_ids(&mut view.conn, &ids).await?;
        letters.retain(|letter| letter.dispute.candidates.iter().all(|side| caller.sees(&side.entity)));
        let waiting = waiting_on(&mut view.conn, letters.iter().collect()).await?;
        found.extend(letters.into_iter().zip(waiting).filter_map(|(letter, proposal)| proposal.map(|_| letter)));
    }
    let mut page = Page::cut(found, paging.limit(), "proposals", |last| last.dispute.id);
    let letters = std::mem::take(&mut page.items);
    Ok(page.with(view.show_dead_letters(&caller, letters).await?))
}

/// For each entry, the proposal that was made on its present revision.
pub async fn waiting_on(conn: &mut Conn, letters: Vec<&DeadLetter>) -> Result<Vec<Option<StoredProposal>>> {
    let ids = letters.iter().map(|letter| letter.dispute.id).collect_vec();
    let mut stored = store::proposals::on(conn, &ids).await?;
    Ok(letters.iter().map(|it| stored.remove(&it.dispute.id).filter(|found| found.revision == it.revision)).collect())
}

/// Fails unless each is the proposal that waits on its entry.
async fn find(
    conn: &mut Conn,
    caller: &Caller,
    mut selected: Vec<SelectedProposal>,
) -> Result<Vec<(DeadLetter, StoredProposal)>> {
    selected.sort_by_key(|it| it.dlq_id);
    let ids = selected.iter().map(|it| it.dlq_id).collect_vec();
    let letters = find_selection(conn, caller, "proposals", ids.clone()).await?;
    let mut stored = store::proposals::on(conn, &ids).await?;
    let found = letters.into_iter().zip(selected).map(|(letter, SelectedProposal { dlq_id, proposal_id })| {
        let proposal = stored.remove(&dlq_id).filter(|proposal| proposal.id == proposal_id);
        let gone = || Error::Conflict(format!("dead letter {dlq_id}: that proposal no longer waits on it"));
        let proposal = proposal.ok_or_else(gone)?;
        // An entry's status cannot change while its revision stays.
        check_standing(&letter, caller, proposal.revision, letter.dispute.status)?;
        Ok((letter, proposal))
    });
    found.collect()
}

fn entry_about(letter: &DeadLetter, entry: Entry) -> Entry {
    Entry { kind: EntryKind::Proposal, entity: letter.dispute.held().entity.clone(), ..entry }
}

fn is_own(proposal: &StoredProposal, caller: &Caller) -> bool {
    proposal.ruling.proposed_by() == Some(caller.sub.as_str())
}
