//! The dead-letter queue in counts.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, btree_map},
};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    causes::Cause,
    dead_letters::{DeadLetterFilter, text},
};
use crate::{
    log::{DisputeKey, DisputeStatus},
    model::{Reason, Stream},
    service::{App, Error, Result, access::Caller},
    time::Day,
};

const USUAL_SAMPLE: usize = 2000;
const LARGEST_SAMPLE: usize = 50_000;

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
    /// How many entries the proposals in `causes` rest on, and a tenth as many shipments. More finds more products.
    #[param(minimum = 1, maximum = 50000, default = 2000)]
    pub sample: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct Summary {
    pub total: i64,
    pub by_reason: Vec<ReasonCount>,
    pub by_pair: Vec<PairCount>,
    /// By the held record's fiscal day, or its day of arrival if it has none.
    pub by_day: Vec<DayCount>,
    /// Double bookings first, then wrong zones, then the largest groups.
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

pub async fn summarize(app: &App, caller: &Caller, filter: &SummaryFilter) -> Result<Summary> {
    let SummaryFilter { status, failure_reason, stream, node, entity, day_from, day_to, sample } = filter.clone();
    let sample = sample.unwrap_or(USUAL_SAMPLE);
    if !(1..=LARGEST_SAMPLE).contains(&sample) {
        return Err(Error::Malformed(format!("sample: it must be from 1 to {LARGEST_SAMPLE}")));
    }
    let status = status.or(Some(DisputeStatus::Open));
    let filter =
        DeadLetterFilter { status, failure_reason, stream, node, entity, day_from, day_to, ..Default::default() };
    let mut view = app.read().await?;
    let counts = view.count_dead_letters(caller, &filter).await?;
    let by_pair = sum_by(&counts, |key| key.heading.pair()).map(|((pair, failure_reason), count)| PairCount {
        node: text(&pair.0),
        partner: text(&pair.1),
        failure_reason,
        count,
    });
    let by_day = sum_by(&counts, |key| key.day);
    let causes = view.causes(caller, &counts).await?;
    Ok(Summary {
        total: counts.iter().map(|(_, count)| count).sum(),
        by_reason: by_reason(&counts),
        by_pair: by_pair.sorted_by_key(|row| Reverse(row.count)).collect(),
        by_day: by_day.map(|((day, failure_reason), count)| DayCount { day, failure_reason, count }).collect(),
        causes: view.propose(caller, &filter, causes, sample).await?,
    })
}

pub fn by_reason(counts: &[(DisputeKey, i64)]) -> Vec<ReasonCount> {
    sum_by(counts, |_| ()).map(|(((), failure_reason), count)| ReasonCount { failure_reason, count }).collect()
}

/// In order of key and reason.
fn sum_by<K: Ord>(counts: &[(DisputeKey, i64)], key: fn(&DisputeKey) -> K) -> btree_map::IntoIter<(K, Reason), i64> {
    let mut sums = BTreeMap::new();
    for (filed, count) in counts {
        *sums.entry((key(filed), filed.heading.reason)).or_default() += count;
    }
    sums.into_iter()
}
