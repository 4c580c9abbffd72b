//! Searching the audit.

use std::{collections::BTreeSet, ops::RangeInclusive, sync::Arc};

use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    App, Result, View,
    access::Caller,
    dead_letters::text,
    paging::{Page, Paging},
    records::{RawBudget, recall_each},
    scan::{Scan, narrowed, passes},
};
use crate::{
    audit::{Act, Action, Checkpoint, Entry, EntryKind, PAGE_LINES, Status, Tag},
    failure::Reason,
    id::Id,
    inventory::Verdict,
    store::{self, pages::Shelf},
    time::{Day, Instant},
};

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

#[derive(Serialize, ToSchema)]
pub struct AuditEntry {
    /// Gapless, in commit order.
    pub seq: u64,
    pub kind: EntryKind,
    pub resolved_at: Instant,
    pub actor: String,
    pub sku_id: Option<String>,
    pub asn_id: Option<String>,
    pub event_type: Option<String>,
    pub device_id: Option<String>,
    /// The node or the plant that sent the record.
    pub source_node: Option<String>,
    /// The receiving entity or the plant.
    pub entity: Option<String>,
    pub event_ts: Option<Instant>,
    pub utc_offset_s: Option<i32>,
    pub instant_key: Option<Instant>,
    pub fiscal_day: Option<Day>,
    pub resolve_status: Option<Status>,
    pub failure_reason: Option<Reason>,
    /// The node whose report is booked in this one's place, or its own if it won.
    pub winner_node: Option<String>,
    /// Its own node, if its report is not the one booked.
    pub loser_node: Option<String>,
    pub movement_id: Option<Id>,
    pub dlq_id: Option<Id>,
    /// The rule that applied, and the same in words.
    pub rule: Option<String>,
    pub detail: Option<String>,
    /// The batch, ruling or repair that made the entry, in words.
    pub cause: Option<String>,
    /// The batch that made the entry.
    pub batch_id: Option<Id>,
    /// The batch that the record came in, its place there, and when it arrived.
    pub record_batch_id: Option<Id>,
    pub record_index: Option<u32>,
    pub arrived_at: Option<Instant>,
    pub policy_version: u32,
    pub tzdb_version: String,
    /// The record as it was sent.
    pub raw: Option<String>,
}

/// Every page of one listing ends where the log stood at the first, so a reader never chases their own entries.
pub async fn list(app: Arc<App>, caller: Caller, filter: AuditFilter, paging: Paging) -> Result<Page<AuditEntry>> {
    let (mut view, limit) = (app.read().await?, paging.limit());
    let (after, last) = paging.key::<(u64, u64)>("audit")?.unwrap_or((0, view.head.seq));
    let found = view.search(&caller, filter, after.saturating_add(1)..=last.min(view.head.seq), limit + 1).await?;
    let mut page = Page::cut(found, limit, "audit", |(_, entry)| (entry.seq, last));
    let entries = std::mem::take(&mut page.items);
    Ok(page.with(view.show_entries(entries).await?))
}

pub async fn checkpoint(app: &App) -> Result<Checkpoint> {
    Ok(app.signing_key.sign(&app.read().await?.head, super::now()))
}

impl AuditFilter {
    fn days(&self) -> Option<RangeInclusive<Day>> {
        narrowed(
            self.fiscal_day,
            (self.fiscal_day_from, self.fiscal_day_to),
            (Instant::MIN.utc_day(), Instant::MAX.utc_day()),
        )
    }

    fn matches(&self, entry: &Entry) -> bool {
        passes(self.sku_id.as_deref(), entry.sku_id.as_str())
            && passes(self.asn_id.as_deref(), entry.asn_id.as_str())
            && passes(self.event_type.as_deref(), entry.event_type.as_str())
            && passes(self.device_id.as_deref(), entry.device_id.as_str())
            && passes(self.entity.as_deref(), entry.entity.as_str())
            && passes(self.kind.as_ref(), &entry.kind)
            && self.node.as_ref().is_none_or(|node| entry.source == node || entry.winner_node == node)
            && self.resolve_status.is_none_or(|status| entry.resolve_status == Some(status))
            && self.failure_reason.is_none_or(|reason| entry.failure_reason == Some(reason))
            && self.days().is_none_or(|days| entry.fiscal_day.is_some_and(|day| days.contains(&day)))
    }

