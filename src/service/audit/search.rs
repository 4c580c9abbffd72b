//! Searching the audit.

use std::{collections::BTreeSet, ops::RangeInclusive, sync::Arc};

use itertools::Itertools;
use serde::Deserialize;
use utoipa::IntoParams;

use super::entries::{AuditEntry, EntryPlace};
use crate::{
    log::{Checkpoint, Entry, EntryKind, Tag},
    model::{Id, Reason, Status},
    service::{
        App, Result, View,
        access::Caller,
        filters::{in_lower_case, narrowed_days, passes, passes_id},
        paging::{MAX_LIMIT, Page, Paging},
        scan::Scan,
    },
    store::{self, pages::PageTable},
    time::{Day, Instant},
};

const LINES_AT_ONCE: usize = 2000;
const NEAR_ENTRIES: u64 = 100_000;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditFilter {
    pub sku_id: Option<String>,
    pub asn_id: Option<String>,
    pub event_type: Option<String>,
    /// The entries that this batch made: its own records', and those of older records whose status it changed.
    pub batch_id: Option<Id>,
    /// The record's own node or plant, or the winner's.
    #[serde(alias = "source_node", alias = "plant_id")]
    pub node: Option<String>,
    pub device_id: Option<String>,
    /// A receiving entity or a plant.
    pub entity: Option<String>,
    #[serde(alias = "status")]
    pub resolve_status: Option<Status>,
    pub failure_reason: Option<Reason>,
    pub kind: Option<EntryKind>,
    pub actor: Option<String>,
    pub fiscal_day: Option<Day>,
    /// Inclusive.
    pub fiscal_day_from: Option<Day>,
    /// Inclusive.
    pub fiscal_day_to: Option<Day>,
    /// On `resolved_at`. Inclusive.
    pub resolved_from: Option<Instant>,
    /// Exclusive.
    pub resolved_before: Option<Instant>,
    /// Inclusive.
    pub seq_from: Option<u64>,
    /// Inclusive.
    pub seq_to: Option<u64>,
}

/// Every page of one listing ends where the log stood at the first, so a reader never chases their own entries.
pub async fn list(app: Arc<App>, caller: Caller, filter: AuditFilter, paging: Paging) -> Result<Page<AuditEntry>> {
    let (mut view, limit) = (app.read().await?, paging.limit());
    let (after, last) = paging.key::<(u64, u64)>("audit")?.unwrap_or((0, view.head.seq));
    let found = view.search(&caller, filter, after.saturating_add(1)..=last.min(view.head.seq), limit + 1).await?;
    let mut page = Page::cut(found, limit, "audit", |(_, entry)| (entry.seq, last));
    let entries = std::mem::take(&mut page.items);
    Ok(page.with(view.show_entries(&caller, entries).await?))
}

pub async fn checkpoint(app: &App) -> Result<Checkpoint> {
    Ok(app.signing_key.sign(&app.read().await?.head, crate::service::now()))
}

impl AuditFilter {
    fn days(&self) -> Option<RangeInclusive<Day>> {
        narrowed_days(self.fiscal_day, self.fiscal_day_from, self.fiscal_day_to)
    }

    fn matches(&self, caller: &Caller, entry: &Entry) -> bool {
        let is_party = |node: &String| entry.source == node || entry.winner_node == node && caller.sees_winner(entry);
        caller.sees(&entry.entity)
            && passes_id(self.sku_id.as_deref(), entry.sku_id.as_str())
            && passes_id(self.asn_id.as_deref(), entry.asn_id.as_str())
            && passes(self.event_type.as_deref(), entry.event_type.as_str())
            && passes(self.device_id.as_deref(), entry.device_id.as_str())
            && passes(self.entity.as_deref(), entry.entity.as_str())
            && passes(self.kind.as_ref(), &entry.kind)
            && self.node.as_ref().is_none_or(is_party)
            && self.resolve_status.is_none_or(|status| entry.resolve_status == Some(status))
            && self.failure_reason.is_none_or(|reason| entry.failure_reason == Some(reason))
            && self.days().is_none_or(|days| entry.fiscal_day.is_some_and(|day| days.contains(&day)))
    }

    pub fn scan(&self, caller: &Caller, seqs: &RangeInclusive<u64>) -> Scan {
        let mut scan = Scan::new(PageTable::Entries, caller.scope(), *seqs.start(), *seqs.end());
        scan.tag(self.event_type.as_deref().map(Tag::EventType));
        scan.tag(self.node.as_deref().map(Tag::Source));
        scan.tag(self.device_id.as_deref().map(Tag::Device));
        scan.tag(self.entity.as_deref().map(Tag::Entity));
        scan.tag(self.resolve_status.map(Tag::Status));
        scan.tag(self.failure_reason.map(Tag::Reason));
        scan.tag(self.kind.map(Tag::Kind));
        scan.tag(self.actor.as_deref().map(Tag::Actor));
        scan.field("event_type", self.event_type.as_ref());
        scan.field("resolve_status", self.resolve_status);
        scan.field("failure_reason", self.failure_reason);
        scan.field("kind", self.kind.filter(|kind| *kind != EntryKind::Report));
        scan.field("entity", self.entity.as_ref().filter(|entity| !entity.is_empty()));
        scan.fiscal_days(self.days());
        scan
    }
}

