//! The six signals, worked out from counts by day.

use std::{
    collections::{BTreeMap, HashMap},
    ops::RangeInclusive,
};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::evidence::EvidenceQuery;
use crate::{
    engine::inventory::MIN_DISPUTES,
    log::{Counter, DisputeKey, DisputeStatus, Heading, Movement, Pair, Sum, TallyKey},
    model::{Name, Reason, Stream},
    policy::Policy,
    time::{DAY, Day, Instant, Transition},
};

const BOUNDARY_PCT: f64 = 2.0;
/// A pair's usual rate is taken from this many days before a clock change, and a change is watched for twice as long.
const BASELINE_DAYS: i32 = 14;
pub const LOOK_BACK_DAYS: i32 = 3 * BASELINE_DAYS;
/// How many times its usual rate is a jump.
const JUMP: f64 = 3.0;
const MAX_EXAMPLES: usize = 20;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::EnumIter,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SignalName {
    BoundaryDuplicateRate,
    PhantomAdjustments,
    DaySkew,
    DstDivergence,
    LateArrivals,
    SystemicDrift,
    MissingFeed,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Signal {
    pub signal: SignalName,
    pub node: Option<String>,
    pub partner: Option<String>,
    /// For `missing_feed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feed: Option<String>,
    /// A percentage for the two rates and `dst_divergence`, seconds for `missing_feed`, and a count for the others.
    pub value: f64,
    pub threshold: f64,
    pub fires: bool,
    /// A burst inside the hour of a clock change. It does not fire.
    pub expected: bool,
    /// Of a sustained climb: the node that most likely causes it.
    pub node_to_fix: Option<String>,
    pub detail: String,
    /// How many reports, lines or dead letters it counted. A rate is this count's share.
    pub count: i64,
    /// The path on this service that lists exactly those.
    pub evidence: String,
    /// For `boundary_duplicate_rate`: such receipts in each of the 24 hours of the UTC day.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by_utc_hour: Option<Vec<i64>>,
}

impl Signal {
    fn new(counted: EvidenceQuery, count: i64, (value, threshold): (f64, f64), detail: String) -> Self {
        Self {
            evidence: counted.path(),
            signal: counted.signal,
            node: counted.node,
            partner: counted.partner,
            feed: None,
            value: (value * 100.0).round() / 100.0,
            threshold,
            fires: value > threshold,
            expected: false,
            node_to_fix: None,
            detail,
            count,
            by_utc_hour: None,
        }
    }
}

fn percent(part: i64, whole: i64) -> f64 {
    100.0 * part as f64 / whole.max(part).max(1) as f64
}

/// The pair that a dead letter counts for. That of one node on its own has no second name.
pub fn pair_of(heading: &Heading) -> Pair {
    if heading.is_one_sided() { Pair(heading.source.clone(), Name::default()) } else { heading.pair() }
}

/// What the tallies say of one pair of nodes, or of one node on its own.
#[derive(Default)]
struct PairCounts {
    compared: BTreeMap<Day, i64>,
    disputed: BTreeMap<Day, i64>,
    /// In the window, by the node that was held.
    held: BTreeMap<Name, i64>,
    receipts: i64,
    across_midnight: [i64; 24],
    skewed: i64,
    late: i64,
    /// Disputes that fall inside the hour of a clock change, by the day they are counted on.
    in_change_hour: BTreeMap<Day, i64>,
}

impl PairCounts {
    fn sum(counts: &BTreeMap<Day, i64>, days: &RangeInclusive<Day>) -> i64 {
        counts.iter().filter(|(day, _)| days.contains(day)).map(|(_, count)| count).sum()
    }

    /// Disputes, those of them that a clock change's hour does not explain, and comparisons.
    fn over(&self, days: &RangeInclusive<Day>) -> (i64, i64, i64) {
        let disputed = Self::sum(&self.disputed, days);
        (disputed, disputed - Self::sum(&self.in_change_hour, days), Self::sum(&self.compared, days))
    }
}

pub struct Survey<'p> {
    policy: &'p Policy,
    window: RangeInclusive<Day>,
    pairs: BTreeMap<Pair, PairCounts>,
    received: BTreeMap<Name, i64>,
    troubled_keys: Vec<(Name, Counter)>,
    /// The first and the last day with a dispute.
    disputed_days: Option<(Day, Day)>,
}

