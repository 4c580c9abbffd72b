//! The few reports of a long line that bear on one newcomer, as a line of their own that is quick to decide.

use foldhash::HashMap;
use itertools::Itertools;

use super::{
    Line, Report, Verdict,
    line::{Ruled, Slot},
};
use crate::time::Instant;

pub(super) struct Excerpts<'l> {
    line: &'l Line,
    trial: &'l Line,
    /// The present reports by the lead of their movement.
    members: Related,
    /// The same by their lead in the trial, and by the report that they yield to there.
    trial_members: Related,
    yielding: Related,
    lost: Moments<'l>,
    dispatches: Moments<'l>,
}

type Related = HashMap<Slot, Vec<Slot>>;
/// Sorted.
type Moments<'l> = Vec<(&'l str, Instant, Slot)>;

impl<'l> Excerpts<'l> {
    /// `trial` is `line` with its newcomers admitted and decided, and `lost` the bookings that did not survive that.
    pub fn new(line: &'l Line, trial: &'l Line, lost: &[Slot]) -> Self {
        let present = || line.slots().filter(|(_, report)| report.verdict() != Verdict::Absent);
        let related = |state: &Line, to: fn(&Report) -> Option<Slot>| {
            let pairs = present().filter_map(|(slot, report)| Some((to(state.at(slot))?, slot, report)));
            // One of each kind speaks for any number of them.
            let kinds = pairs.unique_by(|(to, _, report)| (*to, &report.claim.node, report.verdict()));
            let mut related = Related::default();
            kinds.for_each(|(to, slot, _)| related.entry(to).or_default().push(slot));
            related
        };
        let place = |slot: Slot| Some((line.at(slot).claim.event_type.as_str(), line.at(slot).moment()?.instant, slot));
        let bookable = present().filter(|(_, report)| matches!(report.verdict(), Verdict::Won | Verdict::DaySkew));
        Self {
            line,
            trial,
            members: related(line, |report| Some(report.standing.lead)),
            trial_members: related(trial, |report| Some(report.standing.lead)),
            yielding: related(trial, |report| report.standing.against),
            lost: lost.iter().copied().filter_map(place).sorted().collect(),
            dispatches: bookable.filter_map(|(slot, _)| place(slot)).filter(|it| it.0 == "dispatch").sorted().collect(),
        }
    }

    /// The excerpt, in which the newcomer is still absent, and the slot that each of its reports has on the line.
    pub fn around(&self, newcomer: Slot) -> (Line, Vec<Slot>) {
        let (line, tried) = (self.line, self.trial.at(newcomer));
        let of = |related: &Related, slot: Slot| related.get(&slot).cloned().unwrap_or_default();
        let mut concerned = [of(&self.trial_members, tried.standing.lead), of(&self.yielding, newcomer)].concat();
        for event_type in [tried.claim.event_type.as_str(), "dispatch", "receipt"] {
            concerned.extend(neighbours(&self.lost, event_type, tried));
        }
        // What holds or frees them: their rivals, and the dispatches that rule 7 measures against.
        let rivals = concerned
            .iter()
            .map(|slot| line.at(*slot))
            .chain([tried])
            .flat_map(|report| neighbours(&self.dispatches, "dispatch", report).chain(report.standing.against));
        let first_dispatch = self.dispatches.first().map(|(.., slot)| *slot);
        let context = concerned.iter().copied().chain(rivals).chain(first_dispatch);
        let movements = context.filter(|slot| line.at(*slot).verdict() != Verdict::Absent).flat_map(|slot| {
            let lead = line.at(slot).standing.lead;
            of(&self.members, lead).into_iter().chain([slot, lead])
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

/// Of an event type, the last up to the report's instant and the first after it.
fn neighbours(moments: &Moments, event_type: &str, report: &Report) -> impl Iterator<Item = Slot> {
    let at = report.moment().map(|moment| moments.partition_point(|it| (it.0, it.1) <= (event_type, moment.instant)));
    let around = at.map_or(&[][..], |at| &moments[at.saturating_sub(1)..moments.len().min(at + 1)]);
    around.iter().filter(move |it| it.0 == event_type).map(|it| it.2)
}
