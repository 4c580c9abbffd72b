//! A person's decision on a dead letter, turned into facts about its reports.

use bigdecimal::BigDecimal;
use foldhash::HashSet;
use itertools::Itertools;

use super::{Action, Circumstances, Line, Report, ReportIndex, Ruled, Slot, Verdict};
use crate::model::{Id, Objection, canonical_unit};

pub(super) type Rulings = Vec<(Slot, Ruled)>;

impl Line {
    pub fn enact_all(&mut self, act: Id, rulings: Rulings) {
        for (slot, ruled) in rulings {
            self.enact(slot, act, ruled);
        }
    }

    pub fn enact(&mut self, slot: Slot, act: Id, ruled: Ruled) {
        let report = self.at_mut(slot);
        let (verdict, was_held_back) = (report.verdict(), report.set_aside && report.reason().is_some());
        let replaced_by = report.standing.against.filter(|_| verdict == Verdict::Replaced);
        let circumstances = report.circumstances_mut();
        circumstances.rulings.push((act, ruled));
        let is_dropped = matches!(ruled, Ruled::Discarded | Ruled::Withdrawn);
        if (matches!(verdict, Verdict::ClosedPeriod | Verdict::UnknownPallet) && was_held_back)
            || (verdict == Verdict::NotAdmitted && is_dropped)
        {
            circumstances.kept_out = Some(verdict);
        }
        if is_dropped {
            self.set_aside(slot, if ruled == Ruled::Discarded { Verdict::Discarded } else { Verdict::Withdrawn }, None);
            if ruled == Ruled::Withdrawn && !self.at(slot).claim.event_id.is_empty() {
                self.pass_on_event_id(slot);
                self.restore_what_was_corrected(slot, replaced_by);
            }
        } else if was_held_back {
            self.at_mut(slot).set_aside = false;
            self.judge(slot, Verdict::Joined, None);
            if self.at(slot).claim.action != Action::Report && matches!(ruled, Ruled::Books | Ruled::Counts) {
                self.replace_earlier(slot, &mut ReportIndex::default());
            }
        }
    }

    /// A corrected file's row waits for reusing the id of the row that it corrects, until that one is withdrawn.
    fn pass_on_event_id(&mut self, withdrawn: Slot) {
        let waits =
            |report: &Report| report.verdict() == Verdict::ReusedId && report.standing.against == Some(withdrawn);
        let waiting = self.slots().filter(|(_, report)| waits(report)).map(|(slot, _)| slot).collect_vec();
        let Some((&first, others)) = waiting.split_first() else { return };
        self.let_in(first);
        others.iter().for_each(|other| self.set_aside(*other, Verdict::ReusedId, Some(first)));
    }

    /// Whether its file's replacement has anything to withdraw. What is corrected could otherwise stand again later.
    pub fn may_be_withdrawn(&self, report: &Report) -> bool {
        let replaced_by =
            report.standing.against.filter(|_| report.verdict() == Verdict::Replaced).map(|slot| self.at(slot));
        let is_corrected =
            replaced_by.is_some_and(|it| it.claim.action == Action::Correct && it.upload() != report.upload());
        report.claim.action != Action::Cancel && (!report.set_aside || report.reason().is_some() || is_corrected)
    }

    /// Without the file that brought a correction, an earlier file's word stands again, unless a later correction
    /// does. A document is withdrawn in all its versions.
    fn restore_what_was_corrected(&mut self, withdrawn: Slot, replaced_by: Option<Slot>) {
        let correction = self.at(withdrawn);
        if correction.claim.action != Action::Correct || !correction.claim.extras().document.is_empty() {
            return;
        }
        let was_corrected = |report: &Report| {
            (report.verdict(), report.standing.against) == (Verdict::Replaced, Some(withdrawn))
                && report.upload() != correction.upload()
                && report.claim.action != Action::Cancel
                && report.claim.fault().is_none()
        };
        let earlier = self.slots().filter(|(_, report)| was_corrected(report));
        // One that came after the correction is from the file that takes its place.
        let latest = earlier.max_by_key(|(slot, report)| (*slot > withdrawn, report.claim.action == Action::Correct));
        match (latest, replaced_by) {
            (Some((slot, _)), None) => self.let_in(slot),
            (Some((slot, _)), later) => self.set_aside(slot, Verdict::Replaced, later),
            (None, _) => {}
        }
    }

    fn let_in(&mut self, slot: Slot) {
        let is_unsettled = self.at(slot).claim.extras().second_pass.is_some();
        self.at_mut(slot).set_aside = false;
        self.judge(slot, if is_unsettled { Verdict::RepeatedHour } else { Verdict::Joined }, None);
    }