impl<'p> Survey<'p> {
    /// Comparisons and dead letters start `LOOK_BACK_DAYS` before the window. Cleared disputes no longer count.
    pub fn new(
        tallies: Vec<(TallyKey, Sum)>,
        dead_letters: &[(DisputeKey, i64)],
        window: RangeInclusive<Day>,
        policy: &'p Policy,
    ) -> Self {
        let (pairs, received, troubled_keys, disputed_days) = Default::default();
        let mut survey = Self { policy, window, pairs, received, troubled_keys, disputed_days };
        for (key, Sum { count, .. }) in tallies {
            survey.add(key, count);
        }
        for (key, count) in dead_letters.iter().filter(|(it, _)| it.heading.status != DisputeStatus::Cleared) {
            survey.add_disputes(key.day, &key.heading, *count);
        }
        let days = survey.pairs.values().flat_map(|counts| counts.disputed.keys().copied());
        survey.disputed_days = days.minmax().into_option();
        survey
    }

    fn add_disputes(&mut self, day: Day, heading: &Heading, count: i64) {
        let in_window = if self.window.contains(&day) { count } else { 0 };
        let counts = self.pairs.entry(pair_of(heading)).or_default();
        *counts.disputed.entry(day).or_default() += count;
        *counts.held.entry(heading.source.clone()).or_default() += in_window;
        counts.late += if heading.reason == Reason::LateReversion { in_window } else { 0 };
        if matches!(heading.reason, Reason::AmbiguousLocalTime | Reason::NonexistentLocalTime) {
            *counts.in_change_hour.entry(day).or_default() += count;
        }
    }

    /// Notes that so many of a day's disputes fell inside the hour of one of the `bursts`.
    pub fn add_in_change_hour(&mut self, pair: Pair, day: Day, count: i64) {
        *self.pairs.entry(pair).or_default().in_change_hour.entry(day).or_default() += count;
    }

    fn add(&mut self, TallyKey { day, entity, counter }: TallyKey, count: i64) {
        let in_window = if self.window.contains(&day) { count } else { 0 };
        match counter {
            Counter::Compared { pair, receipts } => {
                let counts = self.pairs.entry(pair).or_default();
                *counts.compared.entry(day).or_default() += count;
                counts.receipts += if receipts { in_window } else { 0 };
            }
            Counter::AcrossMidnight { pair, utc_hour } => {
                self.pairs.entry(pair).or_default().across_midnight[usize::from(utc_hour)] += in_window;
            }
            Counter::LocalDaySkew { pair, .. } if in_window > 0 => self.pairs.entry(pair).or_default().skewed += count,
            // A record arrives on its own day or later, so everything since the window's start is in the denominator.
            Counter::Received { stream: Stream::Inventory, source, .. } if day >= *self.window.start() => {
                *self.received.entry(source).or_default() += count;
            }
            Counter::TroubledKey { .. } if in_window > 0 => self.troubled_keys.push((entity, counter)),
            _ => {}
        }
    }

    /// The clock changes of a node's zone that bear on the window.
    fn changes_of(&self, node: &str) -> Vec<Transition> {
        let zone = self.policy.nodes.get(node).and_then(|node| node.clock.zone.as_ref());
        let (Some(zone), Some((first, last))) = (zone, self.disputed_days) else { return Vec::new() };
        let changes = zone.transitions_after((first.max(*self.window.start()) - 2 * BASELINE_DAYS).utc_start());
        changes.take_while(|change| change.at.utc_day() <= last.min(*self.window.end()) + 1).collect()
    }

    /// The clock changes around which pairs have enough disputes to ask at what hour they fell, with those pairs.
    pub fn bursts(&self) -> HashMap<Instant, Vec<Pair>> {
        let pairs = self.pairs.iter().filter(|(pair, _)| !pair.1.is_empty());
        let bursts = pairs.flat_map(|(pair, counts)| {
            let changes =
                self.changes_of(&pair.0).into_iter().chain(self.changes_of(&pair.1)).map(|change| change.at).unique();
            let is_burst = |at: &Instant| counts.over(&(at.utc_day() - 1..=at.utc_day() + 1)).0 >= MIN_DISPUTES;
            changes.filter(is_burst).map(|at| (at, pair.clone())).collect_vec()
        });
        bursts.into_group_map()
    }