impl View {
    /// Narrows `seqs` by the filter's batch and times, which are stretches of the log.
    pub async fn stretch(&mut self, filter: &AuditFilter, seqs: RangeInclusive<u64>) -> Result<RangeInclusive<u64>> {
        let seqs = filter.seq_from.unwrap_or(0).max(*seqs.start())..=filter.seq_to.unwrap_or(u64::MAX).min(*seqs.end());
        self.entries_of(filter.batch_id, filter.resolved_from, filter.resolved_before, seqs).await
    }

    /// Those of `seqs` that this batch made, and that were made between these times.
    pub async fn entries_of(
        &mut self,
        batch: Option<Id>,
        from: Option<Instant>,
        before: Option<Instant>,
        seqs: RangeInclusive<u64>,
    ) -> Result<RangeInclusive<u64>> {
        let (mut first, mut last) = seqs.into_inner();
        if let Some(id) = batch {
            let batch = store::log::acts(&mut self.conn, &[id]).await?.pop().filter(|act| act.batch().is_some());
            (first, last) = (first.max(id.0), last.min(batch.map_or(0, |act| id.0 + act.entries - 1)));
        }
        if let Some(from) = from {
            first = first.max(self.position(None, Some(from - 1)).await?.seq + 1);
        }
        if let Some(before) = before {
            last = last.min(self.position(None, Some(before - 1)).await?.seq);
        }
        Ok(first..=last)
    }

    /// The first `wanted` entries among `seqs` that pass the filter, each with its act.
    pub async fn search(
        &mut self,
        caller: &Caller,
        mut filter: AuditFilter,
        seqs: RangeInclusive<u64>,
        wanted: usize,
    ) -> Result<Vec<(Id, Entry)>> {
        filter.event_type = in_lower_case(filter.event_type);
        let mut seqs = self.stretch(&filter, seqs).await?;
        let (keep, mut found) = (|entry: &Entry| filter.matches(caller, entry), Vec::new());
        let (sku, asn) = (filter.sku_id.as_deref(), filter.asn_id.as_deref());
        let keys = store::lines::keys(&mut self.conn, sku, asn, i64::MIN, LINES_AT_ONCE).await?;
        let scan_until = match sku.or(asn) {
            None => Some(*seqs.end()),
            // Every page of the search would read all of those lines, when their next entries are most likely near.
            Some(_) => {
                (keys.len() == LINES_AT_ONCE).then(|| seqs.start().saturating_add(NEAR_ENTRIES).min(*seqs.end()))
            }
        };
        if let Some(last) = scan_until {
            let mut scan = filter.scan(caller, &(*seqs.start()..=last));
            while found.len() < wanted && !scan.is_done() {
                let more = scan.step(&mut self.conn, wanted - found.len(), keep).await?;
                found.extend(self.made_by(filter.actor.as_deref(), more).await?);
            }
            seqs = last + 1..=*seqs.end();
        }
        while found.len() < wanted && !seqs.is_empty() {
            let places = self.places_on_lines(&filter, keys.clone(), seqs.clone(), MAX_LIMIT).await?;
            seqs = places.get(MAX_LIMIT - 1).map_or(*seqs.end(), |(seq, _)| *seq) + 1..=*seqs.end();
            for places in places.chunks(wanted.max(8)) {
                if found.len() < wanted {
                    let more = self.entries_at(places, keep).await?;
                    found.extend(self.made_by(filter.actor.as_deref(), more).await?);
                }
            }
        }
        Ok(found)
    }

    async fn made_by(&mut self, actor: Option<&str>, mut entries: Vec<(Id, Entry)>) -> Result<Vec<(Id, Entry)>> {
        if let Some(actor) = actor {
            let acts = self.acts_of(&entries).await?;
            entries.retain(|(act, _)| acts.get(act).is_some_and(|act| act.actor == actor));
        }
        Ok(entries)
    }

    /// The first `limit` entries among `seqs` that lines of the filter's SKU or ASN have, with their acts.
    /// `keys` are those of the first `LINES_AT_ONCE` such lines.
    async fn places_on_lines(
        &mut self,
        filter: &AuditFilter,
        mut keys: Vec<i64>,
        seqs: RangeInclusive<u64>,
        limit: usize,
    ) -> Result<Vec<EntryPlace>> {
        let (sku, asn) = (filter.sku_id.as_deref(), filter.asn_id.as_deref());
        let mut places = BTreeSet::new();
        loop {
            let collect = store::lines::each_fact(&mut self.conn, &keys, *seqs.end(), |act, facts| {
                for seq in facts.entries.iter().map(|place| act.0 + u64::from(*place)).filter(|seq| seqs.contains(seq))
                {
                    if places.insert((seq, act)) && places.len() > limit {
                        places.pop_last();
                    }
                }
            });
            collect.await?;
            let Some(next) = keys.get(LINES_AT_ONCE - 1).and_then(|last| last.checked_add(1)) else { break };
            keys = store::lines::keys(&mut self.conn, sku, asn, next, LINES_AT_ONCE).await?;
        }
        Ok(places.into_iter().collect_vec())
    }
}