    /// Takes back what one act ruled. False if it ruled nothing here. The line must then be replayed.
    pub fn forget_ruling(&mut self, act: Id) -> bool {
        let is_of_act = |(ruled_in, _): &(Id, Ruled)| *ruled_in == act;
        let ruled = self.reports.iter_mut().filter(|report| report.circumstances().rulings.iter().any(is_of_act));
        let forgotten = ruled.map(|report| {
            // A difference that came to nothing left the report overruled, with a note of what it covers.
            if report.circumstances().rulings.first().is_some_and(is_of_act)
                || report.circumstances().rulings.contains(&(act, Ruled::BooksInOpenPeriod))
            {
                report.forget_posting();
            }
            let circumstances = report.circumstances_mut();
            circumstances.rulings.retain(|ruling| !is_of_act(ruling));
            circumstances.kept_out.take_if(|_| circumstances.rulings.is_empty());
            report.id()
        });
        let forgotten: HashSet<Id> = forgotten.collect();
        for report in self.reports.iter_mut().filter(|report| report.bears_a_posting()) {
            let Circumstances { covers, stays_beside, .. } = report.circumstances_mut();
            [covers, stays_beside].into_iter().for_each(|ids| ids.retain(|id| !forgotten.contains(id)));
        }
        !forgotten.is_empty()
    }

    /// The bookings that a report's dispute stands against, for each of these reports.
    pub fn rivals_of(&self, held: &[Slot]) -> Vec<Slot> {
        let lists = held.iter().unique_by(|slot| self.at(**slot).standing.listed_by.unwrap_or(**slot));
        let rivals = lists.flat_map(|slot| self.counterparts(*slot)).copied().unique();
        rivals.filter(|slot| held.binary_search(slot).is_err()).collect()
    }
}

/// The reports of one dead letter.
pub struct Sides {
    pub held: Vec<Slot>,
    pub(super) rivals: Vec<Slot>,
    pub(super) chosen: Option<Slot>,
}

impl Sides {
    pub fn of(line: &Line, dlq_id: Id, report_id: Option<Id>) -> Result<Self, Objection> {
        let held = line.slots().filter(|(_, report)| report.standing.dispute == Some(dlq_id));
        let held: Vec<Slot> = held.map(|(slot, _)| slot).collect();
        if held.is_empty() {
            return Err(Objection::Changed);
        }
        let mut rivals = line.rivals_of(&held);
        let chosen = report_id.map(|id| {
            let not_a_candidate = || Objection::Invalid(format!("report_id: {id} is not a candidate of this entry"));
            let slot = line.slot_of(id).ok_or_else(not_a_candidate)?;
            let report = line.at(slot);
            match report.verdict() {
                _ if held.contains(&slot) || rivals.contains(&slot) => {}
                _ if report.claim.event_type != line.at(held[0]).claim.event_type => return Err(not_a_candidate()),
                // An earlier ruling of the same selection has regrouped the line.
                Verdict::Won if line.reports.iter().any(|it| it.ruled().is_some()) => rivals.push(slot),
                _ if report.ruled().is_some() => return Err(Objection::Changed),
                _ => return Err(not_a_candidate()),
            }
            Ok(slot)
        });
        Ok(Self { chosen: chosen.transpose()?, held, rivals })
    }

    /// In order of slot.
    pub fn all(&self) -> Vec<Slot> {
        self.held.iter().chain(&self.rivals).copied().sorted_unstable().collect()
    }

    pub fn chosen_or_only(&self) -> Result<Slot, Objection> {
        let only = self.held.iter().exactly_one().ok().copied();
        self.chosen.or(only).ok_or_else(|| Objection::Invalid("report_id: name the candidate to correct".into()))
    }

    pub fn discard(&self) -> Rulings {
        self.chosen
            .map_or(self.held.clone(), |chosen| vec![chosen])
            .into_iter()
            .map(|slot| (slot, Ruled::Discarded))
            .collect()
    }

