//! Rule 7: which reports arrived below the watermark of their key and place.

use foldhash::HashMap;
use itertools::Itertools;
use smallvec::SmallVec;

use super::{Item, Role};
use crate::{
    inventory::{Moment, Verdict},
    model::Id,
    policy::LineSettings,
    time::DAY,
};

/// The latest bookings so far of one place and trust: that of any upload, and that of any other.
struct Watermark<'i>(&'i Item<'i>, Option<&'i Item<'i>>);

impl<'i> Watermark<'i> {
    fn raise(&mut self, new: &'i Item<'i>) {
        let (is_later, is_other) =
            (new.moment.instant > self.0.moment.instant, new.report.upload() != self.0.report.upload());
        match (is_later, is_other) {
            (true, true) => *self = Self(new, Some(self.0)),
            (true, false) => self.0 = new,
            (false, true) if self.1.is_none_or(|second| new.moment.instant > second.moment.instant) => {
                self.1 = Some(new)
            }
            _ => {}
        }
    }

    fn outside(&self, upload: u64) -> Option<&'i Item<'i>> {
        if self.0.report.upload() == upload { self.1 } else { Some(self.0) }
    }
}

fn lies_before(moment: Moment, mark: Moment, tolerance: i64) -> bool {
    if moment.is_date() { moment.fiscal_day < mark.fiscal_day } else { mark.instant - moment.instant > tolerance }
}

/// A correction is as punctual as the later of itself and what it corrects.
fn latest_moment(item: &Item) -> Moment {
    item.original
        .and_then(|original| original.claim.moment)
        .filter(|it| it.instant > item.moment.instant)
        .unwrap_or(item.moment)
}

fn is_below_floor(item: &Item, tolerance: i64) -> bool {
    item.original.unwrap_or(item.report).circumstances().floor.is_some_and(|floor| {
        let moment = latest_moment(item);
        floor - if moment.is_date() { moment.instant + DAY - 1 } else { moment.instant } > tolerance
    })
}

/// Marks each report that earlier uploads' bookings had passed when it arrived. Returns whether a booking is one.
pub fn mark<'i>(key: &[&'i Item<'i>], bookings: &[&'i Item<'i>], settings: &LineSettings) -> bool {
    let tolerance = settings.tolerance;
    let came_in_order = bookings.is_sorted_by_key(|item| (item.moment.instant, item.report.arrival()))
        && bookings.is_sorted_by_key(|item| item.report.arrival());
    if came_in_order
        && bookings.iter().all(|item| item.report.circumstances.is_none() || !is_below_floor(item, tolerance))
    {
        return false;
    }

    let setters = bookings.iter().copied().filter(|item| !is_below_floor(item, tolerance));
    let mut setters = setters.sorted_by_key(|item| item.report.arrival()).peekable();
    let mut watermarks: SmallVec<[Watermark; 2]> = SmallVec::new();
    // For each account, the act in which it last reported or cancelled, and whether it cancelled.
    let mut last_acts: HashMap<u32, (Id, bool)> = HashMap::default();
    // A corrected file comes before the act that withdraws what the earlier one had wrong.
    let withdrawn = key.iter().filter_map(|item| match item.role {
        Role::Cancelled(act) if item.report.verdict() == Verdict::Withdrawn => Some((item.report.upload(), act)),
        _ => None,
    });
    let replaced_in = withdrawn.into_grouping_map().max();
    let is_level = settings.is_level(&key[0].claim().event_type);
    let act_of =
        |item: &Item| if let Role::Cancelled(act) = item.role { (act, false) } else { (item.first_arrival(), true) };
    for item in key.iter().copied().sorted_by_key(|item| act_of(item)) {
        let ((act, is_report), place) = (act_of(item), &item.claim().extras().place);
        while let Some(setter) = setters.next_if(|setter| setter.report.arrival() < act) {
            let is_alike = |mark: &&mut Watermark| {
                (mark.0.rank, &mark.0.claim().extras().place) == (setter.rank, &setter.claim().extras().place)
            };
            match watermarks.iter_mut().find(is_alike) {
                Some(mark) => mark.raise(setter),
                None => watermarks.push(Watermark(setter, None)),
            }
        }
        // What a node reports next after a cancel takes the cancelled report's place.
        let last = last_acts.entry(item.account).or_default();
        let follows_cancel = last.1 && (last.0 == act || last.0 == Id(0));
        *last = if is_report { (act, follows_cancel) } else { (Id(0), true) };
        // A person who corrects a report or rules on it has seen its date.
        if !item.is_free() || !item.report.circumstances().corrections.is_empty() || item.report.ruled().is_some() {
            continue;
        }
        let marks = watermarks
            .iter()
            .filter(|mark| mark.0.claim().extras().place == place && (is_level || mark.0.rank >= item.rank));
        let upload = item.original.unwrap_or(item.report).upload();
        let is_replaced =
            |mark: &Item| mark.account == item.account && replaced_in.get(&mark.report.upload()) > Some(&act);
        let mark = marks
            .filter_map(|mark| mark.outside(upload))
            .filter(|mark| !is_replaced(mark))
            .max_by_key(|mark| mark.moment.instant);
        let rival = mark.filter(|mark| !follows_cancel && lies_before(latest_moment(item), mark.moment, tolerance));
        if rival.is_some() || is_below_floor(item, tolerance) {
            item.late.set(Some((Verdict::Late, rival.map(|rival| rival.slot))));
        }
    }
    bookings.iter().any(|item| item.late.get().is_some())
}
