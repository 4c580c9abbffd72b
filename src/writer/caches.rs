//! What the writer remembers between writes.

use super::tail::Telemetry;
use crate::{engine::Cache, inventory::Line, log::Head, model::LineId};

/// Reading a short line back is cheap, and fresh memory is not. Long lines get more room, which is used only if they come.
const SHORT_LINE_BYTES: usize = 64 << 20;
const LONG_LINE_BYTES: usize = 160 << 20;

pub struct Caches {
    /// The head of the log that they are true for. `None` while a write is changing them.
    pub as_of: Option<Head>,
    short_lines: Cache<LineId, Line>,
    long_lines: Cache<LineId, Line>,
    pub telemetry: Telemetry,
}

impl Default for Caches {
    fn default() -> Self {
        let (short_lines, long_lines) = (Cache::new(SHORT_LINE_BYTES), Cache::new(LONG_LINE_BYTES));
        Self { as_of: None, short_lines, long_lines, telemetry: Telemetry::default() }
    }
}

impl Caches {
    /// Forgets everything if anyone else has written, or a write of ours has failed.
    pub fn keep_if_as_of(&mut self, head: Head) {
        if self.as_of.replace(head) != Some(head) {
            self.short_lines.clear();
            self.long_lines.clear();
            self.telemetry.mark_stale();
        }
    }

    pub fn take_line(&mut self, id: &LineId) -> Option<Line> {
        self.short_lines.take(id).or_else(|| self.long_lines.take(id))
    }

    pub fn keep_line(&mut self, line: Line) {
        let cache = if line.is_long() { &mut self.long_lines } else { &mut self.short_lines };
        let (id, bytes) = (line.id.clone(), line.weight());
        cache.put(id, line, bytes);
    }

    /// A line outlives the first trim after it was kept.
    pub fn trim(&mut self) {
        self.short_lines.trim().chain(self.long_lines.trim()).for_each(drop);
    }
}
