//! Audit entries as an auditor reads them, with their acts and raw records.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    engine::read_each,
    inventory::Verdict,
    log::{Act, Action, Entry, EntryKind},
    model::{Id, LineId, PAGE_LINES, Reason, Status},
    service::{Result, View, access::Caller, raw_budget::RawBudget, triage::dead_letters::text},
    store::{self, pages::PageTable},
    time::{Day, Instant},
};

const PAGES_AT_ONCE: usize = 32;

/// An entry's `seq`, and its act.
pub type EntryPlace = (u64, Id);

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
    /// The node whose report is booked in this one's place, or its own if it won. Null outside the token's entities.
    pub winner_node: Option<String>,
    /// Its own node, if its report is not the one booked.
    pub loser_node: Option<String>,
    pub movement_id: Option<Id>,
    pub dlq_id: Option<Id>,
    /// The rule that applied, and the same in words.
    pub rule: Option<String>,
    pub detail: Option<String>,
    /// Of the lines that a telemetry act stored for this plant.
    pub readings_sha256: Option<String>,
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
    /// The header of its CSV file.
    pub raw_columns: Option<Vec<String>>,
}

/// A record as it was sent, and what its batch says of it.
#[derive(Clone, Default)]
struct Sent {
    raw: Option<String>,
    raw_columns: Option<Vec<String>>,
    arrived_at: Option<Instant>,
}

impl View {
    /// Those of all the entries about these lines, in order.
    pub async fn places_on(&mut self, lines: &[&LineId]) -> Result<Vec<EntryPlace>> {
        let (keys, mut places) = (lines.iter().map(|line| line.key()).collect_vec(), Vec::new());
        let lines: HashSet<&LineId> = lines.iter().copied().collect();
        let collect = store::lines::each_fact(&mut self.conn, &keys, self.head.seq, |act, facts| {
            let own = facts.entries.iter().filter(|_| lines.contains(&facts.line));
            places.extend(own.map(|place| (act.0 + u64::from(*place), act)));
        });
        collect.await?;
        Ok(places.into_iter().sorted_unstable().dedup().collect())
    }

    /// The entries that `keep` likes at these places, which are in order.
    pub async fn entries_at(
        &mut self,
        places: &[EntryPlace],
        keep: impl Fn(&Entry) -> bool + Send + Sync,
    ) -> Result<Vec<(Id, Entry)>> {
        let page_of = |(seq, act): &EntryPlace| (seq - (seq - act.0) % PAGE_LINES as u64) as i64;
        let (firsts, mut found) = (places.iter().map(page_of).dedup().collect_vec(), Vec::new());
        for firsts in firsts.chunks(PAGES_AT_ONCE) {
            for page in store::pages::starting_at(&mut self.conn, PageTable::Entries, firsts).await? {
                for (_, line) in
                    page.numbered_lines().filter(|(seq, _)| places.binary_search(&(*seq, page.act)).is_ok())
                {
                    found.extend(Some(serde_json::from_str(line)?).filter(&keep).map(|entry| (page.act, entry)));
                }
            }
        }
        Ok(found)
    }

    pub async fn acts_of(&mut self, entries: &[(Id, Entry)]) -> Result<HashMap<Id, Act>> {
        let numbers = entries.iter().map(|(act, _)| *act).unique().collect_vec();
        Ok(store::log::acts(&mut self.conn, &numbers).await?.into_iter().map(|act| (act.act, act)).collect())
    }

    pub async fn show_entries(&mut self, caller: &Caller, entries: Vec<(Id, Entry)>) -> Result<Vec<AuditEntry>> {
        let acts = self.acts_of(&entries).await?;
        let ruled_on = |number: &Id, entry: &Entry| match entry.kind {
            EntryKind::Proposal => entry.dlq_id,
            _ => Some(acts.get(number)?.action.decided()?.dlq_id()),
        };
        let ruled = entries.iter().filter_map(|(number, entry)| ruled_on(number, entry)).unique().collect_vec();
        let partly_hidden = self.partly_hidden(caller, &ruled).await?;
        let records = entries.iter().filter_map(|(act, entry)| entry.record_in(*act)).collect();
        let mut budget = RawBudget::default();
        let sent = read_each(&mut *self.conn, records, |stored, record| {
            let batch = stored.act(record.batch)?.batch();
            let (arrived_at, csv) = (batch.map(|it| it.arrived_at), batch.and_then(|it| it.layout.csv.as_ref()));
            let raw_columns = csv.and_then(|csv| budget.spend_on_columns(&csv.columns));
            Ok(Sent { raw: Some(budget.spend(stored.raw(record)?.text)), raw_columns, arrived_at })
        });
        let sent = sent.await?;
        let shown = entries.into_iter().map(|(number, mut entry)| {
            let act = acts.get(&number).ok_or_else(|| anyhow::anyhow!("act {number} is missing"))?;
            let sent = entry.record_in(number).and_then(|record| sent.get(&record)).cloned().unwrap_or_default();
            if !caller.sees_winner(&entry) {
                (entry.winner_node, entry.movement_id) = Default::default();
            }
            // A ruling's note and fields can tell of the hidden side.
            let hidden_ruling = ruled_on(&number, &entry).filter(|id| partly_hidden.contains(id));
            let is_note = matches!(entry.kind, EntryKind::Ruling | EntryKind::Proposal);
            entry.detail.take_if(|_| is_note && hidden_ruling.is_some());
            let mut shown = show(entry, act, sent);
            if let Some((id, cause)) = hidden_ruling.zip(shown.cause.as_mut()) {
                *cause = format!("ruling on dead letter {id}");
            }
            Ok(shown)
        });
        shown.collect()
    }

    /// Those of these dead letters that have a side outside the caller's entities.
    async fn partly_hidden(&mut self, caller: &Caller, ids: &[Id]) -> Result<HashSet<Id>> {
        if caller.scope().is_all() || ids.is_empty() {
            return Ok(HashSet::default());
        }
        let disputes = store::dead_letters::by_ids(&mut self.conn, ids).await?.into_iter().map(|letter| letter.dispute);
        Ok(disputes.filter(|it| !it.candidates.iter().all(|side| caller.sees(&side.entity))).map(|it| it.id).collect())
    }
}

fn show(entry: Entry, act: &Act, Sent { raw, raw_columns, arrived_at }: Sent) -> AuditEntry {
    let (verdict, record) = (entry.verdict(), entry.record_in(act.act));
    let has_won = verdict == Some(Verdict::Won);
    let cause = match &act.action {
        Action::Batch(_) => Some(format!("batch {}", act.act)),
        Action::Repair { repair_id, override_closed, .. } => {
            Some(format!("repair {repair_id}{}", if *override_closed { ", overriding closed periods" } else { "" }))
        }
        Action::ReadingRepair { repair_id, .. } => Some(format!("repair {repair_id}")),
        Action::Withdrawal { .. } => Some(format!("withdrawal {}", act.act)),
        action => action.decided().map(|decided| decided.in_words()),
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
        readings_sha256: entry.readings_sha256.map(Into::into),
        cause,
        batch_id: act.batch().map(|_| act.act),
        record_batch_id: record.map(|record| record.batch),
        record_index: record.map(|record| record.index),
        arrived_at,
        policy_version: act.policy_version,
        tzdb_version: act.tzdb_version.clone(),
        raw,
        raw_columns,
    }
}
