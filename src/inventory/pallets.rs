//! Rule 1 where a node gives one event id to several lots, serials or locations.

use itertools::Itertools;
use smallvec::SmallVec;

use super::{Action, Claim, Concern, Line, Report, Slot};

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
        if new.claim.action == Action::Cancel {
            // The cancel of one lot says nothing of a cancel of all.
            let is_narrower = |old: &Claim| old.action == Action::Cancel && !old.describes_the_pallet_of(&new.claim);
            related.retain(|old| !is_narrower(&self.at(*old).claim));
        }
        let is_equal = |old: &Report| old.claim.pallet() == new.claim.pallet();
        let is_described = |old: &Report| new.claim.describes_the_pallet_of(&old.claim);
        let may_be_same = |old: &Report| !new.claim.names_another_pallet_than(&old.claim);
        let any = |fits: &dyn Fn(&Report) -> bool| {
            related.iter().map(|old| self.at(*old)).any(|old| concern.applies_to(old) && fits(old))
        };
        // A later file may have a column that the earlier one lacked.
        let is_resent = |old: &Report| {
            is_equal(old) || (may_be_same(old) && (old.claim.action != Action::Report || old.upload() != new.upload()))
        };
        let is_of_document = !new.claim.extras().document.is_empty();
        let fits: &dyn Fn(&Report) -> bool = match new.claim.action {
            Action::Report => &is_resent,
            // A whole document lists each pallet, and what it no longer has is withdrawn with its earlier version.
            _ if is_of_document && new.claim.extras().next_event_id.is_empty() => &is_equal,
            Action::Correct if any(&is_equal) => &is_equal,
            _ if is_of_document => &is_described,
            _ if any(&is_described) => &is_described,
            Action::Cancel if new.ruled().is_none() || any(&may_be_same) => &may_be_same,
            // It corrects the lot itself, or a person has ruled that it is meant for these.
            Action::Correct | Action::Cancel => return,
        };
        related.retain(|old| fits(self.at(*old)));
    }

    /// Whether a correction could be meant for several pallets of its event id, or a cancel names none of them.
    pub(super) fn is_unsure_of_pallet(&self, slot: Slot, mut related: SmallVec<[Slot; 4]>) -> bool {
        related.retain(|old| Concern::Holders.applies_to(self.at(*old)));
        let has_pallets = related.iter().any(|old| self.at(*old).claim.action != Action::Cancel);
        self.keep_same_pallet(slot, &mut related, Concern::Holders);
        match self.at(slot).claim.action {
            Action::Report => false,
            Action::Correct => {
                !related.iter().map(|old| self.at(*old).claim.pallet()).all_equal()
                    || self.has_unlisted_line(self.at(slot))
            }
            Action::Cancel => has_pallets && related.is_empty(),
        }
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
