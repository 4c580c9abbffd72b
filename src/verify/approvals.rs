//! Checks that what needed a second person had one, and that they approved just what was proposed.

use super::{
    Finding, differs,
    spill::{Key, Spill},
};
use crate::{
    log::{Act, Action, Entry, EntryKind, Transcript},
    model::Id,
    policy::Document,
};

const WAITING: &[u8] = b"waiting";
const ENDED: &[u8] = b"ended";

/// Rules version 1 logged no more of a proposed ruling than this entry.
pub fn note_older_proposal(act: &Act, entry: &Entry, spill: &mut Spill) -> anyhow::Result<()> {
    match entry.kind {
        EntryKind::Proposal => set_waiting(entry.dlq_id, Some(&summary(entry, &act.actor)), spill),
        // Nor did it let a repair wait, so one that it started may go on.
        EntryKind::Repair => spill.put(Key::OverridingRepair(act.act), b""),
        _ => Ok(()),
    }
}

/// A dead letter has one proposal at a time, so this ends its last.
fn set_waiting(dlq_id: Option<Id>, proposal: Option<&str>, spill: &mut Spill) -> anyhow::Result<()> {
    if let Some(dlq_id) = dlq_id {
        if let Some(last) = spill.get(Key::ProposalOn(dlq_id))? {
            spill.put(Key::Proposal(str::from_utf8(&last)?), ENDED)?;
        }
        spill.put(Key::ProposalOn(dlq_id), proposal.unwrap_or_default().as_bytes())?;
    }
    proposal.map_or(Ok(()), |proposal| spill.put(Key::Proposal(proposal), WAITING))
}

pub fn check(act: &Act, logged: &Transcript, policy: &Document, spill: &mut Spill) -> Result<(), Finding> {
    match &act.action {
        Action::StartRepair(start) if start.override_closed => {
            spill.put(Key::OverridingRepair(start.repair_id), b"")?
        }
        Action::Repair { repair_id, override_closed: true, .. }
            if spill.get(Key::OverridingRepair(*repair_id))?.is_none() =>
        {
            return Err(differs(act.act.0, "it overrides closed periods for a repair that was not started so"));
        }
        _ => {}
    }
    let cause = match (&act.action, act.action.proposed_by()) {
        (Action::Proposal(proposed), _) if proposed.proposed_by() == Some(&act.actor) => {
            return Ok(set_waiting(proposed.decided().map(|it| it.dlq_id()), Some(&in_full(proposed)), spill)?);
        }
        // A note about a proposal rejects or withdraws it.
        (Action::Note, _) => {
            let entry = serde_json::from_str::<Entry>(&logged.entries).ok().filter(|it| it.kind == EntryKind::Proposal);
            return Ok(set_waiting(entry.and_then(|entry| entry.dlq_id), None, spill)?);
        }
        (Action::Proposal(_), _) => "it is a proposal in someone else's name",
        (action, None) if policy.triage.require_approval && action.needs_approval() => {
            "the policy required a second person's approval, and it had none"
        }
        (_, None) => return Ok(()),
        (_, Some(proposer)) if *proposer == act.actor => "it was approved by the person who proposed it",
        (action, Some(proposer)) => {
            let older = action.ruling().map(|ruling| summary(&ruling.entry(), proposer));
            for proposal in [in_full(action)].into_iter().chain(older) {
                if spill.get(Key::Proposal(&proposal))?.as_deref() == Some(WAITING) {
                    return Ok(spill.put(Key::Proposal(&proposal), ENDED)?);
                }
            }
            "it approves something that the log does not show to have been proposed"
        }
    };
    Err(differs(act.act.0, cause))
}

fn in_full(action: &Action) -> String {
    serde_json::to_string(action).expect("acts always serialize")
}

fn summary(entry: &Entry, proposer: &str) -> String {
    serde_json::json!([entry.dlq_id, entry.rule, entry.detail, proposer]).to_string()
}
