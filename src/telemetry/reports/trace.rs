//! Goes through a device's readings instant by instant, and marks each among its neighbours.

use super::{
    counting::{Count, Cycles},
    gaps::{self, Gap},
    roles::Roles,
    sampling::sampling,
    totals::{Made, Total},
    window::{SURROUNDINGS, Slider, Stamp},
};
use crate::{
    model::Name,
    policy::{Plant, Sampling},
    telemetry::{
        DamagedLine, MEASURED_FROM, Span,
        row::{Row, add_kept_rows, kept_rows, text_of},
    },
    time::{Instant, ZoneRules},
};

/// A logger that stamps 14:00:01 has still read the interval up to 14:00. It may be late by this fraction of its period.
const LATE_BY_AT_MOST: i64 = 20;

/// The readings of one instant.
pub struct Marked<'m> {
    pub at: Instant,
    /// Which period it belongs to: `at`, or just before it if the stamp ends its interval.
    pub counted_at: Instant,
    pub rows: &'m [Row<'m>],
    /// These two have an item for each row.
    pub counts: &'m [Count],
    pub is_bad: &'m [bool],
    /// The rows of the instant before.
    pub previous: &'m [Row<'m>],
    pub sampling: Sampling,
    /// The usual interval here; 0 if there is only one stamp.
    pub period: i64,
    /// The time since the instant before is this stretch, which a reading speaks for, and the gap.
    pub measured: Span,
    pub gap: Option<(Gap, Span)>,
    /// Whether the machine ran in that time. One that has never sent a state runs while it reports.
    pub was_running: bool,
    /// The state from here on.
    pub state: Option<&'m State>,
    pub drift_suspect: bool,
    /// Parts and rejects since the instant before.
    pub made: [Made; 2],
}

pub struct State {
    /// As JSON.
    pub value: Name,
    pub is_running: bool,
}

impl Marked<'_> {
    pub fn interval(&self) -> Option<i64> {
        self.previous.first().map(|previous| self.at - previous.at)
    }

    pub fn gap_of(&self, kind: Gap) -> Option<Span> {
        self.gap.as_ref().filter(|(gap, _)| *gap == kind).map(|(_, span)| span.clone())
    }

    pub fn is_running(&self) -> bool {
        self.state.is_none_or(|state| state.is_running)
    }

    pub fn good_rows(&self) -> impl Iterator<Item = &Row<'_>> {
        self.rows.iter().zip(self.is_bad).filter(|(_, is_bad)| !**is_bad).map(|(row, _)| row)
    }

    pub fn is_drift_suspect(&self, place: usize) -> bool {
        (self.drift_suspect && place == 0) || self.counts[place].is_out_of_turn
    }

    /// Its neighbours contradict its counter or one of its totals.
    pub fn is_counter_suspect(&self, place: usize) -> bool {
        self.counts[place].is_suspect || (place == 0 && self.made.iter().any(|made| made.is_suspect))
    }

    /// The time after it that it speaks for, if no reading follows. Time that has not come yet is not known.
    pub fn lasts(&self, now: Instant) -> Span {
        match self.sampling {
            Sampling::OnChange => self.at..now.max(self.at),
            Sampling::Periodic if self.counted_at < self.at => self.at..self.at,
            Sampling::Periodic => self.at..now.clamp(self.at, self.at + self.period),
        }
    }
}

pub struct Trace {
    plant: Plant,
    rules: ZoneRules,
    prefix: String,
    roles: Roles,
    /// The lines of the stamps that are yet to be marked, after those of the `marked` ones that they need.
    carried: String,
    marked: usize,
    state: Option<State>,
    cycles: Cycles,
    totals: [Total; 2],
}

impl Trace {
    /// `lead_in` has the kept lines before those that will follow.
    pub fn new(plant: &Plant, rules: &ZoneRules, prefix: &str, lead_in: String) -> Self {
        Self {
            plant: plant.clone(),
            rules: rules.clone(),
            prefix: prefix.into(),
            roles: Roles::new(plant),
            carried: lead_in,
            marked: 0,
            state: None,
            cycles: Cycles::default(),
            totals: Default::default(),
        }
    }

