//! Rule 1 where a node gives one event id to several lots, serials or locations.

use itertools::Itertools;
use smallvec::SmallVec;

use super::{Action, Claim, Concern, Line, Report, Slot, Verdict};

/// A dead letter shows no more of an event id's pallets than this.
const MOST_SHOWN: usize = 20;

impl Claim {
    /// Whether both name a lot, a serial or a location, and not the same one.
    pub fn names_another_pallet_than(&self, other: &Self) -> bool {
        self.pallet().into_iter().zip(other.pallet()).any(|(own, its)| own != its && !own.is_empty() && !its.is_empty())
    }

    /// Whether all that it says of its pallet is true of the other's.
    fn describes_the_pallet_of(&self, other: &Self) -> bool {
        self.pallet().into_iter().zip(other.pallet()).all(|(own, its)| own.is_empty() || own == its)
    }
}

impl Line {
    /// Of the reports with its event id, keeps those that are about the same pallet as the one in `slot`.
    pub(super) fn keep_same_pallet(&self, slot: Slot, related: &mut SmallVec<[Slot; 4]>, concern: Concern) {
        let new = self.at(slot);
        let is_equal = |old: &Report| old.claim.pallet() == new.claim.pallet();
        let is_described = |old: &Report| new.claim.describes_the_pallet_of(&old.claim);
        let may_be_same = |old: &Report| !new.claim.names_another_pallet_than(&old.claim);
        // A later file may have a column that the earlier one lacked.
        let is_resent = |old: &Report| {
            is_equal(old) || (may_be_same(old) && (old.claim.action != Action::Report || old.upload() != new.upload()))
        };
        related.retain(|old| match (self.at(*old), new.claim.action) {
            // The cancel of one lot says nothing of a cancel of all.
            (old, Action::Cancel) if old.claim.action == Action::Cancel => {
                old.claim.describes_the_pallet_of(&new.claim)
            }
            // One file's corrections of several lots leave each other alone.
            (old, Action::Correct) if old.claim.action == Action::Correct => {
                is_equal(old) || old.upload() != new.upload()
            }
            _ => true,
        });
        let any = |fits: &dyn Fn(&Report) -> bool| {
            related.iter().map(|old| self.at(*old)).any(|old| concern.applies_to(old) && fits(old))
        };
        let (extras, was_unsure) = (new.claim.extras(), new.circumstances().kept_out == Some(Verdict::UnknownPallet));
        let fits: &dyn Fn(&Report) -> bool = match new.claim.action {
            Action::Report => &is_resent,
            // A whole document lists each pallet. Where it was in doubt, the ruling says what else gives way.
            _ if was_unsure || (!extras.document.is_empty() && extras.next_event_id.is_empty()) => &is_equal,
            Action::Correct if any(&is_equal) => &is_equal,
            _ if any(&is_described) => &is_described,
            // It corrects the lot itself.
            Action::Correct if extras.document.is_empty() && !any(&may_be_same) => return,
            Action::Correct | Action::Cancel => &may_be_same,
        };
        related.retain(|old| fits(self.at(*old)));
    }

    /// The pallets of its event id that a correction or a cancel may be meant for, if that is in doubt.
    pub(super) fn pallets_in_doubt(&self, slot: Slot, mut related: SmallVec<[Slot; 4]>) -> Option<Box<[Slot]>> {
        related.retain(|old| Concern::Holders.applies_to(self.at(*old)));
        let (new, mut meant) = (self.at(slot), related.clone());
        self.keep_same_pallet(slot, &mut meant, Concern::Holders);
        related.retain(|old| self.at(*old).claim.action != Action::Cancel);
        // With another lot and another quantity, it may as well be of a pallet that has yet to arrive.
        let is_unlike = |old: &Claim| {
            old.action != Action::Cancel
                && new.claim.names_another_pallet_than(old)
                && new.claim.quantity != old.quantity
        };
        let mut claims = meant.iter().map(|old| &self.at(*old).claim);
        let is_in_doubt = match new.claim.action {
            Action::Report => false,
            Action::Correct => {
                !claims.clone().map(Claim::pallet).all_equal() || claims.any(is_unlike) || self.has_unlisted_line(new)
            }
            Action::Cancel => meant.is_empty() && !related.is_empty(),
        };
        is_in_doubt.then(|| related.into_iter().take(MOST_SHOWN).collect())
    }

    /// Lines of one product and lot are told apart by their order, which a change that leaves some out does not show.
    fn has_unlisted_line(&self, change: &Report) -> bool {
        let (claim, next) = (&change.claim, &change.claim.extras().next_event_id);
        let is_unlisted = |old: &Report| {
            old.claim.event_id == *next
                && !old.set_aside
                && old.claim.account() == claim.account()
                && claim.describes_the_pallet_of(&old.claim)
        };
        !next.is_empty() && self.reports.iter().any(is_unlisted)
    }
}
