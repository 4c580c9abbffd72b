//! Says in a sentence what a group of dead letters has in common.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    intake::Record,
    log::{Candidate, Pair},
    model::{Name, Reason},
    policy::Policy,
    time::{Clock, SECOND, place, span_in_words},
};

/// A gap between two nodes' stamps that most of their disputes share.
pub struct Offset {
    /// How far the pair's second node lies after its first.
    pub gap_s: i32,
    sharing: i64,
    total: i64,
    /// The same gap on the other side of a clock change.
    or_gap_s: Option<i32>,
}

/// The node whose zone would explain the gap.
pub struct Suspect {
    pub node: Name,
    pub fitting_offset_s: i32,
    policy_zone: String,
    /// False when the policy was changed after the disputes arose.
    is_read_so_now: bool,
}

impl Offset {
    pub fn dominant(gaps: &BTreeMap<i32, i64>, total: i64) -> Option<Self> {
        let (&gap_s, &count) = gaps.iter().max_by_key(|(_, count)| **count)?;
        let neighbours = [gap_s - 3600, gap_s + 3600].into_iter().filter_map(|gap| Some((gap, *gaps.get(&gap)?)));
        let neighbour = neighbours.max_by_key(|(_, count)| *count).filter(|(_, other)| other * 10 >= count);
        let sharing = count + neighbour.map_or(0, |(_, count)| count);
        (sharing * 2 > total).then_some(Self { gap_s, sharing, total, or_gap_s: neighbour.map(|(gap, _)| gap) })
    }

    /// A wrong zone shifts every stamp, so a gap that few of the `compared` reports have is no sign of one.
    pub fn is_usual_among(&self, compared: i64) -> bool {
        self.sharing * 5 >= compared
    }

    pub fn in_words(&self, Pair(first, second): &Pair, suspect: Option<&Suspect>) -> String {
        let (node, other, gap) = match suspect {
            Some(suspect) if suspect.node == first => (first, second, -self.gap_s),
            _ => (second, first, self.gap_s),
        };
        let span = [Some(gap), self.or_gap_s]
            .into_iter()
            .flatten()
            .map(|gap| span_in_words(i64::from(gap) * SECOND))
            .join(" or ");
        let side = if gap < 0 { "before" } else { "after" };
        let finding = format!("{node} is {span} {side} {other} in {}", share(self.sharing, self.total));
        match suspect {
            Some(Suspect { fitting_offset_s, policy_zone, is_read_so_now: true, .. }) => {
                format!(
                    "{finding}; its stamps fit {}, and the policy says {policy_zone}",
                    utc_offset(*fitting_offset_s)
                )
            }
            Some(Suspect { policy_zone, .. }) => {
                format!("{finding}; the policy now says {policy_zone}, so a repair will read its stamps anew")
            }
            None => format!("{finding}; check the zone and the daylight-saving rules of both"),
        }
    }
}

impl Suspect {
    /// `bare` are the sides of one dispute whose stamps rest on the policy's zone. Only if one node's do is it clear.
    pub fn among<'c>(
        bare: impl Iterator<Item = &'c Candidate>,
        pair: &Pair,
        gap_s: i32,
        policy: &Policy,
    ) -> Option<Self> {
        let of_pair = bare.filter(|side| side.source == pair.0 || side.source == pair.1);
        let side = of_pair.unique_by(|side| &side.source).exactly_one().ok()?;
        let zone = policy.nodes.get(&side.source)?.clock.zone.as_ref()?;
        let (used, ahead) = (side.offset_s?, if side.source == pair.1 { gap_s } else { -gap_s });
        Some(Self {
            node: side.source.clone(),
            fitting_offset_s: used + ahead,
            policy_zone: zone.name().into(),
            is_read_so_now: zone.offset_at(side.instant?) == used,
        })
    }
}

/// Whether the record's stamp has no offset or zone of its own.
pub fn rests_on_node_zone(record: &Record, policy: &Policy) -> bool {
    let [_, _, _, node, stamp, _, _, zone] = record.fields();
    let Some((node, stamp)) = node.text().ok().and_then(|node| policy.nodes.get(node)).zip(stamp.text().ok()) else {
        return false;
    };
    let without_zone = Clock { zone: None, ..node.clock.clone() };
    let placed = place(stamp, None, &without_zone, &policy.zones);
    zone.given().is_none() && placed.is_err_and(|failure| failure.reason == Reason::UnknownTimezone)
}

/// For a group with no common gap. `count` of its `total` entries have this reason.
pub fn in_words(Pair(node, partner): &Pair, reason: Reason, count: i64, total: i64) -> String {
    let advice = match reason {
        Reason::InvalidRecord => "records with a missing or malformed field",
        Reason::UnparseableTimestamp => "stamps that cannot be read; set date_order or timestamp_format, then repair",
        Reason::UnknownTimezone => "stamps with no usable zone; set its timezone, then repair",
        Reason::OffsetZoneMismatch => "offsets that contradict the record's own zone",
        Reason::NonexistentLocalTime => "local times that clocks skipped; its clock may not follow daylight saving",
        Reason::FutureTimestamp => "stamps from the future; check its clock and its zone",
        Reason::AmbiguousLocalTime => "stamps in a repeated hour, which is expected when clocks go back",
        Reason::MissingSourceNode => "records of a source that the policy lacks; add it, then repair",
        Reason::UnknownEntity => "records with no known entity; add it to the policy, then repair",
        Reason::DupPayloadDivergent => "different accounts of one event",
        Reason::TrustTieUnresolved => "different accounts with equal trust; ranks or event ids would settle them",
        Reason::SuspectedDuplicate => "one movement reported twice, at two times or under two ids",
        Reason::LateReversion => "reports below the watermark or in a closed period",
        Reason::DaySkewExceeded => "dispatch and receipt days that cannot both be right",
    };
    let node = if node.is_empty() { "an unnamed source" } else { node };
    match partner.is_empty() || partner == node {
        true => format!("{node} has {} of {advice}", disputes(total)),
        false if total == 1 => format!("{node} and {partner} have 1 dispute of {advice}"),
        false => format!("{node} and {partner}: {} are {advice}", share(count, total)),
    }
}

fn share(count: i64, total: i64) -> String {
    format!("{}% of {}", count * 100 / total.max(1), disputes(total))
}

pub fn disputes(count: i64) -> String {
    counted(count as usize, "dispute")
}

pub fn counted(count: usize, noun: &str) -> String {
    let digits = count.to_string();
    let grouped = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",");
    format!("{grouped} {noun}{}", if count == 1 { "" } else { "s" })
}

fn utc_offset(seconds: i32) -> String {
    let (sign, minutes) = (if seconds < 0 { '-' } else { '+' }, seconds.abs() / 60);
    match (minutes / 60, minutes % 60) {
        (0, 0) => "UTC".into(),
        (hours, 0) => format!("UTC{sign}{hours}"),
        (hours, minutes) => format!("UTC{sign}{hours}:{minutes:02}"),
    }
}