    /// All but `phantom_adjustments`.
    pub fn signals(&self) -> Vec<Signal> {
        let of_pairs = self.pairs.iter().flat_map(|(pair, counts)| {
            let found = [
                self.boundary(pair, counts),
                self.day_skew(pair, counts),
                self.late(pair, counts),
                self.drift(pair, counts),
            ];
            found.into_iter().chain([self.divergence(pair, counts)]).flatten()
        });
        of_pairs
            .chain(self.troubled_keys.iter().rev().take(MAX_EXAMPLES).filter_map(|key| self.troubled_key(key)))
            .collect()
    }

    fn boundary(&self, pair: &Pair, counts: &PairCounts) -> Option<Signal> {
        let (across, receipts) =
            (counts.across_midnight.iter().sum(), Some(counts.receipts).filter(|receipts| *receipts > 0)?);
        let detail = format!("receipts on two adjacent local days: {across} of the {receipts} that both reported");
        let counted = EvidenceQuery::of_pair(SignalName::BoundaryDuplicateRate, pair, &self.window);
        let signal = Signal::new(counted, across, (percent(across, receipts), BOUNDARY_PCT), detail);
        Some(Signal { by_utc_hour: Some(counts.across_midnight.into()), ..signal })
    }

    fn day_skew(&self, pair: &Pair, counts: &PairCounts) -> Option<Signal> {
        let lines = Some(counts.skewed).filter(|lines| *lines > 0)?;
        let detail =
            format!("lines received before they left or past the transit limit, by the nodes' own days: {lines}");
        let counted = EvidenceQuery::of_pair(SignalName::DaySkew, pair, &self.window);
        Some(Signal::new(counted, lines, (lines as f64, 0.0), detail))
    }

    fn late(&self, pair: &Pair, counts: &PairCounts) -> Option<Signal> {
        let late = Some(counts.late).filter(|late| *late > 0)?;
        let detail = format!("movements reported below the watermark or into a closed period: {late}");
        let counted = EvidenceQuery::of_pair(SignalName::LateArrivals, pair, &self.window);
        Some(Signal::new(counted, late, (late as f64, 0.0), detail))
    }

    fn alert_pct(&self) -> f64 {
        self.policy.document.inventory.conflict_alert_pct
    }

    /// A rate fires only if it still would without the disputes of a clock change's hour.
    fn rate(
        &self,
        name: SignalName,
        pair: &Pair,
        (disputed, sustained, whole): (i64, i64, i64),
        threshold: f64,
        days: &RangeInclusive<Day>,
    ) -> Signal {
        let passes = |count| count >= MIN_DISPUTES && percent(count, whole) > threshold;
        let (fires, expected) = (passes(sustained), passes(disputed) && !passes(sustained));
        let burst = if expected { ", in a burst inside the hour of a clock change, which is expected" } else { "" };
        let detail = format!("disputes: {disputed} among {} reports{burst}", whole.max(disputed));
        let counted = EvidenceQuery::of_pair(name, pair, days);
        Signal { fires, expected, ..Signal::new(counted, disputed, (percent(disputed, whole), threshold), detail) }
    }

    fn drift(&self, pair: &Pair, counts: &PairCounts) -> Option<Signal> {
        let (disputed, sustained, compared) = counts.over(&self.window);
        let whole = if pair.1.is_empty() { self.received.get(&pair.0).copied().unwrap_or(0) } else { compared };
        let signal =
            self.rate(SignalName::SystemicDrift, pair, (disputed, sustained, whole), self.alert_pct(), &self.window);
        let most_held = counts.held.iter().max_by_key(|(_, held)| **held).map(|(node, _)| node.to_string());
        (disputed + compared > 0).then(|| Signal { node_to_fix: most_held.filter(|_| signal.fires), ..signal })
    }

