//! One device's lines, sorted and cut so that a span of time can be loaded alone.

use itertools::Itertools;

use super::{device_of, lines_of};
use crate::time::{DAY, Instant};

/// The most that a segment's first and last instants lie apart. The SQL function `segments_within` relies on it.
const SPAN: i64 = DAY;
const WEIGHT: usize = 512;

pub struct Segment {
    pub device_key: i64,
    pub first_at: Instant,
    pub last_at: Instant,
    pub weight: usize,
    pub lines: String,
}

/// A long line counts as several.
pub fn weight_of(line: &str) -> usize {
    1 + line.len() / 512
}

impl Segment {
    /// Each piece holds lines of one of the devices with this key.
    pub fn cut(device_key: i64, mut pieces: Vec<&str>) -> Vec<Self> {
        let mut segments = Vec::new();
        while let Some(first) = pieces.first() {
            let prefix = device_of(first).expect("its device was known when it was added").prefix();
            let own = pieces.extract_if(.., |piece| piece.starts_with(&prefix));
            // The sort is stable, so a reading's versions stay in order.
            let lines = own.flat_map(|piece| lines_of(&prefix, piece)).sorted_by_key(|(at, _)| *at).collect_vec();
            Self::cut_sorted(device_key, &lines, &mut segments);
        }
        segments
    }

    fn cut_sorted(device_key: i64, mut rest: &[(Instant, &str)], segments: &mut Vec<Self>) {
        while let Some(&(first_at, _)) = rest.first() {
            let mut weight = 0;
            let fits = |(at, line): &&(Instant, &str)| {
                let fits = weight < WEIGHT && *at - first_at <= SPAN;
                weight += if fits { weight_of(line) } else { 0 };
                fits
            };
            let own;
            (own, rest) = rest.split_at(rest.iter().take_while(fits).count());
            let lines = own.iter().map(|(_, line)| *line).collect_vec().concat();
            segments.push(Self { device_key, first_at, last_at: own[own.len() - 1].0, weight, lines });
        }
    }
}
