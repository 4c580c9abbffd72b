//! Checks that what needed a second person had one, and that they approved just what was proposed.

use super::{
    Finding, differs,
    spill::{Key, Spill},
};
use crate::{
    log::{Act, Action, Entry, EntryKind},
    policy::Document,
};

const WAITING: &[u8] = b"waiting";

/// Rules version 1 logged no more of a proposed ruling than this entry.
pub fn note_older_proposal(act: &Act, entry: &Entry, spill: &mut Spill) -> anyhow::Result<()> {
    if entry.kind == EntryKind::Proposal {
        spill.put(Key::Proposal(&summary(entry, &act.actor)), WAITING)?;
    }
    Ok(())
}

pub fn check(act: &Act, policy: &Document, spill: &mut Spill) -> Result<(), Finding> {
    let cause = match (&act.action, act.action.proposed_by()) {
        (Action::Proposal(proposed), _) if proposed.proposed_by() == Some(&act.actor) => {
            return Ok(spill.put(Key::Proposal(&in_full(proposed)), WAITING)?);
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
                    return Ok(spill.put(Key::Proposal(&proposal), b"approved")?);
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
