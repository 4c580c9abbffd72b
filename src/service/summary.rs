//! The dead-letter queue in counts, and what most likely caused them.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{App, Result, View, access::Caller, dead_letters::text, records::recall_each, scan::passes, tallies::days};
use crate::{
    audit::{Counter, DisputeStatus, Metric, Pair, Stream},
    failure::Reason,
    inventory::{
        Corrections,
        diagnosis::{self, Offset, Suspect},
    },
    store,
    time::Day,
};

const MAX_CAUSES: usize = 20;

#[derive(Clone, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SummaryFilter {
    /// `open` unless given.
    pub status: Option<DisputeStatus>,
    pub failure_reason: Option<Reason>,
    pub stream: Option<Stream>,
    /// A node or plant on either side.
    pub node: Option<String>,
    /// The held record's receiving entity or plant.
    pub entity: Option<String>,
    /// Inclusive.
    pub day_from: Option<Day>,
    /// Inclusive.
    pub day_to: Option<Day>,
}

#[derive(Serialize, ToSchema)]
pub struct Summary {
    pub total: i64,
    pub by_reason: Vec<ReasonCount>,
    pub by_pair: Vec<PairCount>,
    /// By the held record's fiscal day, or its day of arrival if it has none.
    pub by_day: Vec<DayCount>,
    /// The largest groups first.
    pub causes: Vec<Cause>,
}

#[derive(Serialize, ToSchema)]
pub struct ReasonCount {
    pub failure_reason: Reason,
    pub count: i64,
}

#[derive(Serialize, ToSchema)]
pub struct PairCount {
    pub node: Option<String>,
    /// Null where the entry has only one side.
    pub partner: Option<String>,
    pub failure_reason: Reason,
    pub count: i64,
}

#[derive(Serialize, ToSchema)]
pub struct DayCount {
    pub day: Day,
    pub failure_reason: Reason,
    pub count: i64,
}

#[derive(Serialize, ToSchema)]
pub struct Cause {
    #[schema(
        example = "wms-osaka is 7 h after erp in 98% of 4,812 disputes; its stamps fit UTC+9, and the policy says Europe/Amsterdam"
    )]
    pub diagnosis: String,
    pub count: i64,
    pub node: Option<String>,
    pub partner: Option<String>,
    /// The most common one in the group.
    pub failure_reason: Reason,
    /// The node whose zone looks wrong, and the UTC offset that its stamps fit.
    pub suspect_node: Option<String>,
    pub fitting_offset_s: Option<i32>,
}

/// The dead letters between two sources, or of one source for one reason.
#[derive(Default)]
struct Group {
    count: i64,
    reasons: BTreeMap<Reason, i64>,
    /// By how far the pair's second lies after its first.
    gaps: BTreeMap<i32, i64>,
    days: BTreeSet<Day>,
}

impl Group {
    fn add(&mut self, pair: &Pair, source: &str, reason: Reason, gap_s: Option<i32>, day: Day, count: i64) {
        self.count += count;
        *self.reasons.entry(reason).or_default() += count;
        if let Some(gap) = gap_s {
            *self.gaps.entry(if pair.1 == source { gap } else { -gap }).or_default() += count;
            self.days.insert(day);
        }
    }
}

