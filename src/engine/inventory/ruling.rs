//! Applies a ruling to its line, or takes one back.

use super::{Posting, repair::RepairStep};
use crate::{
    engine::{Result, State},
    inventory::{Claim, Line, Report, ReportIndex, Reread, Ruled, Rules, Sides, Slot, Verdict},
    log::{Entry, EntryKind, Ruling, Undoing},
    model::{Corrections, Decision, LineId, Objection, Scope},
};

impl Posting<'_> {
    /// Copies of the lines, so that an act which is refused leaves the state as it was.
    pub(super) async fn copy_lines(&mut self, state: &mut impl State, ids: Vec<&LineId>) -> Result<Vec<Line>> {
        let lines = self.take_lines(state, ids).await?;
        state.put_lines(lines.clone());
        Ok(lines)
    }

    /// Puts the copies in the place of the lines, unless the act reaches outside the scope.
    pub(super) async fn replace_lines(self, state: &mut impl State, lines: Vec<Line>, scope: &Scope) -> Result<()> {
        if !self.draft.entities().all(|entity| scope.sees(entity)) {
            return Err(Objection::OutOfReach.into());
        }
        drop(state.take_lines(lines.iter().map(|line| &line.id).collect()).await?);
        state.put_lines(lines);
        Ok(())
    }

    async fn reread(
        &self,
        state: &mut impl State,
        line: &Line,
        slot: Slot,
        corrections: Corrections,
    ) -> Result<Reread> {
        let record = line.at(slot).record;
        Ok(state.records(&[record]).await?.reread_report(record, corrections, self.policy, self.history)?)
    }

    pub async fn ruling(mut self, line: &LineId, ruling: &Ruling, scope: &Scope, state: &mut impl State) -> Result<()> {
        let mut lines = self.take_lines(state, vec![&line.canonical()]).await?;
        if self.rule_on_excerpt(&mut lines[0], ruling, scope).is_some() {
            state.put_lines(lines);
            return Ok(());
        }
        state.put_lines(lines.clone());
        let sides = Sides::of(&lines[0], ruling.dlq_id, ruling.report_id)?;
        let mut corrected = None;
        if ruling.action == Decision::Correct {
            let slot = sides.chosen_or_only()?;
            let mut corrections = lines[0].at(slot).circumstances().corrections.clone();
            corrections.extend(ruling.fields.clone());
            let reread = self.reread(state, &lines[0], slot, corrections).await?;
            let target = self.copy_lines(state, Vec::from_iter(reread.moves_from(&lines[0]))).await?;
            lines.extend(target);
            corrected = Some((slot, reread));
        }
        let before = lines.clone();
        self.rule(ruling, &sides, &mut lines, corrected)?;
        self.add_ruling_entry(ruling, before[0].at(sides.held[0]));
        before.iter().zip(&mut lines).for_each(|(before, line)| self.record(before, line, &[]));
        self.replace_lines(state, lines, scope).await
    }

    /// `None`, with nothing changed, if it has to be tried on the whole line. That also gives any objection.
    fn rule_on_excerpt(&mut self, line: &mut Line, ruling: &Ruling, scope: &Scope) -> Option<()> {
        let sides = Sides::of(line, ruling.dlq_id, ruling.report_id).ok()?;
        let mut excerpt = line.excerpt(std::iter::empty(), &sides.all(), &self.rules(line))?;
        let before = excerpt.line.clone();
        let sides = Sides::of(&before, ruling.dlq_id, ruling.report_id).ok()?;
        self.rule(ruling, &sides, std::slice::from_mut(&mut excerpt.line), None).ok()?;
        (excerpt.stands_for_the_line(&before) && before.reports.iter().all(|it| scope.sees(&it.claim.entity))).then(
            || {
                self.add_ruling_entry(ruling, before.at(sides.held[0]));
                self.record_excerpt(&before, excerpt, line, &[]);
            },
        )
    }

    fn add_ruling_entry(&mut self, ruling: &Ruling, held: &Report) {
        self.draft.add_entry(about(&held.claim, ruling.entry()));
        self.ruled_on = Some(ruling.dlq_id);
    }

    /// Applies a ruling to `lines[0]`. A correction comes with its record read again, and `lines[1]` is then
    /// the line that it moves to, if any.
    fn rule(
        &self,
        ruling: &Ruling,
        sides: &Sides,
        lines: &mut [Line],
        corrected: Option<(Slot, Reread)>,
    ) -> std::result::Result<(), Objection> {
        let closed = lines.iter().map(|line| self.closed_bookings(line)).collect::<Vec<_>>();
        // What it books on a closed day is found out below, and refused there unless it overrides.
        let mut covered = vec![sides.all(), Vec::new()];
        let rulings = match (ruling.action, corrected) {
            (Decision::Correct, Some((slot, reread))) => {
                let slot = self.correct(lines, slot, reread)?;
                covered[lines.len() - 1].push(slot);
                covered[lines.len() - 1].sort_unstable();
                Vec::new()
            }
            (Decision::Correct, None) => return Err(Objection::Invalid("correct needs fields".into())),
            (Decision::Discard, _) => sides.discard(),
            (Decision::PickWinner, _) => sides.pick_winner(&lines[0])?,
            (Decision::BookSeparately, _) => sides.separate(&lines[0])?,
            (Decision::BookInOpenPeriod, _) => sides.book_in_open_period(&mut lines[0], self.policy)?,
        };
        lines[0].enact_all(self.draft.act, rulings);
        for ((closed, line), covered) in closed.iter().zip(lines).zip(&covered) {
            let overriding = if ruling.action == Decision::BookInOpenPeriod { &[] } else { covered.as_slice() };
            line.decide(&Rules { overriding, ..self.rules(line) });
            if !ruling.override_closed && self.closed_bookings(line) != *closed {
                return Err(Objection::Closed);
            }
        }
        Ok(())
    }

    /// Returns the report's slot on the last of the lines.
    fn correct(&self, lines: &mut [Line], slot: Slot, reread: Reread) -> std::result::Result<Slot, Objection> {
        if let Some(fault) = reread.claim.fault() {
            return Err(Objection::Invalid(format!(
                "fields: the corrected record would be {}: {}",
                fault.reason, fault.detail
            )));
        }
        let circumstances = lines[0].at_mut(slot).circumstances_mut();
        (circumstances.corrections, circumstances.corrected_in) = (reread.corrections, Some(self.draft.act));
        (circumstances.rulings, circumstances.kept_out) = (Vec::new(), None);
        lines[0].at_mut(slot).forget_posting();
        let mut report = lines[0].at(slot).clone();
        // It keeps its fingerprint, so that the uncorrected record is still known when it is sent again.
        report.claim = Claim { fingerprint: report.claim.fingerprint, ..reread.claim };
        if lines.len() > 1 {
            lines[0].set_aside(slot, Verdict::Moved, None);
        }
        let line = lines.last_mut().expect("a ruling has its line");
        if line.reports.iter().all(|report| report.claim.fault().is_some()) {
            line.policy_version = self.policy.version;
        }
        let (slot, rules) = (line.refile(report), Rules { closings: None, ..self.rules(line) });
        line.admit(slot, &mut ReportIndex::default(), &rules);
        Ok(slot)
    }

    /// Decides the line as if the ruling had never been made, which opens its dispute again.
    pub async fn undo(mut self, line: &LineId, undoing: &Undoing, scope: &Scope, state: &mut impl State) -> Result<()> {
        let mut lines = self.copy_lines(state, vec![&line.canonical()]).await?;
        let mut steps = Vec::new();
        let corrected = lines[0].slots().find(|(_, it)| it.circumstances().corrected_in == Some(undoing.ruling));
        if let Some((slot, report)) = corrected {
            let as_corrected = self.reread(state, &lines[0], slot, report.circumstances().corrections.clone()).await?;
            let now_on = if report.verdict() == Verdict::Moved { as_corrected.line } else { lines[0].id.clone() };
            steps.push(RepairStep {
                line: now_on,
                record: report.record,
                reread: self.reread(state, &lines[0], slot, Corrections::new()).await?,
            });
            let others = RepairStep::lines(&steps);
            let others = self.copy_lines(state, others.iter().filter(|id| **id != lines[0].id).collect()).await?;
            lines.extend(others);
        }
        let before = lines.clone();
        let ruled = lines[0].reports.iter().find(|it| {
            it.circumstances().rulings.iter().any(|(act, _)| *act == undoing.ruling)
                || steps.iter().any(|step| step.record == it.record)
        });
        let ruled = ruled
            .ok_or_else(|| Objection::Invalid("that ruling has been taken back, or replaced by a later one".into()))?;
        let entry = Entry {
            dlq_id: Some(undoing.dlq_id),
            rule: "reopen".into(),
            ..Entry::note(EntryKind::Ruling, &undoing.note)
        };
        self.draft.add_entry(about(&ruled.claim, entry));
        lines[0].forget_ruling(undoing.ruling);
        for report in lines.iter_mut().flat_map(|line| &mut line.reports) {
            if report.circumstances().corrected_in == Some(undoing.ruling) {
                let circumstances = report.circumstances_mut();
                (circumstances.corrections, circumstances.corrected_in) = (Corrections::new(), None);
            }
        }
        for step in &steps {
            let [from, to] = [&step.line, &step.reread.line].map(|id| lines.iter().position(|line| line.id == *id));
            from.zip(to).inspect(|(from, to)| self.refile(step, &mut lines, *from, *to));
        }
        for (before, line) in before.iter().zip(&mut lines) {
            // The reports that it covered are decided as if their days were open, and any change to those is found below.
            let is_covered = |old: &Report| {
                old.circumstances()
                    .rulings
                    .iter()
                    .any(|(act, ruled)| *act == undoing.ruling && *ruled != Ruled::BooksInOpenPeriod)
                    && old.circumstances().kept_out.is_none()
            };
            let covered: Vec<Slot> = before.slots().filter(|(_, old)| is_covered(old)).map(|(slot, _)| slot).collect();
            covered.iter().for_each(|slot| line.at_mut(*slot).standing.booking = None);
            let (overriding, unbooked) = (
                covered.as_slice(),
                before.slots().filter(|(_, old)| {
                    old.circumstances().posted_on.is_some() && old.booked_by_ruling() == Some(undoing.ruling)
                }),
            );
            unbooked.for_each(|(slot, _)| line.at_mut(slot).standing.booking = None);
            line.replay(&Rules { overriding, ..self.rules(line) });
            covered.iter().for_each(|slot| line.at_mut(*slot).standing.booking = before.at(*slot).standing.booking);
            if !undoing.override_closed && self.closed_bookings(line) != self.closed_bookings(before) {
                return Err(Objection::Closed.into());
            }
        }
        self.ruled_on = Some(undoing.dlq_id);
        before
            .iter()
            .zip(&mut lines)
            .filter(|(_, line)| !line.reports.is_empty())
            .for_each(|(before, line)| self.record(before, line, &[]));
        self.replace_lines(state, lines, scope).await
    }
}

fn about(claim: &Claim, entry: Entry) -> Entry {
    let Claim { sku: sku_id, asn: asn_id, event_type, entity, .. } = claim.clone();
    Entry { sku_id, asn_id, event_type, entity, ..entry }
}
