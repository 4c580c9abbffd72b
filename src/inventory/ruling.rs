//! A person's decision on a dead letter, turned into facts about its reports.

use itertools::Itertools;

use super::{
    Action, Line, LineId, MAX_REPORTS_ON_LINE, Posting, Reread, Verdict,
    decide::rank,
    kin::Kin,
    line::{Ruled, Slot},
};
use crate::{
    audit::{Decision, Entry, Objection, RecordRef, Ruling},
    id::Id,
    policy::LineSettings,
};

impl Posting<'_> {
    /// Applies a ruling to `lines[0]`. A correction comes with its record read again, and `lines[1]` is then
    /// the line that it moves to, if any.
    pub fn rule(&mut self, ruling: &Ruling, lines: &mut [Line], corrected: Option<Reread>) -> Result<(), Objection> {
        let before = lines.to_vec();
        let (settings, act) = (self.settings(&lines[0]), self.draft.act);
        let sides = Sides::of(&lines[0], ruling)?;
        let held = &lines[0].at(sides.held[0]).claim;
        let LineId { sku: sku_id, asn: asn_id, .. } = lines[0].id.clone();
        let (event_type, entity) = (held.event_type.clone(), held.entity.clone());
        self.draft.add_entry(Entry { sku_id, asn_id, event_type, entity, ..ruling.entry() });
        match (ruling.action, corrected) {
            (Decision::Correct, Some(reread)) => self.correct(lines, sides.chosen_or_only()?, reread)?,
            (Decision::Correct, None) => return Err(Objection::Invalid("correct needs fields".into())),
            (Decision::Discard, _) => lines[0].enact_all(act, sides.discard()?),
            (Decision::PickWinner, _) => lines[0].enact_all(act, sides.pick_winner(&before[0])?),
            (Decision::BookSeparately, _) => lines[0].enact_all(act, sides.separate(&before[0], settings)?),
        }
        for (before, line) in before.iter().zip(&mut *lines) {
            line.decide(self.settings(line));
            let closed = |line: &Line| line.closed_bookings(self.policy, self.settings(line));
            if !ruling.override_closed && closed(line) != closed(before) {
                return Err(Objection::Closed);
            }
        }
        self.ruled_on = Some(ruling.dlq_id);
        before.iter().zip(lines).for_each(|(before, line)| self.record(before, line, &[]));
        Ok(())
    }

    fn correct(&mut self, lines: &mut [Line], slot: Slot, reread: Reread) -> Result<(), Objection> {
        if let Some(fault) = reread.claim.fault() {
            return Err(Objection::Invalid(format!(
                "fields: the corrected record would be {}: {}",
                fault.reason, fault.detail
            )));
        }
        let mut report = lines[0].at(slot).clone();
        // It keeps its fingerprint, so that the uncorrected record is still known when it is sent again.
        report.claim = super::Claim { fingerprint: report.claim.fingerprint, ..reread.claim };
        let circumstances = report.circumstances_mut();
        (circumstances.corrections, circumstances.corrected_in) = (reread.corrections, Some(self.draft.act));
        (circumstances.rulings, circumstances.kept_out) = (Vec::new(), None);
        report.late = false;
        let line = match lines {
            [line] => line,
            [old, line, ..] if line.reports.len() < MAX_REPORTS_ON_LINE => {
                old.set_aside(slot, Verdict::Moved, None);
                line
            }
            _ => return Err(Objection::Invalid("fields: that line already holds 10,000 reports".into())),
        };
        if line.reports.iter().all(|report| report.claim.fault().is_some()) {
            line.policy_version = self.policy.version;
        }
        let slot = line.refile(report);
        line.admit(slot, &mut Kin::default());
        Ok(())
    }
}

impl Line {
    /// The record that the ruling needs read again, if any, with all that it and earlier rulings correct in it.
    pub fn to_correct(&self, ruling: &Ruling) -> Result<Option<(RecordRef, super::Corrections)>, Objection> {
        if ruling.action != Decision::Correct {
            return Ok(None);
        }
        let report = self.at(Sides::of(self, ruling)?.chosen_or_only()?);
        let mut corrections = report.circumstances().corrections.clone();
        corrections.extend(ruling.fields.clone());
        Ok(Some((report.record, corrections)))
    }

    fn enact_all(&mut self, act: Id, rulings: Vec<(Slot, Ruled)>) {
        for (slot, ruled) in rulings {
            self.enact(slot, act, ruled);
        }
    }

    pub(super) fn enact(&mut self, slot: Slot, act: Id, ruled: Ruled) {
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
                self.replace_earlier(slot, &mut Kin::default());
            }
        }
    }
}

/// The reports of one dead letter.
struct Sides {
    held: Vec<Slot>,
    rivals: Vec<Slot>,
    chosen: Option<Slot>,
}

impl Sides {
    fn of(line: &Line, ruling: &Ruling) -> Result<Self, Objection> {
        let held = line.slots().filter(|(_, report)| report.standing.dispute == Some(ruling.dlq_id));
        let held: Vec<Slot> = held.map(|(slot, _)| slot).collect();
        if held.is_empty() {
            return Err(Objection::Changed);
        }
        let rivals = held.iter().filter_map(|slot| line.at(*slot).standing.against).unique();
        let rivals: Vec<Slot> = rivals.filter(|slot| held.binary_search(slot).is_err()).collect();
        let chosen = ruling.report_id.map(|id| {
            let slot = line.slot_of(id).filter(|slot| held.contains(slot) || rivals.contains(slot));
            slot.ok_or_else(|| Objection::Invalid(format!("report_id: {id} is not a candidate of this entry")))
        });
        Ok(Self { chosen: chosen.transpose()?, held, rivals })
    }

    fn chosen_or_only(&self) -> Result<Slot, Objection> {
        let only = self.held.iter().exactly_one().ok().copied();
        self.chosen.or(only).ok_or_else(|| Objection::Invalid("report_id: name the candidate to correct".into()))
    }

    fn discard(&self) -> Result<Vec<(Slot, Ruled)>, Objection> {
        let slots = self.chosen.map_or(self.held.clone(), |chosen| vec![chosen]);
        Ok(slots.into_iter().map(|slot| (slot, Ruled::Discarded)).collect())
    }

    fn pick_winner(&self, line: &Line) -> Result<Vec<(Slot, Ruled)>, Objection> {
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

    fn separate(&self, line: &Line, settings: &LineSettings) -> Result<Vec<(Slot, Ruled)>, Objection> {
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
