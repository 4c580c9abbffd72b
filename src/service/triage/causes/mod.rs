//! What most likely caused a group of dead letters.

mod diagnosis;
mod proposals;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use super::dead_letters::text;
use crate::{
    engine::read_each,
    log::{Counter, DisputeKey, Heading, Metric, Pair},
    model::{Corrections, Name, Reason},
    service::{Result, View, access::Caller},
    store,
    time::Day,
};
use diagnosis::{Offset, Suspect};
use proposals::Proposal;

const MAX_CAUSES: usize = 20;

#[derive(Serialize, ToSchema)]
pub struct Cause {
    #[schema(
        example = "wms-osaka is 7 h after erp in 98% of 4,812 disputes; its stamps fit UTC+9, and the policy says Europe/Amsterdam"
    )]
    pub diagnosis: String,
    /// With a proposal, it is worked out from the sample. For aliases, it counts the lines seen booked twice.
    pub count: i64,
    pub node: Option<String>,
    pub partner: Option<String>,
    /// The most common one in the group.
    pub failure_reason: Reason,
    /// The node whose zone looks wrong, and the UTC offset that its stamps fit.
    pub suspect_node: Option<String>,
    pub fitting_offset_s: Option<i32>,
    /// The change to the policy or the catalog that the data calls for.
    pub proposal: Option<Proposal>,
    #[serde(skip)]
    pair: Pair,
    /// Most of its entries lie the same time apart, as with a wrong zone.
    #[serde(skip)]
    has_common_gap: bool,
}

impl Cause {
    fn plain(diagnosis: String, count: i64, node: &Name, partner: Option<&Name>, failure_reason: Reason) -> Self {
        let pair = Pair(node.clone(), partner.cloned().unwrap_or_default());
        Self {
            diagnosis,
            count,
            node: text(&pair.0),
            partner: text(&pair.1),
            failure_reason,
            suspect_node: None,
            fitting_offset_s: None,
            proposal: None,
            pair,
            has_common_gap: false,
        }
    }
}

/// The dead letters between two sources, or of one source for one reason.
#[derive(Default)]
struct Group {
    count: i64,
    reasons: BTreeMap<Reason, i64>,
    /// By how far the pair's second lies after its first.
    gaps: BTreeMap<i32, i64>,
    days_with_gaps: BTreeSet<Day>,
}

/// The largest first.
fn groups(counts: &[(DisputeKey, i64)]) -> Vec<(Pair, Group)> {
    let mut groups: BTreeMap<(Pair, Option<Reason>), Group> = BTreeMap::new();
    for (DisputeKey { day, heading, .. }, count) in counts {
        let (pair, Heading { reason, source, gap_s, .. }) = (heading.pair(), heading);
        let gap = gap_s.map(|gap| if pair.1 == source { gap } else { -gap });
        let group = groups.entry((pair, heading.is_one_sided().then_some(*reason))).or_default();
        group.count += count;
        *group.reasons.entry(*reason).or_default() += count;
        if let Some(gap) = gap {
            *group.gaps.entry(gap).or_default() += count;
            group.days_with_gaps.insert(*day);
        }
    }
    let groups = groups.into_iter().map(|((pair, _), group)| (pair, group));
    groups.sorted_by_key(|(_, group)| Reverse(group.count)).take(MAX_CAUSES).collect()
}

impl View {
    /// Diagnoses the largest groups among these dead letters.
    pub async fn causes(&mut self, caller: &Caller, counts: &[(DisputeKey, i64)]) -> Result<Vec<Cause>> {
        let groups = groups(counts);
        let mut offsets = groups.iter().map(|(_, group)| Offset::dominant(&group.gaps, group.count)).collect_vec();
        let with_offset = groups.iter().zip(&offsets).filter(|(_, offset)| offset.is_some());
        let days = with_offset.flat_map(|((_, group), _)| &group.days_with_gaps).minmax().into_option();
        let comparisons = match days {
            Some((first, last)) => self.tallies(caller.scope(), &[Metric::Compared], *first..=*last).await?,
            None => Vec::new(),
        };
        let mut causes = Vec::new();
        for ((pair, group), offset) in groups.iter().zip(&mut offsets) {
            let compared = comparisons.iter().filter(|(key, _)| {
                matches!(&key.counter, Counter::Compared { pair: compared, .. } if compared == pair)
                    && group.days_with_gaps.contains(&key.day)
            });
            let offset = offset.take_if(|offset| offset.is_usual_among(compared.map(|(_, sum)| sum.count).sum()));
            causes.push(self.diagnose(caller, pair, group, offset).await?);
        }
        Ok(causes)
    }

    async fn diagnose(&mut self, caller: &Caller, pair: &Pair, group: &Group, offset: Option<Offset>) -> Result<Cause> {
        let most_common = group.reasons.iter().max_by_key(|(_, count)| **count);
        let (failure_reason, of_reason) =
            most_common.map_or((Reason::InvalidRecord, 0), |(reason, count)| (*reason, *count));
        let suspect = match &offset {
            Some(offset) => self.suspect(caller, pair, offset.gap_s).await?,
            None => None,
        };
        let diagnosis = match &offset {
            Some(offset) => offset.in_words(pair, suspect.as_ref()),
            None => diagnosis::in_words(pair, failure_reason, of_reason, group.count),
        };
        Ok(Cause {
            has_common_gap: offset.is_some(),
            fitting_offset_s: suspect.as_ref().map(|suspect| suspect.fitting_offset_s),
            suspect_node: suspect.map(|suspect| suspect.node.into()),
            ..Cause::plain(diagnosis, group.count, &pair.0, Some(&pair.1), failure_reason)
        })
    }

    /// Looks at one of the disputes to see whose stamps rest on the policy's zone.
    async fn suspect(&mut self, caller: &Caller, pair: &Pair, gap_s: i32) -> Result<Option<Suspect>> {
        let example = store::dead_letters::example(&mut self.conn, pair, gap_s, caller.scope(), &self.head).await?;
        let sides = example.map(|letter| letter.dispute.candidates).unwrap_or_default();
        let rulebook = &self.rulebook;
        let bare = read_each(&mut *self.conn, sides.iter().map(|side| side.record).collect(), |stored, record| {
            let (read, ..) = stored.read(record, &Corrections::new(), &rulebook.history)?;
            Ok(diagnosis::rests_on_node_zone(read, &rulebook.policy))
        });
        let bare = bare.await?;
        let bare_sides = sides.iter().filter(|side| bare.get(&side.record) == Some(&true));
        Ok(Suspect::among(bare_sides, pair, gap_s, &rulebook.policy))
    }
}
