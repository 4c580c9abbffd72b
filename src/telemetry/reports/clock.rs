//! A device's clock measured against the broker's: offset, rate and steps.
//!
//! Delivery only ever adds delay, and sometimes a lot. So backlogs are left out, thinning keeps the promptest
//! arrivals, and a step is a change in level that lasts.

use itertools::Itertools;

use super::seconds;
use crate::{telemetry::pace::median, time::Instant};

/// More samples than this are thinned to half.
const MOST_SAMPLES: usize = 16_384;
/// The samples on either side that must agree on a level.
const LEVEL: usize = 9;
const SMALLEST_STEP_S: f64 = 2.0;
/// How far the rate may be from the measured one while nobody is looking.
const UNSEEN_RATE: f64 = 50e-6;

#[derive(Clone, Copy)]
struct Sample {
    at: Instant,
    /// How far the device's clock is ahead of the broker's, in seconds.
    lead: f64,
}

#[derive(Default)]
pub(super) struct Samples {
    samples: Vec<Sample>,
    /// Each sample is the promptest of two to this power readings.
    thinning: u32,
    in_last_sample: u64,
    /// The last reading and its arrival. It counts once the next shows that it was not part of a backlog.
    waiting: Option<(Instant, Instant)>,
}

pub(super) struct Fit {
    /// At the last sample, in seconds.
    pub offset: f64,
    /// In seconds a second, with its standard error.
    pub rate: Option<(f64, f64)>,
    pub steps: Vec<(Instant, f64)>,
    /// Seconds from the first sample to the last.
    pub span: f64,
}

impl Samples {
    pub fn add(&mut self, at: Instant, arrival: Instant) {
        if let Some((last_at, last_arrival)) = self.waiting.replace((at, arrival)) {
            let came_in_a_burst = (arrival - last_arrival).abs() < (at - last_at) / 4;
            if !came_in_a_burst {
                self.push(last_at, last_arrival);
            }
        }
    }

    fn push(&mut self, at: Instant, arrival: Instant) {
        let sample = Sample { at, lead: seconds(at - arrival) };
        let promptest = |one: Sample, other: Sample| if other.lead > one.lead { other } else { one };
        match self.samples.last_mut().filter(|_| self.in_last_sample < 1 << self.thinning) {
            Some(last) => (*last, self.in_last_sample) = (promptest(*last, sample), self.in_last_sample + 1),
            None => {
                if self.samples.len() == MOST_SAMPLES {
                    self.samples = self.samples.iter().tuples().map(|(one, other)| promptest(*one, *other)).collect();
                    self.thinning += 1;
                }
                self.samples.push(sample);
                self.in_last_sample = 1;
            }
        }
    }

