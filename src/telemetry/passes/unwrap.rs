//! The order of the cycles when the counter wraps or starts again inside the fold.
//!
//! Taken by stamp, the cycles are two interleaved runs. A beam search deals each to one of them, and keeps the
//! dealing in which the counter behaves best from the last reading before the fold to the first one after it.
//! It also tells how much worse the counter would have to behave for a cycle to lie in the other pass.

use itertools::Itertools;

use super::{Hint, Interval, Pass, Setting, Tick, advance};
use crate::model::RecordRef;

const BEAM: usize = 24;
/// A dealing that is this far behind the best one is given up.
const HOPELESS: u32 = 40;

#[derive(Clone, Copy, Default)]
struct Dealing {
    cost: u32,
    /// How often it goes against the order of the rows, which breaks ties.
    disorder: u32,
    /// The last cycle of each pass.
    last: [Option<usize>; 2],
    first_of_second: Option<usize>,
    /// The last of the choices that led to it.
    choice: usize,
}

struct Search<'s> {
    setting: &'s Setting<'s>,
    trusts_prompt_arrivals: bool,
}

struct Choice {
    cycle: usize,
    pass: Pass,
    previous: usize,
    /// Set if the search went on with a rival in its place: that one's choice, and how much less it cost.
    gave_way_to: Option<(usize, u32)>,
}

/// For each cycle, the pass in the best dealing, and how much more the best one costs that has it in either pass.
pub(super) struct Dealt {
    passes: Vec<Pass>,
    extra_costs: Vec<[u32; 2]>,
    /// The links in the best dealing that are not steady.
    breaks: usize,
}

impl Dealt {
    pub fn of(setting: &Setting) -> Self {
        let search = Search { setting, trusts_prompt_arrivals: setting.all_arrived_promptly() };
        let (choices, beam) = search.run();
        let rank = |dealing: &&Dealing| (search.final_cost(dealing), dealing.disorder);
        let best = beam.iter().min_by_key(rank).expect("the beam is never empty");
        let (mut passes, mut on_the_way) = (vec![Pass::First; setting.cycles.len()], best.choice);
        for pass in passes.iter_mut().rev() {
            (*pass, on_the_way) = (choices[on_the_way].pass, choices[on_the_way].previous);
        }
        let (mut through, mut extra_costs) = (vec![HOPELESS; choices.len()], vec![[HOPELESS; 2]; passes.len()]);
        beam.iter().for_each(|it| through[it.choice] = search.final_cost(it) - search.final_cost(best));
        for (at, choice) in choices.iter().enumerate().skip(1).rev() {
            let extra = choice.gave_way_to.map_or(through[at], |(rival, lead)| through[rival] + lead);
            for least in [&mut through[choice.previous], &mut extra_costs[choice.cycle][choice.pass as usize]] {
                *least = extra.min(*least);
            }
        }
        let in_order = order_of(&passes).map(|at| Some((at, passes[at])));
        let links = [None].into_iter().chain(in_order).chain([None]).tuple_windows();
        let breaks = links.filter(|(from, to)| search.step(*from, *to) > 0).count();
        Self { passes, extra_costs, breaks }
    }

    pub fn order(&self) -> Vec<usize> {
        order_of(&self.passes).collect()
    }

    /// Whether the cycle would fit the other pass about as well. The more is missing, the less a small lead means.
    pub fn doubts(&self, cycle: usize, pass: Pass, is_by_counter: bool) -> bool {
        let convincing = match (self.breaks, is_by_counter) {
            (0..=1, _) => cost(Interval::Counted),
            (_, false) => cost(Interval::Odd),
            (_, true) => cost(Interval::Jump) - 1,
        };
        self.extra_costs[cycle][1 - pass as usize] < convincing
    }
}

fn order_of(passes: &[Pass]) -> impl Iterator<Item = usize> {
    (0..passes.len()).sorted_by_key(|at| passes[*at] == Pass::Second)
}

fn cost(link: Interval) -> u32 {
    match link {
        Interval::Steady => 0,
        Interval::Counted => 1,
        Interval::Odd => 2,
        Interval::Jump | Interval::Restart => 8,
        Interval::Fall => 16,
    }
}

impl Search<'_> {
    /// The choices that came close, after one that stands for the start, and the dealings that are left.
    fn run(&self) -> (Vec<Choice>, Vec<Dealing>) {
        let mut choices = vec![Choice { cycle: 0, pass: Pass::First, previous: 0, gave_way_to: None }];
        let (mut beam, mut dealt) = (vec![Dealing::default()], Vec::new());
        for cycle in 0..self.setting.cycles.len() {
            dealt.clear();
            for pass in [Pass::First, Pass::Second] {
                dealt.extend(beam.iter().map(|dealing| (self.deal(*dealing, cycle, pass), pass)));
            }
            dealt.sort_by_key(|(dealing, _)| (self.promise(dealing), dealing.disorder));
            let best = dealt[0].0.cost;
            beam.clear();
            for &(dealing, pass) in dealt.iter().take_while(|(dealing, _)| dealing.cost <= best + HOPELESS) {
                let is_alike =
                    |kept: &&Dealing| (kept.last, kept.first_of_second) == (dealing.last, dealing.first_of_second);
                let rival = beam.iter().find(is_alike).or(beam.first().filter(|_| beam.len() == BEAM));
                let gave_way_to = rival.map(|rival| (rival.choice, self.promise(&dealing).0 - self.promise(rival).0));
                if gave_way_to.is_none() {
                    beam.push(Dealing { choice: choices.len(), ..dealing });
                }
                if gave_way_to.is_none_or(|(_, lead)| lead < cost(Interval::Jump)) {
                    choices.push(Choice { cycle, pass, previous: dealing.choice, gave_way_to });
                }
            }
        }
        (choices, beam)
    }

    fn record(&self, cycle: usize) -> RecordRef {
        self.setting.readings[self.setting.cycles[cycle].members.start].record
    }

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
        dealing.disorder +=
            u32::from(dealing.last[pass as usize].is_some_and(|last| self.record(last) > self.record(at)));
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
        let debt = if dealing.first_of_second.is_some_and(is_late) { cost(Interval::Odd) } else { 0 };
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
        match from.zip(to).filter(|_| link == Interval::Restart && !setting.has_neighbours()) {
            // With nothing around them, only the rows tell a restart from a jump in the other order.
            Some(((from, _), (to, _))) => {
                if self.record(from) < self.record(to) {
                    cost(link) - 1
                } else {
                    cost(link) + 3
                }
            }
            None if link == Interval::Steady => self.unevenness(ticks).unwrap_or(0),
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