    pub(super) fn scan(&self, caller: &Caller, seqs: &RangeInclusive<u64>) -> Scan {
        let mut scan = Scan::new(Shelf::Entries, *seqs.start(), *seqs.end());
        let (days, is_one_day) = (self.days(), self.days().is_some_and(|days| days.start() == days.end()));
        scan.tag(self.node.as_deref().map(Tag::Source));
        scan.tag(self.device_id.as_deref().map(Tag::Device));
        scan.tag(self.entity.as_deref().map(Tag::Entity));
        scan.tag(self.resolve_status.map(Tag::Status));
        scan.tag(self.failure_reason.map(Tag::Reason));
        scan.tag(self.kind.map(Tag::Kind));
        scan.tag(self.actor.as_deref().map(Tag::Actor));
        scan.tag(days.as_ref().filter(|_| is_one_day).map(|days| Tag::Day(*days.start())));
        scan.field("event_type", self.event_type.as_ref());
        scan.field("resolve_status", self.resolve_status);
        scan.field("failure_reason", self.failure_reason);
        scan.field("kind", self.kind.filter(|kind| *kind != EntryKind::Report));
        scan.field("fiscal_day", self.fiscal_day);
        scan.filter.days = days.filter(|_| !is_one_day);
        scan.filter.any_tag = caller.entity_tags();
        scan
    }
}

impl View {
    /// Narrows `seqs` by the filter's batch and times, which are stretches of the log.
    pub(super) async fn stretch(
        &mut self,
        filter: &AuditFilter,
        seqs: RangeInclusive<u64>,
    ) -> Result<RangeInclusive<u64>> {
        let mut first = filter.seq_from.unwrap_or(0).max(*seqs.start());
        let mut last = filter.seq_to.unwrap_or(u64::MAX).min(*seqs.end());
        if let Some(id) = filter.batch_id {
            let batch = store::log::acts(&mut self.link, &[id]).await?.pop().filter(|act| act.batch().is_some());
            (first, last) = (first.max(id.0), last.min(batch.map_or(0, |act| id.0 + act.entries - 1)));
        }
        if let Some(from) = filter.resolved_from {
            first = first.max(self.position(None, Some(from - 1)).await?.seq + 1);
        }
        if let Some(before) = filter.resolved_before {
            last = last.min(self.position(None, Some(before - 1)).await?.seq);
        }
        Ok(first..=last)
    }

    /// The first `wanted` entries among `seqs` that pass the filter, each with its act.
    pub(super) async fn search(
        &mut self,
        caller: &Caller,
        mut filter: AuditFilter,
        seqs: RangeInclusive<u64>,
        wanted: usize,
    ) -> Result<Vec<(Id, Entry)>> {
        filter.event_type = filter.event_type.map(|word| word.trim().to_lowercase());
        let seqs = self.stretch(&filter, seqs).await?;
        let keep = |entry: &Entry| filter.matches(entry) && caller.sees(&entry.entity);
        let (mut scan, mut found) = (filter.scan(caller, &seqs), Vec::new());
        while found.len() < wanted && !scan.is_done() {
            let mut more = if filter.sku_id.is_some() || filter.asn_id.is_some() {
                let places = self.places_on_lines(&filter, scan.next..=*seqs.end(), wanted.max(1000)).await?;
                let is_last = places.len() < wanted.max(1000);
                scan.next = places.last().filter(|_| !is_last).map_or(*seqs.end(), |(seq, _)| *seq) + 1;
                self.entries_at(&places, wanted - found.len(), &keep, filter.actor.is_none()).await?
            } else {
                scan.step(&mut self.link, wanted - found.len(), keep).await?
            };
            if let Some(actor) = &filter.actor {
                let acts = self.acts_of(&more).await?;
                more.retain(|(act, _)| acts.get(act).is_some_and(|act| act.actor == *actor));
            }
            found.extend(more);
        }
        Ok(found)
    }

    /// The first `limit` entries among `seqs` that lines of the filter's SKU or ASN have, with their acts.
    async fn places_on_lines(
        &mut self,
        filter: &AuditFilter,
        seqs: RangeInclusive<u64>,
        limit: usize,
    ) -> Result<BTreeSet<(u64, Id)>> {
        const LINES_AT_ONCE: usize = 2000;
        let (sku, asn) = (filter.sku_id.as_deref(), filter.asn_id.as_deref());
        let (mut places, mut from) = (BTreeSet::new(), Some(i64::MIN));
        while let Some(first) = from {
            let keys = store::lines::keys(&mut self.link, sku, asn, first, LINES_AT_ONCE).await?;
            from = keys.get(LINES_AT_ONCE - 1).and_then(|last| last.checked_add(1));
            let collect = store::lines::each_fact(&mut self.link, &keys, *seqs.end(), |act, facts| {
                for seq in
                    facts.entries().iter().map(|place| act.0 + u64::from(*place)).filter(|seq| seqs.contains(seq))
                {
                    if places.insert((seq, act)) && places.len() > limit {
                        places.pop_last();
                    }
                }
            });
            collect.await?;
        }
        Ok(places)
    }

