//! A node that reports the same totals as the others, only later.

use itertools::Itertools;

use super::{Finding, LEAST_EVIDENCE, Proposal, ProposalKind, cases::Sizes, estimate, evidence::Sampled};
use crate::{
    model::Reason,
    policy::Policy,
    service::triage::causes::diagnosis::disputes,
    time::{DAY, HOUR, MINUTE, SECOND, span_in_words},
};

/// A proposed lag is one of these or whole days, so that it reads like a setting and leaves some room.
const STEPS: [i64; 6] = [5 * MINUTE, 15 * MINUTE, HOUR, 2 * HOUR, 6 * HOUR, 12 * HOUR];
/// Equal totals further apart than this are more likely two deliveries.
const LONGEST: i64 = 30 * DAY;

/// The lag that the held reports need. Negative if they start before the booked ones, which no lag allows.
fn needed(Sampled { held, other, .. }: &Sampled, tolerance: i64) -> Option<i64> {
    // First against first and last against last, since an entry may hold two trucks that came days apart.
    let (held_times, booked_times) = (held.times?, other.times?);
    let [first, last] = [0, 1].map(|end| match held.has_date_alone || other.has_date_alone {
        true => i64::from(held_times[end].1 - booked_times[end].1) * DAY,
        false => held_times[end].0 - booked_times[end].0,
    });
    Some(if first < -tolerance { first } else { first.max(last) })
        .filter(|gap| gap.abs() > tolerance && *gap <= LONGEST)
}

/// Whether time keeps the two sides apart. In different units they would wait anyway, so the reason has to say it.
fn is_about_time(entry: &Sampled, sizes: &Sizes) -> bool {
    let totals = entry.held.total.as_ref().zip(entry.other.total.as_ref());
    let are_equal = totals.is_some_and(|((one, unit), (other, its_unit))| {
        one == other && (unit == its_unit || unit.is_empty() || its_unit.is_empty())
    });
    entry.is_mismatch() && (are_equal || (entry.reason == Reason::SuspectedDuplicate && sizes.account_for(entry)))
}

fn rounded_up(lag: i64) -> i64 {
    let with_room = lag + lag / 10;
    STEPS.into_iter().find(|step| *step >= with_room).unwrap_or((with_room + DAY - 1) / DAY * DAY).min(LONGEST)
}

pub fn findings<'s>(sample: impl Iterator<Item = &'s Sampled>, sizes: &Sizes, policy: &Policy) -> Vec<Finding> {
    let tolerance = i64::from(policy.document.inventory.dedup_tolerance_s) * SECOND;
    let agreeing = sample.filter(|entry| is_about_time(entry, sizes));
    let gaps = agreeing.filter_map(|entry| Some((entry, needed(entry, tolerance)?)));
    let by_pair = gaps.into_group_map_by(|&(entry, _)| (&entry.held.node, &entry.other.node));
    // A node that is early about as often as late has a bad clock, and no lag.
    let lagging =
        by_pair.into_values().filter(|gaps| 5 * gaps.iter().filter(|(_, gap)| *gap < 0).count() <= gaps.len());
    let by_node = lagging.flatten().filter(|(_, gap)| *gap > 0).into_group_map_by(|&(entry, _)| &entry.held.node);
    let findings = by_node.into_iter().sorted_by_key(|(node, _)| *node).filter_map(|(node, mut gaps)| {
        // So has one whose gaps are mostly those between two zones.
        if 2 * gaps.iter().filter(|(entry, _)| entry.has_zone_gap).count() > gaps.len() {
            return None;
        }
        let declared = i64::from(policy.document.nodes.get(node.as_str())?.posting_lag_s.unwrap_or(0)) * SECOND;
        // One that lies in its booking's window and still waits was posted once too often, which no repair mends.
        gaps.retain(|(entry, gap)| entry.reason != Reason::DupPayloadDivergent || *gap > declared);
        gaps.sort_by_key(|(entry, gap)| (*gap, entry.id));
        // One stray entry must not stretch the lag for all the others.
        let usual = gaps[gaps.len().checked_sub(1)? * 9 / 10].1;
        gaps.retain(|(_, gap)| *gap <= 4 * usual);
        let longest = gaps.last().filter(|_| gaps.len() >= LEAST_EVIDENCE)?.1;
        let is_applied = declared >= longest;
        let lag = if is_applied { declared } else { rounded_up(longest) };
        let entries = gaps.iter().map(|(entry, _)| *entry).collect_vec();
        let advice = match is_applied {
            true => format!("the policy now allows {}, so a repair will match them", span_in_words(lag)),
            false => format!("a posting lag of {} would match them", span_in_words(lag)),
        };
        let diagnosis = format!(
            "{node} reports the same totals up to {} later in {}; {advice}",
            span_in_words(longest),
            disputes(estimate(&entries))
        );
        let posting_lag_s = Some((lag / SECOND) as u32);
        let proposal = Proposal { is_applied, posting_lag_s, ..Proposal::new(ProposalKind::PostingLag, node) };
        Some(Finding::of(node, &entries, diagnosis, Some(proposal)))
    });
    findings.collect()
}
