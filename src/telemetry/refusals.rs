//! Records that could not be read. Each is filed among its device's readings, at a made-up instant that a readable
//! resend of it leads to as well.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Device, Extras, Held, Reading, Standing};
use crate::{
    model::{Failure, Id},
    time::Instant,
};

const BITS: usize = 1 << 25;

/// What makes two records the same reading, whatever else they say: the stamp as it was sent, and one of these.
pub enum Sameness<'r> {
    Counter(u64),
    Signals(&'r str),
}

fn place_for(hash: u64) -> Instant {
    Instant::MIN + (hash >> 9) as i64
}

pub fn place_of(device: &Device, stamp: &str, sameness: Sameness) -> Instant {
    let seed = xxh3_64_with_seed(stamp.as_bytes(), device.key() as u64);
    place_for(match sameness {
        Sameness::Counter(counter) => xxh3_64_with_seed(&counter.to_le_bytes(), seed),
        Sameness::Signals(signals) => xxh3_64_with_seed(signals.as_bytes(), seed),
    })
}

impl Reading {
    /// Stands in for a record, so that its text is known when it comes again. With no `place`, only its text is.
    pub fn refused(failure: Failure, raw: &str, place: Option<Instant>) -> Self {
        let (text, held) = (xxh3_64(raw.as_bytes()), Held { dlq_id: Id::default(), failure, rival: None });
        Self {
            at: place.unwrap_or(place_for(text)),
            standing: Standing::Refused,
            signals: text.to_string().into(),
            extras: Some(Extras { held: Some(held.into()), ..Extras::default() }.into()),
            ..Self::default()
        }
    }

    /// Where this readable reading was filed, if it was once refused.
    pub fn place_if_refused(&self, device: &Device) -> Instant {
        place_of(device, &self.local_ts, self.counter.map_or(Sameness::Signals(&self.signals), Sameness::Counter))
    }
}

/// The places that may hold a refused record, in fixed memory. It spares nearly all readings the search for one.
#[derive(Default)]
pub struct Refusals(Vec<u64>);

impl Refusals {
    pub fn insert(&mut self, place: Instant) {
        if self.is_empty() {
            self.0 = vec![0; BITS / 64];
        }
        let (word, bit) = position(place);
        self.0[word] |= bit;
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn may_hold(&self, place: Instant) -> bool {
        let (word, bit) = position(place);
        self.0.get(word).is_some_and(|word| word & bit != 0)
    }
}

fn position(place: Instant) -> (usize, u64) {
    let bit = place.0 as usize % BITS;
    (bit / 64, 1 << (bit % 64))
}