pub async fn summarize(app: &App, caller: &Caller, filter: &SummaryFilter) -> Result<Summary> {
    let mut view = app.read().await?;
    let (mut by_reason, mut by_pair, mut by_day) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    let mut groups: BTreeMap<(Pair, Option<Reason>), Group> = BTreeMap::new();
    for (key, sum) in view.tallies(caller, &[Metric::DeadLetters], days(filter.day_from, filter.day_to)).await? {
        let Counter::DeadLetters { stream, status, reason, source, partner, gap_s } = key.counter else { continue };
        let is_wanted = status == filter.status.unwrap_or(DisputeStatus::Open)
            && passes(filter.failure_reason.as_ref(), &reason)
            && passes(filter.stream.as_ref(), &stream)
            && passes(filter.entity.as_deref(), key.entity.as_str())
            && filter.node.as_ref().is_none_or(|node| source == node || partner == node);
        if is_wanted {
            let is_one_sided = partner.is_empty() || partner == source;
            let pair = if is_one_sided { Pair(source.clone(), partner) } else { Pair::of(&source, &partner) };
            *by_reason.entry(reason).or_default() += sum.count;
            *by_pair.entry((pair.clone(), reason)).or_default() += sum.count;
            *by_day.entry((key.day, reason)).or_default() += sum.count;
            groups
                .entry((pair.clone(), is_one_sided.then_some(reason)))
                .or_default()
                .add(&pair, &source, reason, gap_s, key.day, sum.count);
        }
    }
    let mut compared: BTreeMap<&Pair, i64> = BTreeMap::new();
    let gap_days = groups.values().flat_map(|group| &group.days).copied().minmax().into_option();
    let comparisons = match gap_days {
        Some((first, last)) => view.tallies(caller, &[Metric::Compared], first..=last).await?,
        None => Vec::new(),
    };
    for (key, sum) in &comparisons {
        if let Counter::Compared { pair, .. } = &key.counter
            && groups.get(&(pair.clone(), None)).is_some_and(|group| group.days.contains(&key.day))
        {
            *compared.entry(pair).or_default() += sum.count;
        }
    }
    let mut causes = Vec::new();
    for ((pair, _), group) in
        groups.iter().sorted_by_key(|(_, group)| Reverse(group.count)).take(MAX_CAUSES).collect_vec()
    {
        causes.push(view.diagnose(caller, pair, group, compared.get(pair).copied().unwrap_or(0)).await?);
    }
    let by_pair = by_pair.into_iter().map(|((pair, failure_reason), count)| PairCount {
        node: text(&pair.0),
        partner: text(&pair.1),
        failure_reason,
        count,
    });
    Ok(Summary {
        total: by_reason.values().sum(),
        by_reason: by_reason.into_iter().map(|(failure_reason, count)| ReasonCount { failure_reason, count }).collect(),
        by_pair: by_pair.sorted_by_key(|row| Reverse(row.count)).collect(),
        by_day: by_day
            .into_iter()
            .map(|((day, failure_reason), count)| DayCount { day, failure_reason, count })
            .collect(),
        causes,
    })
}

impl View {
    /// `compared` counts the pair's reports that were compared on the days when it had a zone-sized gap.
    async fn diagnose(&mut self, caller: &Caller, pair: &Pair, group: &Group, compared: i64) -> Result<Cause> {
        let most_common = group.reasons.iter().max_by_key(|(_, count)| **count);
        let (failure_reason, of_reason) =
            most_common.map_or((Reason::InvalidRecord, 0), |(reason, count)| (*reason, *count));
        let offset = Offset::dominant(&group.gaps, group.count, compared);
        let suspect = match &offset {
            Some(offset) => self.suspect(caller, pair, offset.gap_s).await?,
            None => None,
        };
        Ok(Cause {
            diagnosis: match &offset {
                Some(offset) => offset.in_words(pair, suspect.as_ref()),
                None => diagnosis::in_words(pair, failure_reason, of_reason, group.count),
            },
            count: group.count,
            node: text(&pair.0),
            partner: text(&pair.1),
            failure_reason,
            fitting_offset_s: suspect.as_ref().map(|suspect| suspect.fitting_offset_s),
            suspect_node: suspect.map(|suspect| suspect.node.into()),
        })
    }

    /// Looks at one of the disputes to see whose stamps rest on the policy's zone.
    async fn suspect(&mut self, caller: &Caller, pair: &Pair, gap_s: i32) -> Result<Option<Suspect>> {
        let mut example = store::dead_letters::example(&mut self.link, &pair.0, &pair.1, -gap_s).await?;
        if example.is_none() {
            example = store::dead_letters::example(&mut self.link, &pair.1, &pair.0, gap_s).await?;
        }
        let sides = example.map(|letter| letter.dispute.candidates).unwrap_or_default();
        let records = sides.iter().filter(|side| caller.sees(&side.entity)).map(|side| side.record).collect();
        let rulebook = &self.rulebook;
        let bare = recall_each(&mut self.link, records, |recall, record| {
            Ok(diagnosis::rests_on_node_zone(
                recall.read(record, &Corrections::new(), &rulebook.history)?.0,
                &rulebook.policy,
            ))
        });
        let bare = bare.await?;
        let bare_sides = sides.iter().filter(|side| bare.get(&side.record) == Some(&true));
        Ok(Suspect::among(bare_sides, pair, gap_s, &rulebook.policy))
    }
}
