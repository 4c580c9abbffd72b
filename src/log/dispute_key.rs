//! What a dead letter is counted and found under, and how much of that a confined token may know.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Counter, Dispute, DisputeStatus, Pair, Tallies};
use crate::{
    model::{Name, Reason, Stream},
    time::Day,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Heading {
    pub stream: Stream,
    pub status: DisputeStatus,
    pub reason: Reason,
    pub source: Name,
    pub partner: Name,
    pub gap_s: Option<i32>,
}

impl Heading {
    pub fn is_one_sided(&self) -> bool {
        self.partner.is_empty() || self.partner == self.source
    }

    /// With only one side, its source comes first.
    pub fn pair(&self) -> Pair {
        match self.is_one_sided() {
            true => Pair(self.source.clone(), self.partner.clone()),
            false => Pair::of(&self.source, &self.partner),
        }
    }
}

/// One entity's first record in a dispute.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Side {
    pub entity: Name,
    pub source: Name,
    pub day: Day,
}

/// A dead letter as one reader knows it.
pub struct DisputeKey {
    pub day: Day,
    pub entity: Name,
    pub heading: Heading,
}

impl DisputeKey {
    /// To a reader who does not see every side, it is an entry of the first side that they do, with no partner.
    pub fn seen(heading: Heading, sides: &[Side], sees: impl Fn(&str) -> bool) -> Option<Self> {
        let Side { entity, source, day } = sides.iter().find(|side| sees(&side.entity))?.clone();
        let heading = match sides.iter().all(|side| sees(&side.entity)) {
            true => heading,
            false => Heading { source, partner: Name::default(), gap_s: None, ..heading },
        };
        Some(Self { day, entity, heading })
    }
}

impl Dispute {
    pub fn heading(&self) -> Heading {
        let Self { stream, status, reason, gap_s, .. } = *self;
        Heading { stream, status, reason, source: self.held().source.clone(), partner: self.partner.clone(), gap_s }
    }

    /// The held record's comes first.
    pub fn sides(&self) -> Vec<Side> {
        let firsts = self.candidates.iter().unique_by(|candidate| &candidate.entity).enumerate();
        let sides = firsts.map(|(place, first)| Side {
            entity: first.entity.clone(),
            source: first.source.clone(),
            day: first.fiscal_day.filter(|_| place > 0).unwrap_or(self.day),
        });
        sides.collect()
    }

    /// `sign` is 1 to add it, and -1 to take it away.
    pub fn count_in(&self, tallies: &mut Tallies, sign: i64) {
        let entity = &self.held().entity;
        let counter = match self.candidates.iter().all(|candidate| candidate.entity == entity) {
            true => Counter::DeadLetters(self.heading()),
            false => Counter::SharedDeadLetters(self.heading(), self.sides()),
        };
        tallies.count(self.day, entity, counter, sign);
        tallies.count(self.day, "", Counter::AllDeadLetters(self.heading()), sign);
    }
}