    /// Books the chosen report's side in place of the other.
    pub fn pick_winner(&self, line: &Line) -> Result<Rulings, Objection> {
        let winner = self.chosen.ok_or_else(|| Objection::Invalid("report_id: name the candidate that wins".into()))?;
        let (chosen, is_held) = (line.at(winner), self.held.contains(&winner));
        if chosen.verdict() == Verdict::ListedId {
            let ways = "correct its sku_id, discard it, or book it separately";
            return Err(Objection::Invalid(format!("action: the other account is on another line, so {ways}")));
        }
        let is_of_side = |slot: &Slot| line.at(*slot).claim.account() == chosen.claim.account();
        let (side, mut losers): (Vec<_>, Vec<_>) = match is_held {
            true => self.held.iter().copied().partition(is_of_side),
            false => (
                self.rivals.iter().copied().filter(|slot| line.at(*slot).verdict() == Verdict::Won).collect(),
                self.held.clone(),
            ),
        };
        let mut rulings =
            side.iter().map(|slot| Ok((*slot, self.to_book(line, *slot)?))).collect::<Result<Rulings, _>>()?;
        // A correction or a cancel takes the place of what it names by itself.
        let names_its_rivals =
            chosen.set_aside && chosen.claim.action != Action::Report && chosen.verdict() != Verdict::UnknownPallet;
        if is_held && !names_its_rivals {
            // What the winner's account has confirmed is no part of what it contests.
            let agreed = line.confirmed_by_account_of(chosen);
            let is_same_movement = |rival: &Report| {
                rival.claim.event_type == chosen.claim.event_type || chosen.verdict() == Verdict::UnknownType
            };
            let is_contested = |slot: &&Slot| {
                !agreed.contains(slot) && !line.at(**slot).set_aside && is_same_movement(line.at(**slot))
            };
            let rivals = self.rivals.iter().filter(is_contested);
            losers.extend(rivals.filter(|slot| !chosen.verdict().is_leftover() || !is_of_side(slot)));
        }
        rulings.extend(losers.into_iter().map(|slot| {
            let loser = line.at(slot);
            let can_join = loser.claim.event_type == chosen.claim.event_type
                && chosen.claim.action != Action::Cancel
                && loser.known_moment().is_some()
                && (loser.claim.action == Action::Report || !loser.set_aside);
            (slot, if can_join { Ruled::Joins(winner) } else { Ruled::Discarded })
        }));
        Ok(rulings)
    }

    /// The held reports that tell a movement of their own, and not one that another held account tells too.
    pub(super) fn own_movements(&self, line: &Line) -> Vec<Slot> {
        let leading = self.held.iter().copied().filter(|slot| !line.at(*slot).standing.follows);
        let accounts = leading.into_group_map_by(|slot| line.at(*slot).claim.account()).into_values();
        let accounts = accounts.sorted_by_key(|slots| (std::cmp::Reverse(line.at(slots[0]).claim.trust), slots[0]));
        accounts
            .unique_by(|slots| (sum(line, slots), canonical_unit(line.at(slots[0]).uom()), line.at(slots[0]).entity()))
            .flatten()
            .collect()
    }

    /// Adds the held reports to what is booked.
    pub fn separate(&self, line: &Line) -> Result<Rulings, Objection> {
        // The booked side is fixed too, or the newly booked one could now put it in doubt.
        let booked = self
            .rivals
            .iter()
            .copied()
            .filter(|slot| line.at(*slot).verdict() == Verdict::Won && line.at(*slot).booked_by_ruling().is_none());
        booked.chain(self.own_movements(line)).map(|slot| Ok((slot, self.to_book(line, slot)?))).collect()
    }

    /// A report that only reuses or mistakes the id of one that is not booked takes its chances in matching.
    fn to_book(&self, line: &Line, slot: Slot) -> Result<Ruled, Objection> {
        check_bookable(line, slot)?;
        let report = line.at(slot);
        let is_about_an_id = matches!(
            report.verdict(),
            Verdict::ReusedId
                | Verdict::OutOfReach
                | Verdict::UnknownOriginal
                | Verdict::UnknownPallet
                | Verdict::SentAgain
        );
        let rival_is_booked = report.standing.against.is_some_and(|rival| line.at(rival).verdict() == Verdict::Won);
        Ok(match report.ruled() {
            Some(Ruled::BooksInOpenPeriod) => Ruled::BooksInOpenPeriod,
            _ if is_about_an_id && !rival_is_booked => Ruled::Counts,
            _ => Ruled::Books,
        })
    }
}

pub(super) fn sum(line: &Line, slots: &[Slot]) -> BigDecimal {
    slots.iter().map(|slot| line.at(*slot).quantity().wide()).sum()
}

pub(super) fn check_bookable(line: &Line, slot: Slot) -> Result<(), Objection> {
    let report = line.at(slot);
    if report.claim.fault().is_none() && (report.known_moment().is_some() || report.claim.action == Action::Cancel) {
        return Ok(());
    }
    Err(Objection::Invalid(format!(
        "action: report {} cannot be booked as it stands; correct its fields or discard it",
        report.id()
    )))
}