    pub fn fit(&mut self) -> Option<Fit> {
        let (at, arrival) = self.waiting.take()?;
        self.push(at, arrival);
        let samples = &self.samples;
        let (origin, end) = (samples[0].at, samples[samples.len() - 1].at);
        // A slow device's drift from one sample to the next must not look like a step.
        let slopes = samples.iter().zip(samples.iter().skip(LEVEL.min(samples.len() / 4).max(1)));
        let slopes = slopes.filter(|(a, b)| a.at < b.at).map(|(a, b)| (b.lead - a.lead) / seconds(b.at - a.at));
        let rough_rate = median(&mut slopes.collect_vec()).unwrap_or(0.0);
        let levels = samples.iter().map(|it| it.lead - rough_rate * seconds(it.at - origin)).collect_vec();
        let noise = median(&mut levels.iter().tuple_windows().map(|(a, b)| (b - a).abs()).collect_vec()).unwrap_or(0.0);
        let tolerance = (4.0 * noise).max(SMALLEST_STEP_S);

        let steps = find_steps(&levels, tolerance);
        let ends = [0].into_iter().chain(steps.iter().map(|(place, _)| *place)).chain([samples.len()]);
        let stretches = ends.tuple_windows().map(|(start, end)| {
            let is_usual = |at: &usize| {
                let near = at.saturating_sub(LEVEL).max(start)..(at + LEVEL + 1).min(end);
                (levels[*at] - level(&levels[near])).abs() <= tolerance
            };
            (start..end).filter(is_usual).map(|at| (seconds(samples[at].at - origin), samples[at].lead)).collect_vec()
        });
        let stretches = stretches.collect_vec();
        let rate = common_slope(&stretches);
        let at_the_end =
            |(time, lead): &(f64, f64)| lead + rate.map_or(0.0, |(rate, _)| rate) * (seconds(end - origin) - time);
        let latest = stretches.last()?.iter().rev().take(16 * LEVEL).map(at_the_end);
        // Across a long silence the level can differ without the clock having been set.
        let is_sudden = |(place, size): &(usize, f64)| {
            let near = &samples[place.saturating_sub(LEVEL)..(place + LEVEL).min(samples.len())];
            let silence = near.iter().tuple_windows().map(|(one, next)| next.at - one.at).max().unwrap_or(0);
            size.abs() > tolerance + (rough_rate.abs() + UNSEEN_RATE) * seconds(silence)
        };
        Some(Fit {
            offset: median(&mut latest.collect_vec()).unwrap_or(seconds(at - arrival)),
            rate,
            steps: steps.into_iter().filter(is_sudden).map(|(place, size)| (samples[place].at, size)).collect(),
            span: seconds(end - origin),
        })
    }
}

fn level(levels: &[f64]) -> f64 {
    median(&mut levels.to_vec()).unwrap_or(0.0)
}

/// The first sample after each step, and the step's size.
fn find_steps(levels: &[f64], tolerance: f64) -> Vec<(usize, f64)> {
    let reach = LEVEL.min(levels.len() / 4).max(3);
    let sides = |at: usize| (&levels[at.saturating_sub(reach)..at], &levels[at..(at + reach).min(levels.len())]);
    let size = |at: usize| level(sides(at).1) - level(sides(at).0);
    let misfit = |at: usize| {
        let spread = |side: &[f64]| side.iter().map(|it| (it - level(side)).abs()).sum::<f64>();
        spread(sides(at).0) + spread(sides(at).1)
    };
    let candidates = (3..levels.len().saturating_sub(2)).filter(|at| size(*at).abs() > tolerance).collect_vec();
    // A clock that was set back mixes the two levels for a while, which is still one step.
    let runs = candidates.chunk_by(|one, next| next - one <= reach);
    let steps = runs.filter_map(|run| {
        let place = run.iter().copied().min_by(|one, other| misfit(*one).total_cmp(&misfit(*other)))?;
        let size = level(sides(run[run.len() - 1]).1) - level(sides(run[0]).0);
        (size.abs() > tolerance).then_some((place, size))
    });
    steps.collect()
}

/// Least squares with one slope for all stretches and a level for each.
fn common_slope(stretches: &[Vec<(f64, f64)>]) -> Option<(f64, f64)> {
    let centred = stretches.iter().flat_map(|points| {
        let mean = |part: fn(&(f64, f64)) -> f64| points.iter().map(part).sum::<f64>() / points.len() as f64;
        let (time, lead) = (mean(|point| point.0), mean(|point| point.1));
        points.iter().map(move |point| (point.0 - time, point.1 - lead))
    });
    let centred = centred.collect_vec();
    let freedom = centred.len().checked_sub(stretches.len() + 1).filter(|freedom| *freedom >= 3)?;
    let spread = Some(centred.iter().map(|(time, _)| time * time).sum::<f64>()).filter(|spread| *spread > 0.0)?;
    let slope = centred.iter().map(|(time, lead)| time * lead).sum::<f64>() / spread;
    let residue = centred.iter().map(|(time, lead)| (lead - slope * time).powi(2)).sum::<f64>();
    Some((slope, (residue / freedom as f64 / spread).sqrt()))
}
