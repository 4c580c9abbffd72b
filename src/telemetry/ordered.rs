//! One device's readings in order. They lie side by side in short chunks, so that a new reading and a look at its
//! neighbours touch little memory, and a late one moves few others.

use super::Reading;
use crate::time::Instant;

const CHUNK: usize = 16;

#[derive(Default)]
pub struct Ordered {
    /// None is empty.
    chunks: Vec<Vec<Reading>>,
    /// No reading is later. Most new ones are, and need no search.
    latest: Instant,
    bytes_outside: usize,
}

/// Within a cycle the kept readings come first, and copies stand together.
fn key(reading: &Reading) -> impl Ord {
    (reading.tick(), !reading.is_kept(), reading.content(), reading.identity())
}

fn bytes_outside(reading: &Reading) -> usize {
    reading.signals.len() + 8 + reading.extras.as_deref().map_or(0, size_of_val)
}

impl Ordered {
    pub fn bytes(&self) -> usize {
        let room = if let [only] = &self.chunks[..] { only.capacity() } else { self.chunks.len() * CHUNK };
        room * size_of::<Reading>() + self.bytes_outside
    }

    /// The chunk and the place of the first reading that is after `at`, or is at it and is not `is_before`.
    fn seek(&self, at: Instant, is_before: impl Fn(&Reading) -> bool) -> (usize, usize) {
        if at > self.latest {
            return (self.chunks.len(), 0);
        }
        let is_before = |reading: &Reading| reading.at < at || (reading.at == at && is_before(reading));
        let chunk = self.chunks.partition_point(|chunk| chunk.last().is_some_and(is_before));
        (chunk, self.chunks.get(chunk).map_or(0, |chunk| chunk.partition_point(is_before)))
    }

    /// The readings from `at` on, less those at `at` that are `is_before`.
    pub fn onward<F: Fn(&Reading) -> bool>(
        &self,
        at: Instant,
        is_before: F,
    ) -> impl Iterator<Item = &Reading> + use<'_, F> {
        let (chunk, place) = self.seek(at, is_before);
        self.chunks[chunk..].iter().flatten().skip(place)
    }

    /// The readings before `end`, nearest first.
    pub fn backward(&self, end: Instant) -> impl Iterator<Item = &Reading> {
        let (chunk, place) = self.seek(end, |_| false);
        let part = self.chunks.get(chunk).map_or(&[][..], |chunk| &chunk[..place]);
        self.chunks[..chunk].iter().flatten().chain(part).rev()
    }

    pub fn middle(&self) -> Option<&Reading> {
        self.chunks.iter().flatten().nth(self.chunks.iter().map(Vec::len).sum::<usize>() / 2)
    }

    pub fn insert(&mut self, reading: Reading) {
        let (chunk, place) = self.seek(reading.at, |other| key(other) < key(&reading));
        self.latest = self.latest.max(reading.at);
        self.bytes_outside += bytes_outside(&reading);
        let new_chunk = || Vec::with_capacity(CHUNK);
        match &mut self.chunks[..] {
            [] => self.chunks.push(vec![reading]),
            all if chunk < all.len() && all[chunk].len() < CHUNK => all[chunk].insert(place, reading),
            all if chunk < all.len() => {
                let mut upper = new_chunk();
                upper.extend(all[chunk].drain(CHUNK / 2..));
                match place.checked_sub(CHUNK / 2) {
                    Some(place) => upper.insert(place, reading),
                    None => all[chunk].insert(place, reading),
                }
                self.chunks.insert(chunk + 1, upper);
            }
            [.., last] if last.len() < CHUNK => last.push(reading),
            _ => self.chunks.push_mut(new_chunk()).push(reading),
        }
    }

    pub fn remove(&mut self, reading: &Reading) {
        let (chunk, place) = self.seek(reading.at, |other| key(other) < key(reading));
        let Some(readings) = self.chunks.get_mut(chunk).filter(|it| key(&it[place]) == key(reading)) else { return };
        self.bytes_outside -= bytes_outside(&readings.remove(place));
        if readings.is_empty() {
            self.chunks.remove(chunk);
        }
    }

    pub fn remove_before(&mut self, end: Instant, mut each: impl FnMut(&Reading)) {
        let (chunk, place) = self.seek(end, |_| false);
        let mut free = |reading: Reading| {
            self.bytes_outside -= bytes_outside(&reading);
            each(&reading);
        };
        self.chunks.drain(..chunk).flatten().for_each(&mut free);
        self.chunks.first_mut().into_iter().flat_map(|first| first.drain(..place)).for_each(free);
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn it_behaves_like_a_sorted_list() {
        let (mut rng, mut ordered, mut list) = (fastrand::Rng::with_seed(1), Ordered::default(), Vec::new());
        for turn in 0..1500 {
            let at = Instant(turn / 8 + rng.i64(-40..2));
            match rng.u8(..100) {
                0 => {
                    ordered.remove_before(at, |_| ());
                    list.retain(|it: &Reading| it.at >= at);
                }
                1..30 if !list.is_empty() => ordered.remove(&list.remove(rng.usize(..list.len()))),
                _ => {
                    let new = Reading { at, counter: Some(turn as u64), ..Reading::default() };
                    ordered.insert(new.clone());
                    list.insert(list.partition_point(|it| it.at <= at), new);
                }
            }
            let (earlier, later) = list.split_at(list.partition_point(|it| it.at < at));
            assert_eq!(ordered.backward(at).collect_vec(), earlier.iter().rev().collect_vec());
            assert_eq!(ordered.onward(at, |_| false).collect_vec(), later.iter().collect_vec());
        }
        ordered.remove_before(Instant::MAX, |_| ());
        assert_eq!(ordered.bytes(), 0);
    }
}
