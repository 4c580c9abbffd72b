//! Which fiscal days are closed, since which version, and every time that changed.

use foldhash::HashMap;

use crate::{model::Name, time::Day};

/// One move of an entity's `closed_through`.
#[derive(Clone, Debug, PartialEq)]
pub struct ClosingMove {
    pub version: u32,
    pub from: Option<Day>,
    pub to: Option<Day>,
}

#[derive(Clone, Default)]
pub struct Closings {
    /// Oldest first. An entity that leaves the policy keeps its own.
    moves: HashMap<Name, Vec<ClosingMove>>,
}

impl Closings {
    pub fn of(&self, entity: &str) -> &[ClosingMove] {
        self.moves.get(entity).map_or(&[], Vec::as_slice)
    }

    pub fn entities(&self) -> impl Iterator<Item = &Name> {
        self.moves.keys()
    }

    pub fn closed_through(&self, entity: &str) -> Option<Day> {
        self.of(entity).last()?.to
    }

    pub(super) fn set(&mut self, entity: &str, to: Option<Day>, version: u32) {
        let from = self.closed_through(entity);
        self.moves.entry(entity.into()).or_default().push(ClosingMove { version, from, to });
    }
}
