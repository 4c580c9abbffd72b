//! One device's lines, sorted and cut so that a span of time can be loaded alone.

use indexmap::IndexSet;
use itertools::Itertools;

use super::{device_of, lines_of};
use crate::time::{DAY, Instant};

/// The most that a segment's first and last instants lie apart. The SQL function `segments_within` relies on it.
const SPAN: i64 = DAY;
const WEIGHT: usize = 512;
/// More would not fit an index entry. A segment that has more lists `ANY_NAME` alone.
const MOST_NAMES: usize = 512;
pub const ANY_NAME: i32 = -1;

pub struct Segment {
    pub device_key: i64,
    pub first_at: Instant,
    pub last_at: Instant,
    pub weight: usize,
    pub lines: String,
    /// The `name_hash` of every signal in it, and of a few other keys.
    pub names: Vec<i32>,
}

/// Equal for names that are the same column, whatever their letter case and separators.
pub fn name_hash(name: &str) -> i32 {
    hash_of_key(serde_json::to_string(name).unwrap_or_default().trim_end_matches('"').as_bytes())
}

/// Of the JSON key that `text` ends in, less its closing quote.
fn hash_of_key(text: &[u8]) -> i32 {
    let letters = text.iter().rev().take_while(|byte| **byte != b'"').filter(|byte| byte.is_ascii_alphanumeric());
    letters.fold(0i32, |hash, letter| hash.wrapping_mul(31).wrapping_add((letter | 0x20).into()))
}

fn names_in(lines: &str) -> Vec<i32> {
    // Most lines have the keys of the line before, in the same order, so the one that should come next is tried first.
    let (mut keys, mut next) = (IndexSet::<_, foldhash::fast::RandomState>::default(), 0);
    for end in memchr::memmem::find_iter(lines.as_bytes(), b"\":") {
        let before = &lines.as_bytes()[..end];
        if !keys.get_index(next).is_some_and(|key: &&[u8]| before.ends_with(key)) {
            (next, _) = keys.insert_full(&before[memchr::memrchr(b'"', before).unwrap_or(0)..]);
        }
        next = if next + 1 == keys.len() { 0 } else { next + 1 };
    }
    let names = keys.into_iter().map(hash_of_key).sorted().dedup().collect_vec();
    if names.len() <= MOST_NAMES { names } else { vec![ANY_NAME] }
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
            let (last_at, names) = (own[own.len() - 1].0, names_in(&lines));
            segments.push(Self { device_key, first_at, last_at, weight, lines, names });
        }
    }
}
