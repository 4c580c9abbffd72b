//! Identical readings in one batch that are not redeliveries. Each gets a number, which is part of what it says, so
//! that the batch sent again still adds nothing.

use foldhash::HashMap;

use super::{Incoming, Reading};
use crate::time::SECOND;

/// `readings` are one device's, in the order in which they were sent.
pub fn number_repeats(readings: &mut [Incoming]) {
    // Telegraf cuts its stamps to whole seconds, and never puts one metric into a batch twice. A broker may.
    let is_metric =
        |it: &Reading| it.metric().is_some() && it.counter.is_none() && it.arrival.is_none() && it.at.0 % SECOND == 0;
    let mut seen = HashMap::default();
    let metrics = readings.iter().enumerate().filter(|(_, new)| is_metric(&new.reading));
    let numbered = metrics.map(|(place, Incoming { reading, .. })| {
        (place, *seen.entry((reading.at, &reading.signals)).and_modify(|count| *count += 1).or_insert(0))
    });
    let repeats: Vec<_> = numbered.filter(|(_, repeat)| *repeat > 0).collect();
    for (place, repeat) in repeats {
        readings[place].reading.extras_mut().repeat = repeat;
    }
    let is_plain = |reading: &Reading| reading.counter.is_none() && reading.fold.is_none() && !is_metric(reading);
    let same_stamp = |one: &Incoming, next: &Incoming| one.reading.at == next.reading.at && is_plain(&next.reading);
    for rows in readings.chunk_by_mut(same_stamp).filter(|rows| rows.len() > 2 && is_plain(&rows[0].reading)) {
        keep_returns(rows);
    }
}

/// RUN, STOP, RUN under one stamp ends as RUN, so the last row is no repeat of the first. Rows that are sent twice
/// in the same order end as they did the first time, and need no number.
fn keep_returns(rows: &mut [Incoming]) {
    let mut last_rows: HashMap<u64, (usize, usize)> = HashMap::default();
    let mut seen = foldhash::HashSet::default();
    for (place, Incoming { reading, .. }) in rows.iter().enumerate().filter(|(_, new)| new.reading.is_kept()) {
        let (last, last_new) = last_rows.entry(reading.layout()).or_default();
        (*last, *last_new) = (place, if seen.insert(&reading.signals) { place } else { *last_new });
    }
    for (last, last_new) in last_rows.into_values() {
        if rows[last].reading.signals != rows[last_new].reading.signals {
            rows[last].reading.extras_mut().repeat = 1;
        }
    }
}