    /// Reads the entries at these places. If `may_stop`, it does so soon after `wanted` were kept.
    pub(super) async fn entries_at(
        &mut self,
        places: &BTreeSet<(u64, Id)>,
        wanted: usize,
        keep: &(impl Fn(&Entry) -> bool + Sync),
        may_stop: bool,
    ) -> Result<Vec<(Id, Entry)>> {
        let page_of = |(seq, act): &(u64, Id)| (seq - (seq - act.0) % PAGE_LINES as u64) as i64;
        let (firsts, mut found) = (places.iter().map(page_of).dedup().collect_vec(), Vec::new());
        for firsts in firsts.chunks(32) {
            if may_stop && found.len() >= wanted {
                break;
            }
            for page in store::pages::starting_at(&mut self.link, Shelf::Entries, firsts).await? {
                for (_, line) in page.numbered_lines().filter(|(seq, _)| places.contains(&(*seq, page.act))) {
                    found.extend(Some(serde_json::from_str(line)?).filter(keep).map(|entry| (page.act, entry)));
                }
            }
        }
        Ok(found)
    }

    async fn acts_of(&mut self, entries: &[(Id, Entry)]) -> Result<HashMap<Id, Act>> {
        let numbers = entries.iter().map(|(act, _)| *act).unique().collect_vec();
        Ok(store::log::acts(&mut self.link, &numbers).await?.into_iter().map(|act| (act.act, act)).collect())
    }

    pub(super) async fn show_entries(&mut self, entries: Vec<(Id, Entry)>) -> Result<Vec<AuditEntry>> {
        let acts = self.acts_of(&entries).await?;
        let records = entries.iter().filter_map(|(act, entry)| entry.record_in(*act)).collect();
        let mut budget = RawBudget::default();
        let sent = recall_each(&mut self.link, records, |recall, record| {
            Ok((
                budget.spend(recall.raw(record)?.text),
                recall.act(record.batch)?.batch().map(|batch| batch.arrived_at),
            ))
        });
        let sent = sent.await?;
        let shown = entries.into_iter().map(|(number, entry)| {
            let act = acts.get(&number).ok_or_else(|| anyhow::anyhow!("act {number} is missing"))?;
            let (raw, arrived_at) = entry.record_in(number).and_then(|record| sent.get(&record)).cloned().unzip();
            Ok(show(entry, act, raw, arrived_at.flatten()))
        });
        shown.collect()
    }
}

fn show(entry: Entry, act: &Act, raw: Option<String>, arrived_at: Option<Instant>) -> AuditEntry {
    let (verdict, record) = (entry.verdict(), entry.record_in(act.act));
    let has_won = verdict == Some(Verdict::Won);
    let cause = match &act.action {
        Action::Batch(_) => Some(format!("batch {}", act.act)),
        Action::Repair { repair_id, override_closed, .. } => {
            Some(format!("repair {repair_id}{}", if *override_closed { ", overriding closed periods" } else { "" }))
        }
        Action::ReadingRepair { repair_id, .. } => Some(format!("repair {repair_id}")),
        Action::Ruling { ruling, .. } | Action::ReadingRuling { ruling, .. } => Some(ruling.in_words()),
        _ => None,
    };
    AuditEntry {
        seq: entry.seq,
        kind: entry.kind,
        resolved_at: act.at,
        actor: act.actor.clone(),
        sku_id: text(&entry.sku_id),
        asn_id: text(&entry.asn_id),
        event_type: text(&entry.event_type),
        device_id: text(&entry.device_id),
        source_node: text(&entry.source),
        entity: text(&entry.entity),
        event_ts: entry.event_ts,
        utc_offset_s: entry.offset_s,
        instant_key: entry.instant_key().filter(|_| verdict.is_some()),
        fiscal_day: entry.fiscal_day,
        resolve_status: entry.resolve_status,
        failure_reason: entry.failure_reason,
        winner_node: text(if has_won { &entry.source } else { &entry.winner_node }),
        loser_node: text(&entry.source).filter(|_| verdict.is_some_and(|it| it.status() != Status::Resolved)),
        movement_id: entry.movement_id,
        dlq_id: entry.dlq_id,
        rule: text(verdict.map_or(entry.rule.as_str(), |verdict| verdict.into())),
        detail: entry.detail.or(verdict.map(|verdict| verdict.in_words().into())),
        cause,
        batch_id: act.batch().map(|_| act.act),
        record_batch_id: record.map(|record| record.batch),
        record_index: record.map(|record| record.index),
        arrived_at,
        policy_version: act.policy_version,
        tzdb_version: act.tzdb_version.clone(),
        raw,
    }
}
