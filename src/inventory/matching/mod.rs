//! Matches the accounts of each key: rules 3 to 9.
//!
//! An account is all that one node says about one key. One is booked, the others confirm it, and what is left over
//! waits. Each step adds to a [`Plan`], which at last gives every report its [`Outcome`].

mod accounts;
mod day_skew;
mod doubts;
mod fixed;
mod item;
mod lateness;
mod leftovers;
mod parts;
mod places;
mod plan;
mod reversals;
mod runs;
mod value;
mod window;

use item::{Item, Items, Role};
use plan::Plan;
pub use plan::{Outcome, Outcomes};

use super::{Line, Report, Rules, Slot, Verdict};

/// The part of a line that is decided for one entity.
pub struct Selection<'s> {
    pub takes: &'s dyn Fn(&Report) -> bool,
    /// Stay booked whatever else is reported. In order.
    pub fixed: &'s [Slot],
    /// Whether an entity that is only the policy's default disagrees with another.
    pub is_strict: bool,
}

/// The outcome of each report that takes part in matching.
pub fn decide(line: &Line, rules: &Rules, selection: Option<&Selection>) -> Outcomes {
    let items = item::of_line(line, rules, selection);
    let mut all: Items = items.iter().collect();
    // A stable sort, because it is quick on the nearly sorted order in which long lines arrive.
    all.sort_by(|one, other| one.claim().event_type.cmp(&other.claim().event_type).then_with(|| one.in_time(other)));
    let mut outcomes = Outcomes::with_capacity(all.len());
    for item in &all {
        if let Role::Overruled(winner) = item.role {
            outcomes.push(Outcome {
                lead: winner,
                against: Some(winner),
                ..Outcome::new(item.slot, Verdict::Overruled)
            });
        }
    }
    let mut before = Plan::default();
    doubts::hold_listed_ids(line, &mut all, &mut before);
    doubts::hold_unknown_originals(&mut all, &mut before);
    let products = doubts::split_products(all, &mut before);
    before.write(&mut outcomes);
    for mut product in products {
        let mut plan = Plan::default();
        doubts::hold_unknown_types(&mut product, rules.settings, &mut plan);
        for key in product.chunk_by(|one, other| one.claim().event_type == other.claim().event_type) {
            decide_key(key, rules, &mut plan);
        }
        day_skew::hold(&mut plan, rules.settings);
        plan.write(&mut outcomes);
    }
    outcomes
}

/// `key` is in order of time.
fn decide_key<'i>(key: &[&'i Item<'i>], rules: &Rules, plan: &mut Plan<'i>) {
    let match_all = || {
        let mut plan = Plan::default();
        parts::each(key, rules.settings, |part| places::decide(part, rules.settings, &mut plan));
        plan
    };
    doubts::mark_restamped(key, rules.settings);
    let mut decided = match_all();
    // Only bookings and would-be bookings set a watermark, so lateness is known only after a first matching.
    let tied = decided.disputes.iter().filter(|held| held.verdict == Verdict::Tied).flat_map(|held| &held.reports);
    let contenders: Items = decided.bookings.iter().chain(tied).copied().collect();
    if lateness::mark(key, &contenders, rules.settings) {
        decided = match_all();
    }
    plan.absorb(decided);
}
