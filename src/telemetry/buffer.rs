//! Lines that have yet to be sorted into segments: kept as they came, and found by device.

use foldhash::HashMap;
use itertools::Itertools;

use super::{Device, Segment, Span, Versions, is_within, lines_of};
use crate::time::Instant;

/// More would take more memory; less would leave a large fleet's segments with a few lines each.
const FULL_AT: usize = 24 << 20;
const ROOM: usize = FULL_AT + FULL_AT / 4;

#[derive(Default)]
pub struct LineBuffer {
    text: String,
    pieces: Vec<Piece>,
    /// By the device's key, which keeps it small enough to stay in the processor's cache.
    last_pieces: HashMap<i64, usize>,
}

/// Lines of one device.
struct Piece {
    text: std::ops::Range<usize>,
    previous: Option<usize>,
}

impl LineBuffer {
    pub fn add(&mut self, device: &Device, lines: &str) {
        if self.text.is_empty() {
            self.text.reserve(ROOM);
        }
        let previous = self.last_pieces.insert(device.key(), self.pieces.len());
        self.pieces.push(Piece { text: self.text.len()..self.text.len() + lines.len(), previous });
        self.text.push_str(lines);
    }

    pub fn is_full(&self) -> bool {
        self.text.len() >= FULL_AT
    }

    /// Keeps its memory, which is faster to fill again than new memory is.
    pub fn clear(&mut self) {
        self.text.clear();
        self.text.shrink_to(ROOM);
        self.pieces.clear();
        self.last_pieces.clear();
    }

    /// In the order in which they were added.
    fn pieces_of(&self, key: i64) -> impl Iterator<Item = &str> {
        let newest_first = std::iter::successors(self.last_pieces.get(&key).copied(), |at| self.pieces[*at].previous);
        newest_first.map(|at| &self.text[self.pieces[at].text.clone()]).collect_vec().into_iter().rev()
    }

    pub fn latest(&self, device: &Device) -> Option<Instant> {
        let prefix = device.prefix();
        self.pieces_of(device.key()).flat_map(|piece| lines_of(&prefix, piece)).map(|(at, _)| at).max()
    }

    /// Lays a device's lines in these spans over the older ones in `versions`.
    pub fn load(&self, device: &Device, spans: &[Span], versions: &mut Versions) -> serde_json::Result<()> {
        let prefix = device.prefix();
        self.pieces_of(device.key()).try_for_each(|piece| versions.add(&prefix, piece, |at| is_within(spans, at)))
    }

    /// By key, which is the order of their index.
    pub fn segments(&self) -> impl Iterator<Item = Segment> {
        self.last_pieces.keys().sorted().flat_map(|key| Segment::cut(*key, self.pieces_of(*key).collect()))
    }
}