    /// The worst stretch in which one of the two zones had changed its clocks and the other had not.
    fn divergence(&self, pair: &Pair, counts: &PairCounts) -> Option<Signal> {
        let (ours, theirs) = (self.changes_of(&pair.0), self.changes_of(&pair.1));
        let sides = [(&pair.0, &ours, &theirs), (&pair.1, &theirs, &ours)];
        let stretches = sides.into_iter().filter(|_| !pair.1.is_empty()).flat_map(|(node, own, other)| {
            own.iter().filter_map(move |change| {
                let day = change.at.utc_day();
                // The same change on the other side, if it comes at all, ends the stretch.
                let follows = other
                    .iter()
                    .find(|it| (it.shift > 0) == (change.shift > 0) && (it.at - change.at).abs() < 60 * DAY);
                let end = follows.map_or(day + 2 * BASELINE_DAYS, |it| it.at.utc_day());
                let days = day.max(*self.window.start())..=end.min(*self.window.end());
                let (_, usual, usual_whole) = counts.over(&(day - BASELINE_DAYS..=day - 1));
                let threshold = (JUMP * percent(usual, usual_whole)).round().clamp(self.alert_pct(), 100.0);
                let signal = self.rate(SignalName::DstDivergence, pair, counts.over(&days), threshold, &days);
                let detail = format!("{}, after only {node}'s zone changed its clocks on {day}", signal.detail);
                let node_to_fix = signal.fires.then(|| node.to_string());
                (end > day && !days.is_empty()).then_some(Signal { detail, node_to_fix, ..signal })
            })
        });
        stretches.max_by(|one, other| {
            (one.fires, one.expected).cmp(&(other.fires, other.expected)).then(one.value.total_cmp(&other.value))
        })
    }

    fn troubled_key(&self, (entity, counter): &(Name, Counter)) -> Option<Signal> {
        let Counter::TroubledKey { sku_id, asn_id, event_type, held, reports } = counter else { return None };
        let detail = format!("{held} of the {reports} {event_type} reports of {sku_id} on {asn_id} are held");
        let counted = EvidenceQuery {
            sku_id: Some(sku_id.to_string()),
            asn_id: Some(asn_id.to_string()),
            event_type: Some(event_type.to_string()),
            entity: Some(entity.to_string()),
            ..EvidenceQuery::new(SignalName::SystemicDrift, &self.window)
        };
        let signal = Signal::new(counted, *held, (percent(*held, *reports), self.alert_pct()), detail);
        signal.fires.then_some(signal)
    }

    /// The row of a signal that found nothing to measure.
    pub fn quiet(&self, name: SignalName) -> Signal {
        let threshold = match name {
            SignalName::BoundaryDuplicateRate => BOUNDARY_PCT,
            SignalName::DstDivergence | SignalName::SystemicDrift => self.alert_pct(),
            _ => 0.0,
        };
        Signal::new(EvidenceQuery::new(name, &self.window), 0, (0.0, threshold), "nothing in the window".into())
    }
}

/// Each negative booking in the window with the one that it undoes, among one SKU's `movements`.
/// A dispatch that is signed negative and its own receipt are no such pair.
pub fn undone<'m>(movements: &'m [Movement], window: &RangeInclusive<Day>) -> Vec<(&'m Movement, &'m Movement)> {
    let positives = movements.iter().filter(|it| !it.quantity.is_negative());
    let positives = positives.sorted_by_key(|it| (it.quantity, it.event_ts)).collect_vec();
    let undone_by = |minus: &Movement| {
        let (quantity, from) = (minus.quantity.negated(), minus.event_ts - DAY);
        let near = positives[positives.partition_point(|it| (it.quantity, it.event_ts) < (quantity, from))..].iter();
        near.copied().take_while(|plus| plus.quantity == quantity && plus.event_ts <= minus.event_ts + DAY).find(
            |plus| {
                let is_shipment =
                    plus.asn_id == minus.asn_id && minus.event_type == "dispatch" && plus.event_type == "receipt";
                plus.uom.eq_ignore_ascii_case(&minus.uom) && !is_shipment
            },
        )
    };
    let negatives = movements.iter().filter(|it| it.quantity.is_negative() && window.contains(&it.fiscal_day));
    negatives.filter_map(|minus| Some((minus, undone_by(minus)?))).collect()
}

pub fn phantom_adjustments(movements: &[Movement], window: &RangeInclusive<Day>) -> Option<Signal> {
    let undone = undone(movements, window);
    let (Movement { sku_id, quantity, fiscal_day, .. }, _) = undone.first()?;
    let detail = format!("{sku_id} has +{} and {quantity} within 24 h, around {fiscal_day}", quantity.negated());
    let counted = EvidenceQuery {
        sku_id: Some(sku_id.to_string()),
        ..EvidenceQuery::new(SignalName::PhantomAdjustments, window)
    };
    Some(Signal::new(counted, undone.len() as i64, (undone.len() as f64, 0.0), detail))
}
