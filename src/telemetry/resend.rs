//! A reading that may have come before, when its plant's zone or format was another. What came then is still stored
//! where that clock put it, unless a repair has moved it, so it is looked for there.

use super::{Incoming, MOST_PARTS, Reading, Timeline, Unknown};
use crate::time::{Instant, MINUTE};

/// An arrival this close to a reading's instant confirms it.
const PROMPT: i64 = 5 * MINUTE;

#[derive(Clone, Debug)]
pub struct PossibleResend {
    pub new: Incoming,
    /// The same record under each former clock that places it otherwise, after that policy's version.
    pub former: Vec<(u32, Incoming)>,
}

impl PossibleResend {
    pub fn places(&self) -> impl Iterator<Item = Instant> {
        self.former.iter().map(|(_, then)| then).chain([&self.new]).flat_map(|it| it.reading.passes())
    }

    /// The former reading of which a copy is stored.
    pub fn stored_copy(&self, timeline: &Timeline) -> Result<Option<&(u32, Incoming)>, Unknown> {
        self.find(|then, at| Ok(timeline.copies(at, then)?.any(|old| self.is_same_moment(old, then))))
    }

    /// The former reading whose cycle is stored, with these signals or others.
    pub fn stored_cycle(&self, timeline: &Timeline) -> Result<Option<&(u32, Incoming)>, Unknown> {
        let (new, copy) = (&self.new.reading, self.stored_copy(timeline)?);
        if copy.is_some() || new.counter.is_none() {
            return Ok(copy);
        }
        for at in new.passes() {
            if timeline.copies(at, new)?.next().is_some() {
                return Ok(None);
            }
        }
        // No repair moves a corrected reading, so it does not show where the rest of its cycle is.
        self.find(|then, at| {
            let mut kept = timeline.cycle(at, then.counter)?.take_while(|old| old.is_kept()).take(MOST_PARTS);
            Ok(kept.any(|old| !old.identity().1 && self.is_same_moment(old, then)))
        })
    }

    fn find(
        &self,
        is_stored: impl Fn(&Reading, Instant) -> Result<bool, Unknown>,
    ) -> Result<Option<&(u32, Incoming)>, Unknown> {
        for former @ (_, Incoming { reading, .. }) in &self.former {
            for at in reading.passes() {
                if is_stored(reading, at)? {
                    return Ok(Some(former));
                }
            }
        }
        Ok(None)
    }

    /// A device whose clock was set back along with the policy shows its stamps again. Then each reading reached the
    /// broker at its own instant. Equal delays are one `arrival_ts` with no offset, read in two zones.
    fn is_same_moment(&self, old: &Reading, then: &Reading) -> bool {
        let new = &self.new.reading;
        let delay = |it: &Reading| it.arrival.map(|arrival| arrival - it.at).filter(|delay| delay.abs() <= PROMPT);
        let is_shown_again =
            delay(old).zip(delay(new)).is_some_and(|(one, other)| one != other) && (old.at - new.at).abs() > 2 * PROMPT;
        (&old.local_ts, old.fold, old.zone()) == (&then.local_ts, then.fold, then.zone()) && !is_shown_again
    }
}
