//! Follows the rows of triage, which later acts change in place: dead letters, proposals and repairs.

use super::spill::{Key, Spill};
use crate::{
    log::{
        Act, Action, AskedRepair, Entry, EntryKind, RULES_VERSION, RepairStart, Sealed, StoredDispute, StoredProposal,
    },
    model::Id,
    store::derived::Implied,
    time::Instant,
};

pub struct Queue(Spill);

impl Queue {
    pub fn new() -> anyhow::Result<Self> {
        Spill::new().map(Self)
    }

    /// Its revision, when it was opened, and its watermark.
    fn dead_letter(&mut self, id: Id) -> anyhow::Result<Option<(Id, Instant, Option<Instant>)>> {
        Ok(self.0.get(Key::DeadLetter(id))?.map(|json| serde_json::from_slice(&json)).transpose()?)
    }

    fn keep(&mut self, it: &StoredDispute) -> anyhow::Result<()> {
        self.0.put(Key::DeadLetter(it.dispute.id), &serde_json::to_vec(&(it.revision, it.opened_at, it.watermark))?)
    }

    /// Adds the rows that the act leaves to those that it carried over.
    pub fn follow(
        &mut self,
        Implied { sealed, dead_letters, proposals, repairs, .. }: &mut Implied,
    ) -> anyhow::Result<()> {
        dead_letters.iter().try_for_each(|letter| self.keep(letter))?;
        for dispute in std::mem::take(&mut sealed.disputes) {
            let earlier = self.dead_letter(dispute.id)?.map(|(_, opened_at, watermark)| (opened_at, watermark));
            let letter = StoredDispute::after(&sealed.act, dispute.watermark, earlier, dispute);
            self.keep(&letter)?;
            dead_letters.push(letter);
        }
        if sealed.act.rules_version == RULES_VERSION {
            proposals.extend(self.proposal_after(sealed)?);
            repairs.extend(asked_repair(&sealed.act));
        }
        Ok(())
    }

    /// A proposed ruling is stored until it is approved, rejected, withdrawn or replaced.
    fn proposal_after(&mut self, sealed: &Sealed) -> anyhow::Result<Option<(Id, Option<StoredProposal>)>> {
        let ended = match &sealed.act.action {
            Action::Proposal(proposed) => {
                let Some(ruling) = proposed.decided() else { return Ok(None) };
                let (id, revision) = (sealed.act.act, self.dead_letter(ruling.dlq_id())?.unwrap_or_default().0);
                return Ok(Some((ruling.dlq_id(), Some(StoredProposal { id, revision, ruling }))));
            }
            Action::Note => {
                let entry: Entry = serde_json::from_str(&sealed.entries[0].lines)?;
                entry.dlq_id.filter(|_| entry.kind == EntryKind::Proposal)
            }
            action => action.decided().filter(|it| it.proposed_by().is_some()).map(|it| it.dlq_id()),
        };
        Ok(ended.map(|dlq_id| (dlq_id, None)))
    }
}

/// A repair gets its row when it is proposed, or started without a proposal.
fn asked_repair(act: &Act) -> Option<AskedRepair> {
    let action = if let Action::Proposal(proposed) = &act.action { proposed } else { &act.action };
    let Action::StartRepair(start) = action else { return None };
    let asked = || AskedRepair { actor: act.actor.clone(), start: RepairStart { proposed_by: None, ..start.clone() } };
    (start.repair_id == act.act).then(asked)
}