    /// Hands each instant to `take` once enough have followed it, until that wants no more. `text` has all the lines in
    /// `span`, which starts where the last one ended. The last span ends at `Instant::MAX`.
    pub fn extend(
        &mut self,
        text: &str,
        span: &Span,
        mut take: impl FnMut(&Marked) -> bool,
    ) -> Result<bool, DamagedLine> {
        let (carried, modulus) = (std::mem::take(&mut self.carried), self.plant.sequence_modulus);
        let mut rows = kept_rows(&self.prefix, &carried, &(MEASURED_FROM..Instant::MAX))?;
        add_kept_rows(&self.prefix, text, span, &mut rows)?;
        let (stamps, is_bad) = self.stamps_of(&mut rows);
        let end = stamps.len().saturating_sub(if span.end == Instant::MAX { 0 } else { SURROUNDINGS }).max(self.marked);
        let (mut slider, mut counts) = (Slider::new(&stamps), Vec::new());
        for here in self.marked..end {
            let window = slider.around(here);
            let (stamp, previous) = (window.stamp(), window.earlier().last());
            let (at, own) = (stamp.at, &rows[stamp.rows.clone()]);
            let was_running = self.is_running();
            let sampling = sampling(&window, &self.plant);
            let own_zone = || own[0].extras()?.zone.and_then(|name| self.rules.zone(&name).ok());
            let verdict = gaps::judge(&window, &self.plant, sampling, || own_zone().or(self.plant.clock.zone.clone()));
            if verdict.gap == Some(Gap::Void) {
                (self.cycles, self.totals) = Default::default();
            }
            self.cycles.follow(&window, own, modulus, &mut counts);
            let [parts, rejects] = &mut self.totals;
            let follows_gap = verdict.gap.is_some() || is_bad[stamp.rows.clone()].iter().all(|is_bad| *is_bad);
            let mut made = [
                parts.follow(&window, 0, follows_gap, &self.plant),
                rejects.follow(&window, 1, follows_gap, &self.plant),
            ];
            made[0].is_suspect |= stamp.has_rival_totals;
            self.note_state(stamp.state);

            let (ends_interval, period) = (self.plant.clock.ends_interval, verdict.period);
            let since = previous.map_or(if ends_interval { at - period } else { at }, |previous| previous.at);
            let (measured, gap) = match verdict.gap {
                None => (since..at, None),
                Some(gap) if ends_interval => (at - period..at, Some((gap, since..at - period))),
                Some(gap) => (since..since + period, Some((gap, since + period..at))),
            };
            let marked = Marked {
                at,
                counted_at: if ends_interval { at - 1 - (at - since).min(period) / LATE_BY_AT_MOST } else { at },
                rows: own,
                counts: &counts,
                is_bad: &is_bad[stamp.rows.clone()],
                previous: previous.map_or(&[], |previous| &rows[previous.rows.clone()]),
                sampling,
                period,
                measured,
                gap,
                was_running: if ends_interval { self.is_running() } else { was_running },
                state: self.state.as_ref(),
                drift_suspect: verdict.is_suspect,
                made,
            };
            if !take(&marked) {
                return Ok(false);
            }
        }
        self.marked = end.min(SURROUNDINGS);
        let needed = stamps.get(end - self.marked).map_or(&[][..], |stamp| &rows[stamp.rows.start..]);
        self.carried = needed.iter().map(|row| row.line).collect();
        Ok(true)
    }

    fn is_running(&self) -> bool {
        self.state.as_ref().is_none_or(|state| state.is_running)
    }

    fn means_running(&self, state: &str) -> bool {
        self.plant.running_states.iter().any(|running| running.eq_ignore_ascii_case(&text_of(state)))
    }

    fn note_state(&mut self, sent: Option<&str>) {
        if let Some(value) = sent.filter(|sent| self.state.as_ref().is_none_or(|state| state.value != *sent)) {
            self.state = Some(State { value: value.into(), is_running: self.means_running(value) });
        }
    }

    /// Also says of each row whether its quality is bad.
    fn stamps_of<'t>(&mut self, rows: &mut [Row<'t>]) -> (Vec<Stamp<'t>>, Vec<bool>) {
        let (mut stamps, mut is_bad) = (Vec::with_capacity(rows.len()), Vec::with_capacity(rows.len()));
        let (mut last_state, mut state_changes, mut state_repeats) = (None, 0, 0);

        let (mut is_stopped, mut last_roles) = (false, Vec::new());
        for rows in rows.chunk_by_mut(|one, other| one.at == other.at) {
            follow_wrap(rows, self.plant.sequence_modulus);
            let Row { at, arrival, signals, .. } = rows[0];
            let (tag, own) = ((rows[0].metric(), None), is_bad.len()..is_bad.len() + rows.len());
            let (mut stamp, mut counted_by) =
                (Stamp { at, arrival, signals, tag, rows: own, ..Stamp::default() }, [None; 2]);
            for row in &*rows {
                let said = self.roles.read(row.signals, &mut last_roles);
                stamp.tag.1 = stamp.tag.1.or(said.tag);
                is_bad.push(said.is_bad);
                stamp.first_counter = stamp.first_counter.or(row.counter);
                stamp.last_counter = row.counter.or(stamp.last_counter);
                if said.is_bad {
                    continue;
                }
                stamp.state = said.state.or(stamp.state);
                for total in (0..2).filter(|total| said.totals[*total].is_some()) {
                    let (before, metric) =
                        (std::mem::replace(&mut stamp.totals[total], said.totals[total]), row.metric());
                    let is_of_another = std::mem::replace(&mut counted_by[total], metric) != metric;
                    stamp.has_rival_totals |= is_of_another && before.is_some() && before != said.totals[total];
                }
            }
            if stamp.has_rival_totals {
                stamp.totals = [None; 2];
            }
            match stamp.state {
                Some(_) if stamp.state == last_state => state_repeats += 1,
                Some(state) => {
                    state_changes += u32::from(last_state.replace(state).is_some());
                    is_stopped = !self.means_running(state);
                }
                None => {}
            }
            stamps.push(Stamp { is_stopped, state_changes, state_repeats, ..stamp });
        }
        (stamps, is_bad)
    }
}

/// Under one stamp, 255 comes before 0.
fn follow_wrap(rows: &mut [Row], modulus: Option<u64>) {
    let Some(modulus) = modulus else { return };
    let is_wide = |pair: &[Row]| pair[0].counter.zip(pair[1].counter).is_some_and(|(a, b)| b - a > modulus / 2);
    if let Some(last_low) = rows.windows(2).position(is_wide) {
        rows.rotate_left(last_low + 1);
    }
}
