//! Most readings only continue a run whose pass is already proven. Their neighbours show that, so a busy device's
//! whole fold is not settled again for every batch.

use super::{Hint, Interval, Pace, link};
use crate::{
    policy::Plant,
    telemetry::{CONTEXT, Fold, Reading, Timeline, Unknown},
    time::Instant,
};

pub(in crate::telemetry) enum Shortcut {
    Place {
        at: Instant,
        assumed: bool,
    },
    /// It repeats the reading at this instant. It is worth storing if it could yet prove to be the other pass.
    Repeat {
        at: Instant,
        is_evidence: bool,
    },
}

/// What becomes of a reading in a fold, if that is plain without looking at all the others.
pub(in crate::telemetry) fn shortcut(
    timeline: &Timeline,
    plant: &Plant,
    fold: Fold,
    new: &Reading,
) -> Result<Option<Shortcut>, Unknown> {
    let (first, second) = (new.at, new.at + fold.length);
    let hint = Hint::of(new, fold);
    if new.counter.is_none() {
        return by_arrival(timeline, fold, new, hint);
    }
    if let Some(old) = timeline.cycle(second, new.counter)?.next() {
        return repeat(timeline, plant, old, new);
    }
    if hint != Hint::First
        && continues(timeline, plant, fold, new, second)?
        && !may_repeat_first_pass(timeline, plant, new)?
    {
        return Ok(Some(Shortcut::Place { at: second, assumed: false }));
    }
    if let Some(old) = timeline.cycle(first, new.counter)?.next() {
        return repeat(timeline, plant, old, new);
    }
    let is_first = matches!(hint, Hint::First | Hint::None) && continues(timeline, plant, fold, new, first)?;
    let assumed = !is_first && hint == Hint::None && stays_assumed(timeline, plant, fold, new)?;
    Ok((is_first || assumed).then_some(Shortcut::Place { at: first, assumed }))
}

/// Whether the first pass has this cycle already. A counter that wraps can truly show one value under one stamp in
/// both passes, so there only a reading whose pass is assumed counts.
fn may_repeat_first_pass(timeline: &Timeline, plant: &Plant, new: &Reading) -> Result<bool, Unknown> {
    let wraps = plant.sequence_modulus.is_some();
    if timeline.forgotten_at(new.at).is_some_and(|it| !it.may_have(new.counter) || (wraps && !it.has_assumed)) {
        return Ok(false);
    }
    Ok(timeline.cycle(new.at, new.counter)?.any(|old| old.is_in_first_pass() && (old.assumed || !wraps)))
}

/// Whether it only carries on a run that has no evidence yet, and that nothing follows.
fn stays_assumed(timeline: &Timeline, plant: &Plant, fold: Fold, new: &Reading) -> Result<bool, Unknown> {
    let (before, modulus) = (timeline.before(new.at + 1)?, plant.sequence_modulus);
    let pace = Pace::of(before.iter().rev().map(|it| it.tick()), modulus);
    let leads_to_it = |last: &&Reading| {
        let counts_on = last.at < new.at && last.counter.is_some() && last.counter < new.counter;
        last.assumed && counts_on && link(last.tick(), new.tick(), pace, modulus) == Interval::Steady
    };
    let is_frequent = pace.is_some_and(|pace| pace.period <= fold.length / 4);
    Ok(is_frequent
        && before.first().is_some_and(leads_to_it)
        && timeline.within(new.at..fold.span().end + CONTEXT)?.next().is_none())
}

/// With no counter, a prompt arrival decides, unless it has to be weighed against others under the same stamp.
fn by_arrival(timeline: &Timeline, fold: Fold, new: &Reading, hint: Hint) -> Result<Option<Shortcut>, Unknown> {
    let (first, second) = (new.at, new.at + fold.length);
    let is_free = |at: Instant| Ok(timeline.within(at..at + 1)?.next().is_none());
    let at = match hint {
        Hint::First if is_free(second)? => first,
        Hint::Second if timeline.within(first..first + 1)?.all(|old| Hint::of(old, fold) == Hint::First) => second,
        _ => return Ok(None),
    };
    let has_copy = timeline.copies(first, new)?.next().is_some();
    let follows_proof = timeline.before(at)?.first().is_some_and(|last| last.arrival.is_some() && !last.assumed);
    Ok((is_free(at)? && !has_copy && follows_proof).then_some(Shortcut::Place { at, assumed: false }))
}

