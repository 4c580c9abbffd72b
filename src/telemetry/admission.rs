//! What becomes of an arriving reading, as far as that shows without settling its whole repeated hour.

use super::{
    Fold, Incoming, Reading, Standing, Timeline, Unknown,
    passes::{self, Shortcut},
};
use crate::{policy::Plant, time::Instant};

pub enum Admission {
    /// It is not stored. `amended` is the stored reading, if this one reached the broker before it.
    Repeat {
        at: Instant,
        assumed: bool,
        amended: Option<Box<Reading>>,
    },
    Store {
        at: Instant,
        standing: Standing,
        assumed: bool,
        unsettles: Option<Fold>,
    },
    Held,
    /// It waits for its fold to be settled.
    Undecided,
}

/// Looks at a device's readings, and changes nothing.
pub struct Judge<'a> {
    pub timeline: &'a Timeline,
    pub plant: &'a Plant,
    /// The folds that are to be settled anyway.
    pub unsettled: &'a [Fold],
}

impl Judge<'_> {
    pub fn admission(&self, incoming: &Incoming) -> Result<Admission, Unknown> {
        let new = &incoming.reading;
        if let Some(fold) = new.fold {
            return self.fate_in_fold(new, fold);
        }
        if let Some(old) = self.timeline.copies(new.at, new)?.next() {
            let came_earlier = new.arrival.is_some_and(|new| old.arrival.is_none_or(|old| new < old));
            let amended = (came_earlier && old.is_kept()).then(|| old.clone().into());
            return Ok(Admission::Repeat { at: old.at, assumed: old.assumed, amended });
        }
        if !new.is_kept() || self.timeline.rival(new)?.is_some() {
            return Ok(Admission::Held);
        }
        Ok(Admission::Store {
            at: new.at,
            standing: Standing::Kept,
            assumed: false,
            unsettles: self.unsettled_by(incoming)?,
        })
    }

    fn fate_in_fold(&self, new: &Reading, fold: Fold) -> Result<Admission, Unknown> {
        // A meter's next reading can change how all of its repeated hour is read.
        let is_settled = !self.unsettled.contains(&fold) && !self.plant.clock.ends_interval;
        match if is_settled { passes::shortcut(self.timeline, self.plant, fold, new)? } else { None } {
            Some(Shortcut::Place { at, assumed }) => {
                return Ok(Admission::Store { at, standing: Standing::Kept, assumed, unsettles: None });
            }
            Some(Shortcut::Repeat { at, is_evidence: false }) => {
                return Ok(Admission::Repeat { at, assumed: false, amended: None });
            }
            Some(Shortcut::Repeat { at, .. }) => {
                return Ok(Admission::Store { at, standing: Standing::Copy, assumed: false, unsettles: None });
            }
            None => {}
        }
        let is_same_delivery = |old: &&Reading| match new.arrival {
            Some(_) => old.arrival == new.arrival,
            None => old.upload_and_row() == new.upload_and_row(),
        };
        let mut copies = self.timeline.copies(new.at, new)?.chain(self.timeline.copies(new.at + fold.length, new)?);
        Ok(copies.find(is_same_delivery).map_or(Admission::Undecided, |old| Admission::Repeat {
            at: old.at,
            assumed: old.assumed,
            amended: None,
        }))
    }

    /// The fold in which a reading with a certain instant may change the passes of others.
    pub fn unsettled_by(&self, new: &Incoming) -> Result<Option<Fold>, Unknown> {
        let Some(fold) = new.near.filter(|fold| !self.unsettled.contains(fold)) else { return Ok(None) };
        Ok(passes::unsettles(self.timeline, self.plant, fold, &new.reading)?.then_some(fold))
    }
}
