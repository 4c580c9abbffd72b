//! Proposes from the data what the policy or the catalog lacks: a node's lag, case sizes, product ids and codes.
//!
//! `evidence` reads a sample of bounded size, and each of the other files is a pure function of it.

mod aliases;
mod cases;
mod codes;
mod evidence;
mod lag;
#[cfg(test)]
mod tests;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use super::Cause;
use crate::{
    log::{DisputeStatus, Pair},
    model::{Id, Name, Quantity, Reason, Stream},
    service::{Result, View, access::Caller, triage::dead_letters::DeadLetterFilter},
};
use evidence::Sampled;

/// Fewer than this are a coincidence, or as quickly ruled on.
const LEAST_EVIDENCE: usize = 3;

/// What to change. Then repair the reports of `node`.
#[derive(Debug, PartialEq, Serialize, ToSchema)]
#[schema(as = CauseProposal)]
pub struct Proposal {
    pub kind: ProposalKind,
    #[schema(value_type = String)]
    pub node: Name,
    /// The policy or the catalog says so already, and only the repair is left to do.
    pub is_applied: bool,
    /// For the node's section of the policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub posting_lag_s: Option<u32>,
    /// For `POST /v1/products?merge=true`. Each rests on at least two deliveries that agree.
    pub products: Vec<ProposedProduct>,
    /// The same, but each rests on one delivery, which may be a miscount. Check them first.
    pub unsure_products: Vec<ProposedProduct>,
    /// For the `values` of their feeds.
    pub codes: Vec<UnlistedCode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProposalKind {
    PostingLag,
    CaseSizes,
    Aliases,
    Codes,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct ProposedProduct {
    #[schema(value_type = String, example = "BOLT")]
    pub sku_id: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, example = "EA")]
    pub uom: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<BTreeMap<String, Quantity>>, example = json!({"CS": "12"}))]
    pub units: Option<BTreeMap<Name, Quantity>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<BTreeMap<String, Vec<String>>>, example = json!({"memphis": ["M-77"]}))]
    pub aliases: Option<BTreeMap<Name, Vec<Name>>>,
}

#[derive(Debug, PartialEq, Serialize, ToSchema)]
pub struct UnlistedCode {
    #[schema(value_type = String, example = "sap")]
    pub feed: Name,
    #[schema(example = "event_type")]
    pub field: &'static str,
    #[schema(value_type = String, example = "101")]
    pub code: Name,
    /// About how many reports wait for it.
    pub count: i64,
    /// The event type under which other nodes report the same quantities. Null if the data does not tell.
    #[schema(value_type = Option<String>, example = "receipt")]
    pub fits: Option<Name>,
}

impl Proposal {
    fn new(kind: ProposalKind, node: &Name) -> Self {
        let (posting_lag_s, products, unsure_products, codes) = Default::default();
        Self { kind, node: node.clone(), is_applied: false, posting_lag_s, products, unsure_products, codes }
    }
}

/// A cause, and the sampled dead letters that it accounts for.
struct Finding {
    cause: Cause,
    explains: Vec<Id>,
}

impl Finding {
    /// `entries` are held reports of `node`.
    fn of(node: &Name, entries: &[&Sampled], diagnosis: String, proposal: Option<Proposal>) -> Self {
        let reason = most_common(entries.iter().map(|entry| entry.reason)).map_or(Reason::InvalidRecord, |it| it.0);
        let partners = entries.iter().map(|entry| if entry.held.node == node { &entry.other } else { &entry.held });
        let partner = partners.map(|side| &side.node).all_equal_value().ok().filter(|name| !name.is_empty());
        let cause = Cause::plain(diagnosis, estimate(entries), node, partner, reason);
        Self { cause: Cause { proposal, ..cause }, explains: entries.iter().map(|entry| entry.id).collect() }
    }
}

/// How many dead letters these sampled ones stand for.
fn estimate(entries: &[&Sampled]) -> i64 {
    entries.iter().map(|entry| entry.weight).sum::<f64>().round() as i64
}

/// With how often it comes. Among equals, the greatest.
fn most_common<T: Ord>(items: impl IntoIterator<Item = T>) -> Option<(T, usize)> {
    items.into_iter().sorted().dedup_with_count().max_by_key(|(count, _)| *count).map(|(count, item)| (item, count))
}

impl View {
    /// Puts causes with a proposal in place of those `causes` whose entries they mostly account for.
    pub async fn propose(
        &mut self,
        caller: &Caller,
        filter: &DeadLetterFilter,
        mut causes: Vec<Cause>,
        sample_size: usize,
    ) -> Result<Vec<Cause>> {
        if filter.status != Some(DisputeStatus::Open) || filter.stream == Some(Stream::Telemetry) {
            return Ok(causes);
        }
        let mut sample = self.sample_disputes(caller, filter, &causes, sample_size).await?;
        self.spell_as_booked(&mut sample).await?;
        let coded = self.coded_reports(caller, &sample, sample_size).await?;
        let shipments = match filter.failure_reason {
            None => self.sample_shipments(caller, filter, sample_size).await?,
            Some(_) => Vec::new(),
        };
        let policy = &self.rulebook.policy;
        let sizes = cases::Sizes::learn(&sample);
        // A wrong zone moves every stamp of its node, and a lag would only hide that.
        let misplaced: BTreeSet<_> = causes.iter().filter_map(|cause| cause.suspect_node.as_deref()).collect();
        let shifted: Vec<&Pair> = causes.iter().filter(|it| it.has_common_gap).map(|it| &it.pair).collect();
        let well_timed = sample.iter().filter(|entry| {
            let nodes = [&entry.held.node, &entry.other.node];
            !shifted.contains(&&entry.pair()) && !nodes.iter().any(|node| misplaced.contains(node.as_str()))
        });
        let findings = [
            lag::findings(well_timed, &sizes, policy),
            cases::findings(&sample, &sizes, policy),
            codes::findings(&coded, policy),
        ];
        let findings = findings.into_iter().flatten().collect_vec();

        let explained: BTreeSet<Id> = findings.iter().flat_map(|finding| &finding.explains).copied().collect();
        let mut place = 0..;
        causes.retain(|cause| {
            let group = place.next();
            let entries = sample.iter().filter(|entry| Some(entry.group) == group && explained.contains(&entry.id));
            cause.has_common_gap || 2 * estimate(&entries.collect_vec()) <= cause.count
        });
        causes.extend(findings.into_iter().map(|finding| finding.cause));
        // Nothing but a zone can be judged well while that zone is wrong.
        causes.sort_by_key(|cause| (cause.suspect_node.is_none(), Reverse(cause.count)));
        // These come first, since nothing else shows that they are booked twice.
        causes.splice(..0, aliases::causes(&shipments, policy));
        Ok(causes)
    }
}
