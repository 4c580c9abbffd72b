//! A sorted set of short texts, packed so that each costs four bytes more than its length.

use std::sync::Arc;

use itertools::Itertools;

const CHUNK_LINES: usize = 256;

/// A changed copy shares every chunk that the change did not touch.
#[derive(Clone, Default)]
pub struct SortedLines {
    /// None is empty.
    chunks: Arc<[Arc<Chunk>]>,
}

struct Chunk {
    text: Box<str>,
    /// Where each line starts, and where the last one ends.
    bounds: Box<[u32]>,
}

impl Chunk {
    fn of(lines: &[&str]) -> Arc<Self> {
        let ends = lines.iter().scan(0, |end, line| {
            *end += line.len() as u32;
            Some(*end)
        });
        Arc::new(Self { text: lines.concat().into(), bounds: [0].into_iter().chain(ends).collect() })
    }

    fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    fn line(&self, at: usize) -> &str {
        &self.text[self.bounds[at] as usize..self.bounds[at + 1] as usize]
    }

    fn lines_from(&self, first: usize) -> impl Iterator<Item = &str> {
        (first..self.len()).map(|at| self.line(at))
    }

    fn lines_before(&self, text: &str) -> usize {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.line(middle) < text { low = middle + 1 } else { high = middle }
        }
        low
    }
}

impl SortedLines {
    pub fn len(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.len()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// The lines that are not less than `start`, in order.
    pub fn from<'s>(&'s self, start: &str) -> impl Iterator<Item = &'s str> + use<'s> {
        let first = self.chunks.partition_point(|chunk| chunk.line(0) <= start).saturating_sub(1);
        let mut skipped = self.chunks.get(first).map_or(0, |chunk| chunk.lines_before(start));
        self.chunks[first..].iter().flat_map(move |chunk| chunk.lines_from(std::mem::take(&mut skipped)))
    }

    /// A line that is in both lists stays.
    pub fn changed(&self, mut removed: Vec<String>, mut added: Vec<String>) -> Self {
        removed.sort_unstable();
        added.sort_unstable();
        let (mut removed, mut added, mut chunks) = (&removed[..], &added[..], Vec::new());
        for at in 0..self.chunks.len().max(1) {
            let next = self.chunks.get(at + 1).map(|chunk| chunk.line(0));
            let share = |lines: &[String]| lines.partition_point(|line| next.is_none_or(|next| line.as_str() < next));
            let (removed_here, added_here);
            (removed_here, removed) = removed.split_at(share(removed));
            (added_here, added) = added.split_at(share(added));
            let chunk = self.chunks.get(at);
            if removed_here.is_empty() && added_here.is_empty() {
                chunks.extend(chunk.cloned());
                continue;
            }
            let kept = chunk.into_iter().flat_map(|chunk| chunk.lines_from(0));
            let kept = kept.filter(|line| removed_here.binary_search_by(|it| it.as_str().cmp(line)).is_err());
            let lines = kept.merge(added_here.iter().map(String::as_str)).dedup().collect_vec();
            // In equal parts, so that adding one line at a time leaves no chunks of one line.
            let size = lines.len().div_ceil(lines.len().div_ceil(CHUNK_LINES).max(1)).max(1);
            chunks.extend(lines.chunks(size).map(Chunk::of));
        }
        Self { chunks: chunks.into() }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn behaves_as_a_sorted_set() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut lines, mut model) = (SortedLines::default(), BTreeSet::<String>::new());
        for round in 0..60 {
            let mut some = |most| (0..random.usize(..most)).map(|_| random.u32(..3000).to_string()).collect_vec();
            let (removed, added) = (some(if round % 20 == 19 { 30_000 } else { 300 }), some(600));
            removed.iter().for_each(|line| drop(model.take(line)));
            model.extend(added.clone());
            lines = lines.changed(removed, added);
            assert_eq!(lines.len(), model.len());
            for start in ["".into(), "z".into(), random.u32(..3000).to_string()] {
                assert!(lines.from(&start).eq(model.range(start.clone()..)));
            }
        }
    }

    #[test]
    fn a_small_change_copies_one_chunk() {
        let before = SortedLines::default().changed(vec![], (0..10_000).map(|it| it.to_string()).collect());
        let after = before.changed(vec!["5000".into()], vec!["5000a".into()]);
        let copied = before.chunks.iter().zip(after.chunks.iter()).filter(|(old, new)| !Arc::ptr_eq(old, new));
        assert_eq!((copied.count(), before.from("5000").next()), (1, Some("5000")));
    }
}
