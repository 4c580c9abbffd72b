//! The few reports of a long line that bear on one newcomer, as a line of their own that is quick to decide.

use std::collections::BTreeSet;

use foldhash::HashMap;
use itertools::Itertools;

use super::{Line, Report, Ruled, Slot, Verdict};
use crate::time::Instant;

pub struct Excerpts<'l> {
    line: &'l Line,
    trial: &'l Line,
    known: Vec<bool>,
    /// Reports by the lead of their movement.
    members: Related,
    /// The same by their lead in the trial, and by the report that they yield to there.
    trial_members: Related,
    yielding: Related,
    lost: Moments<'l>,
    dispatches: Moments<'l>,
}

type Related = HashMap<Slot, Vec<Slot>>;
type Moments<'l> = BTreeSet<(&'l str, Instant, Slot)>;

impl<'l> Excerpts<'l> {
    /// `trial` is `line` with its newcomers admitted and decided, and `lost` the bookings that did not survive that.
    pub fn new(line: &'l Line, trial: &'l Line, lost: &[Slot]) -> Self {
        let (members, trial_members, yielding, dispatches) = Default::default();
        let lost = lost.iter().filter_map(|slot| place(line, *slot)).collect();
        let mut excerpts = Self {
            line,
            trial,
            known: vec![false; line.reports.len()],
            members,
            trial_members,
            yielding,
            lost,
            dispatches,
        };
        line.slots().filter(|(_, report)| report.verdict() != Verdict::Absent).for_each(|(slot, _)| excerpts.add(slot));
        excerpts
    }

    /// Makes a report part of the excerpts that it bears on.
    pub fn add(&mut self, slot: Slot) {
        self.known[slot as usize] = true;
        let (line, trial) = (self.line, self.trial);
        let state = if line.at(slot).verdict() == Verdict::Absent { trial } else { line };
        let kind = |slot: Slot| (&line.at(slot).claim.node, line.at(slot).verdict(), trial.at(slot).verdict());
        for (related, to) in [
            (&mut self.members, Some(state.at(slot).standing.lead)),
            (&mut self.trial_members, Some(trial.at(slot).standing.lead)),
            (&mut self.yielding, trial.at(slot).standing.against),
        ] {
            // One of each kind speaks for any number of them.
            let known = to.map(|to| related.entry(to).or_default());
            known
                .filter(|known| known.iter().all(|other| kind(*other) != kind(slot)))
                .into_iter()
                .for_each(|it| it.push(slot));
        }
        let is_bookable = matches!(state.at(slot).verdict(), Verdict::Won | Verdict::DaySkew);
        self.dispatches.extend(place(state, slot).filter(|it| is_bookable && it.0 == "dispatch"));
    }

    /// The excerpt, in which the newcomers are still absent, and the slot that each of its reports has on the line.
    pub fn around(&self, newcomer: Slot) -> (Line, Vec<Slot>) {
        let (line, tried) = (self.line, self.trial.at(newcomer));
        let of = |related: &Related, slot: Slot| related.get(&slot).cloned().unwrap_or_default();
        let mut concerned = [of(&self.trial_members, tried.standing.lead), of(&self.yielding, newcomer)].concat();
        for event_type in [tried.claim.event_type.as_str(), "dispatch", "receipt"] {
            concerned.extend(neighbours(&self.lost, event_type, tried).into_iter().flatten());
        }
        // What holds or frees them: their rivals, and the dispatches that rule 7 measures against.
        let rivals = concerned.iter().map(|slot| line.at(*slot)).chain([tried]).flat_map(|report| {
            neighbours(&self.dispatches, "dispatch", report).into_iter().chain([report.standing.against]).flatten()
        });
        let first_dispatch = self.dispatches.first().map(|(.., slot)| *slot);
        let is_known = |slot: &Slot| self.known[*slot as usize];
        let context = concerned.iter().copied().chain(rivals).chain(first_dispatch).filter(is_known);
        let movements = context.flat_map(|slot| {
            let lead = line.at(slot).standing.lead;
            let lead =
                if line.at(slot).verdict() == Verdict::Absent { self.trial.at(slot).standing.lead } else { lead };
            of(&self.members, lead).into_iter().chain([slot, lead]).filter(is_known)
        });
        let slots = movements.chain([newcomer]).sorted_unstable().dedup().collect_vec();

        let mut reports = slots.iter().map(|slot| line.at(*slot).clone()).collect_vec();
        for (_, ruled) in reports.iter_mut().flat_map(|it| &mut it.circumstances).flat_map(|it| &mut it.rulings) {
            if let Ruled::Joins(winner) = ruled {
                *winner = slots.binary_search(winner).map_or(Slot::MAX, |at| at as Slot);
            }
        }
        (Line { reports, ..Line::new(line.id.clone()) }, slots)
    }
}

fn place(line: &Line, slot: Slot) -> Option<(&str, Instant, Slot)> {
    Some((&line.at(slot).claim.event_type, line.at(slot).moment()?.instant, slot))
}

/// Of an event type, the last up to the report's instant and the first after it.
fn neighbours<'m>(moments: &Moments<'m>, event_type: &'m str, report: &Report) -> [Option<Slot>; 2] {
    let Some(at) = report.moment().map(|moment| (event_type, moment.instant, Slot::MAX)) else { return [None; 2] };
    [moments.range(..at).next_back(), moments.range(at..).next()]
        .map(|it| it.filter(|it| it.0 == event_type).map(|it| it.2))
}