fn repeat(timeline: &Timeline, plant: &Plant, old: &Reading, new: &Reading) -> Result<Option<Shortcut>, Unknown> {
    let (before, after) = (timeline.before(old.at)?, timeline.after(old.at + 1)?);
    let stands_still = before.first().into_iter().chain(after.first()).any(|other| other.counter == old.counter);
    let came_earlier = new.arrival.is_some() && (old.arrival.is_none() || new.arrival < old.arrival);
    let modulus = plant.sequence_modulus;
    let is_blind = Pace::of(before.iter().rev().map(|it| it.tick()), modulus)
        .zip(new.fold)
        .is_some_and(|(pace, fold)| pace.is_blind_over(fold.length, modulus));
    if old.signals != new.signals || stands_still || came_earlier || is_blind || old.assumed {
        return Ok(None);
    }
    let is_same_upload = old.upload_and_row().0 == new.upload_and_row().0;
    let is_evidence = new.arrival != old.arrival || (is_same_upload && old.upload_and_row() != new.upload_and_row());
    Ok(Some(Shortcut::Repeat { at: old.at, is_evidence }))
}

/// Whether a reading at `at` fits between proven neighbours, at the device's pace.
fn continues(timeline: &Timeline, plant: &Plant, fold: Fold, new: &Reading, at: Instant) -> Result<bool, Unknown> {
    let modulus = plant.sequence_modulus;
    let reach = fold.length / 4;
    if timeline.is_quiet(at - reach..at + 1) {
        return Ok(false);
    }
    let before = timeline.before(at + 1)?;
    let Some(last) = before.first().filter(|last| at - last.at <= reach) else { return Ok(false) };
    let Some(pace) = Pace::of(before.iter().rev().map(|it| it.tick()), modulus) else { return Ok(false) };
    let fits = |neighbour: &Reading, from, to| {
        let is_close = link(from, to, Some(pace), modulus) <= Interval::Counted;
        !neighbour.assumed && neighbour.counter.is_some() && is_close && pace.ties(from, to, modulus, reach)
    };
    let tick = (at, new.counter);
    if !fits(last, last.tick(), tick) || pace.is_blind_over(fold.length, modulus) {
        return Ok(false);
    }
    let after = timeline.after(at + 1)?;
    // Among few readings, a counter that wraps fits many places, so a late reading reopens the question.
    let is_in_doubt =
        |next: &&Reading| modulus.is_some() || next.counter == new.counter || !fits(next, tick, next.tick());
    if after.first().is_some_and(is_in_doubt) {
        return Ok(false);
    }
    let stands_still = last.counter == new.counter;
    let ends_a_stop = before.get(1).is_some_and(|earlier| earlier.counter == last.counter);
    // A stop that reaches across the change, or may yet, is weighed as a whole.
    Ok(match at < fold.change {
        _ if stands_still && last.at == at => false,
        true => !stands_still || (after.is_empty() && timeline.after(fold.change)?.is_empty()),
        false if !stands_still && !ends_a_stop => true,
        false => timeline.before(fold.change)?.first().is_some_and(|it| it.counter != last.counter),
    })
}

/// Whether a new reading whose own instant is certain could change the pass of others.
pub(in crate::telemetry) fn unsettles(
    timeline: &Timeline,
    plant: &Plant,
    fold: Fold,
    new: &Reading,
) -> Result<bool, Unknown> {
    let inward = match new.at < fold.change {
        true => timeline.after(new.at + 1)?,
        false => timeline.before(new.at)?,
    };
    let Some(nearest) = inward.iter().find(|reading| reading.fold.is_some()) else {
        let other_pass = if new.at < fold.change { new.at + fold.length } else { new.at - fold.length };
        return Ok(fold.span().contains(&new.at) && timeline.copies(other_pass, new)?.any(|it| it.fold.is_some()));
    };
    let leaves_second_pass = new.at >= fold.span().end && nearest.at >= fold.change && !nearest.assumed;
    // With a counter that wraps, the fold is weighed once more as a whole when it is over.
    let closes_it = plant.sequence_modulus.is_some() && inward[0].fold.is_some();
    Ok(closes_it || !(leaves_second_pass && new.counter.is_some() && continues(timeline, plant, fold, new, new.at)?))
}
