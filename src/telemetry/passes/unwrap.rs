//! The order of the cycles when the counter wraps or starts again inside the fold.
//!
//! Taken by stamp, the cycles are two interleaved runs. A beam search deals each to one of them, and keeps the
//! dealing in which the counter behaves best from the last reading before the fold to the first one after it.

use super::{Cycle, Hint, Link, Pass, Setting, Tick, advance};

const BEAM: usize = 24;
/// A dealing that is this far behind the best one is given up.
const HOPELESS: u32 = 40;

#[derive(Clone, Copy, Default)]
struct Dealing {
    cost: u32,
    /// The last cycle of each pass.
    last: [Option<usize>; 2],
    first_of_second: Option<usize>,
    /// Leads back through the choices made.
    trail: usize,
}

struct Search<'s> {
    setting: &'s Setting<'s>,
    trusts_prompt_arrivals: bool,
}

pub(super) fn order(setting: &Setting) -> Vec<usize> {
    let search = Search { setting, trusts_prompt_arrivals: setting.all_arrived_promptly() };
    let mut trails = vec![(0, Pass::First)];
    let (mut beam, mut dealt) = (vec![Dealing::default()], Vec::new());
    for at in 0..setting.cycles.len() {
        dealt.clear();
        for pass in [Pass::First, Pass::Second] {
            dealt.extend(beam.iter().map(|dealing| (search.deal(*dealing, at, pass), pass)));
        }
        dealt.sort_by_key(|(dealing, _)| search.promise(dealing));
        let best = dealt[0].0.cost;
        beam.clear();
        for (dealing, pass) in dealt.iter().take_while(|(dealing, _)| dealing.cost <= best + HOPELESS) {
            let is_alike =
                |kept: &Dealing| (kept.last, kept.first_of_second) == (dealing.last, dealing.first_of_second);
            if beam.len() < BEAM && !beam.iter().any(is_alike) {
                trails.push((dealing.trail, *pass));
                beam.push(Dealing { trail: trails.len() - 1, ..*dealing });
            }
        }
    }
    let mut trail = beam.iter().min_by_key(|dealing| search.final_cost(dealing)).map_or(0, |best| best.trail);
    let mut passes = vec![Pass::First; setting.cycles.len()];
    for pass in passes.iter_mut().rev() {
        (trail, *pass) = trails[trail];
    }
    let mut order: Vec<_> = (0..passes.len()).collect();
    order.sort_by_key(|at| passes[*at] == Pass::Second);
    order
}

fn cost(link: Link) -> u32 {
    match link {
        Link::Steady => 0,
        Link::Counted => 1,
        Link::Odd => 2,
        Link::Jump | Link::Restart => 8,
        Link::Fall => 16,
    }
}

impl Search<'_> {
    fn deal(&self, mut dealing: Dealing, at: usize, pass: Pass) -> Dealing {
        dealing.cost += match (self.setting.cycles[at].hint, pass) {
            (Hint::First, Pass::Second) => 14,
            (Hint::Second, Pass::First) if self.trusts_prompt_arrivals => 13,
            _ => 0,
        };
        match (dealing.last[pass as usize], pass) {
            (None, Pass::Second) => dealing.first_of_second = Some(at),
            (last, _) => dealing.cost += self.step(last.map(|last| (last, pass)), Some((at, pass))),
        }
        dealing.last[pass as usize] = Some(at);
        dealing
    }

    /// The way from one pass into the other is paid for last. Until then, starting a pass must not look free.
    fn promise(&self, dealing: &Dealing) -> (u32, bool) {
        let setting = self.setting;
        let is_late = |at: usize| {
            let since_start = setting.cycles[at].stamp - setting.fold.span().start;
            setting.pace.is_some_and(|pace| since_start > pace.longest_interval())
        };
        let debt = if dealing.first_of_second.is_some_and(is_late) { cost(Link::Odd) } else { 0 };
        (dealing.cost + debt, dealing.last.iter().all(Option::is_some))
    }

    fn final_cost(&self, dealing: &Dealing) -> u32 {
        let first_pass = dealing.last[0].map(|last| (last, Pass::First));
        let second = |at: Option<usize>| at.map(|at| (at, Pass::Second));
        let onward = dealing.last[1].map_or(0, |_| self.step(second(dealing.last[1]), None));
        dealing.cost + self.step(first_pass, second(dealing.first_of_second)) + onward
    }

    /// An end that is not given is the neighbour outside the fold.
    fn step(&self, from: Option<(usize, Pass)>, to: Option<(usize, Pass)>) -> u32 {
        let setting = self.setting;
        let tick = |(at, pass): (usize, Pass)| setting.tick(&setting.cycles[at], pass);
        let ticks = (from.map(tick).or(setting.last_before()), to.map(tick).or(setting.first_after()));
        let link = setting.link(ticks.0, ticks.1);
        match from.zip(to).filter(|_| link == Link::Restart && !setting.has_neighbours()) {
            // With nothing around them, only the rows tell a restart from a jump in the other order.
            Some(((from, _), (to, _))) => {
                let record = |cycle: &Cycle| setting.readings[cycle.members.start].record;
                let follows = record(&setting.cycles[from]) < record(&setting.cycles[to]);
                if follows { cost(link) - 1 } else { cost(link) + 3 }
            }
            None if link == Link::Steady => self.unevenness(ticks).unwrap_or(0),
            None => cost(link),
        }
    }

    /// Where the passes' counters run close together, a link that skips values or breaks the rhythm is less likely.
    fn unevenness(&self, (from, to): (Option<Tick>, Option<Tick>)) -> Option<u32> {
        let (from, to, pace) = (from?, to?, self.setting.pace.filter(|pace| pace.per_stamp == 1)?);
        let skipped = (advance(from.1?, to.1?, self.setting.plant.sequence_modulus)? / pace.step).saturating_sub(1);
        let off_beat = (to.0 - from.0 - pace.period).abs() * 4 / pace.period;
        Some(skipped.min(4) as u32 + off_beat.min(3) as u32)
    }
}
