//! A person's decision on a dead letter, turned into facts about its reports.

use itertools::Itertools;

use super::{Action, Line, ReportIndex, Ruled, Slot, Verdict, decide::rank};
use crate::{
    model::{Id, Objection},
    policy::LineSettings,
};

impl Line {
    pub fn enact_all(&mut self, act: Id, rulings: Vec<(Slot, Ruled)>) {
        for (slot, ruled) in rulings {
            self.enact(slot, act, ruled);
        }
    }

    pub fn enact(&mut self, slot: Slot, act: Id, ruled: Ruled) {
        let verdict = self.at(slot).verdict();
        let circumstances = self.at_mut(slot).circumstances_mut();
        circumstances.rulings.push((act, ruled));
        if verdict == Verdict::ClosedPeriod || (verdict == Verdict::NotAdmitted && ruled == Ruled::Discarded) {
            circumstances.kept_out = Some(verdict);
        }
        let report = self.at(slot);
        let was_held_back = report.set_aside && report.reason().is_some();
        if ruled == Ruled::Discarded {
            self.set_aside(slot, Verdict::Discarded, None);
        } else if was_held_back {
            self.at_mut(slot).set_aside = false;
            self.judge(slot, Verdict::Joined, None);
            if self.at(slot).claim.action != Action::Report {
                self.replace_earlier(slot, &mut ReportIndex::default());
            }
        }
    }
}

/// The reports of one dead letter.
pub struct Sides {
    pub held: Vec<Slot>,
    rivals: Vec<Slot>,
    chosen: Option<Slot>,
}

impl Sides {
    pub fn of(line: &Line, dlq_id: Id, report_id: Option<Id>) -> Result<Self, Objection> {
        let held = line.slots().filter(|(_, report)| report.standing.dispute == Some(dlq_id));
        let held: Vec<Slot> = held.map(|(slot, _)| slot).collect();
        if held.is_empty() {
            return Err(Objection::Changed);
        }
        let rivals = held.iter().filter_map(|slot| line.at(*slot).standing.against).unique();
        let rivals: Vec<Slot> = rivals.filter(|slot| held.binary_search(slot).is_err()).collect();
        let chosen = report_id.map(|id| {
            let slot = line.slot_of(id).filter(|slot| held.contains(slot) || rivals.contains(slot));
            slot.ok_or_else(|| Objection::Invalid(format!("report_id: {id} is not a candidate of this entry")))
        });
        Ok(Self { chosen: chosen.transpose()?, held, rivals })
    }

    pub fn chosen_or_only(&self) -> Result<Slot, Objection> {
        let only = self.held.iter().exactly_one().ok().copied();
        self.chosen.or(only).ok_or_else(|| Objection::Invalid("report_id: name the candidate to correct".into()))
    }

    pub fn discard(&self) -> Result<Vec<(Slot, Ruled)>, Objection> {
        let slots = self.chosen.map_or(self.held.clone(), |chosen| vec![chosen]);
        Ok(slots.into_iter().map(|slot| (slot, Ruled::Discarded)).collect())
    }

    pub fn pick_winner(&self, line: &Line) -> Result<Vec<(Slot, Ruled)>, Objection> {
        let winner = self.chosen.ok_or_else(|| Objection::Invalid("report_id: name the candidate that wins".into()))?;
        check_bookable(line, winner)?;
        let claim = &line.at(winner).claim;
        let mut rulings = vec![(winner, Ruled::Books)];
        if line.at(winner).set_aside && claim.action != Action::Report {
            return Ok(rulings);
        }
        // A movement that loses goes over whole, or what is left of it would be booked a second time.
        let of_rivals = line.slots().filter(|(slot, report)| {
            let lead = report.standing.lead;
            let follows = report.verdict() == Verdict::Joined || lead != line.at(winner).standing.lead;
            self.rivals.contains(slot) || (follows && self.rivals.contains(&lead))
        });
        let same_key = of_rivals.filter(|(_, report)| report.claim.event_type == claim.event_type);
        for slot in self.held.iter().copied().chain(same_key.map(|(slot, _)| slot)).filter(|slot| *slot != winner) {
            let loser = line.at(slot);
            let can_join = loser.claim.event_type == claim.event_type
                && loser.known_moment().is_some()
                && (loser.claim.action == Action::Report || !loser.set_aside);
            rulings.push((slot, if can_join { Ruled::Joins(winner) } else { Ruled::Discarded }));
        }
        Ok(rulings)
    }

    pub fn separate(&self, line: &Line, settings: &LineSettings) -> Result<Vec<(Slot, Ruled)>, Objection> {
        // Where a whole movement is held, its lead books it, and what its reports dispute among themselves stays open.
        let is_side = |slot: &Slot| match line.at(*slot).verdict() {
            Verdict::NoCommonNode | Verdict::Late | Verdict::DaySkew => line.at(*slot).standing.lead == *slot,
            _ => true,
        };
        let by_rank = self
            .held
            .iter()
            .copied()
            .filter(is_side)
            .sorted_by(|a, b| rank(line.at(*a), line.at(*b), settings.tie_break));
        let mut movements: Vec<Vec<Slot>> = Vec::new();
        for slot in by_rank {
            check_bookable(line, slot)?;
            let claim = &line.at(slot).claim;
            let fits =
                |other: &Slot| line.at(*other).claim.node != claim.node && line.at(*other).claim.agrees_with(claim);
            match movements.iter_mut().find(|members| members.iter().all(fits)) {
                Some(members) => members.push(slot),
                None => movements.push(vec![slot]),
            }
        }
        // The booked side is fixed too, or the newly booked one could now put it in doubt.
        let booked = self.rivals.iter().filter(|slot| line.at(**slot).verdict() == Verdict::Won);
        let mut rulings: Vec<_> = booked.map(|slot| (*slot, Ruled::Books)).collect();
        for members in movements {
            rulings.push((members[0], Ruled::Books));
            rulings.extend(members[1..].iter().map(|slot| (*slot, Ruled::Joins(members[0]))));
        }
        Ok(rulings)
    }
}

fn check_bookable(line: &Line, slot: Slot) -> Result<(), Objection> {
    let report = line.at(slot);
    if report.claim.fault().is_none() && (report.known_moment().is_some() || report.claim.action == Action::Cancel) {
        return Ok(());
    }
    Err(Objection::Invalid(format!(
        "action: report {} cannot be booked as it stands; correct its fields or discard it",
        report.id()
    )))
}
