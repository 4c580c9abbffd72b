//! Lists exactly what a signal counted.

use std::{collections::BTreeSet, ops::RangeInclusive, sync::Arc};

use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    phantoms,
    survey::{SignalName, pair_of, undone},
};
use crate::{
    engine::inventory::Posting,
    inventory::{Line, Report},
    log::{Counter, DisputeKey, DisputeStatus, Draft, Entry, Head, Metric, Pair, Tag},
    model::{Id, LineId, Name, Reason, Stream, canonical_id},
    service::{
        App, Result, View,
        access::{Caller, Role},
        audit::search::AuditFilter,
        paging::{MAX_LIMIT, Page, Paging},
        triage::dead_letters::{DeadLetterFilter, text},
    },
    store::{self, dead_letters::DeadLetter},
    time::{Day, Instant},
};

const ENTRIES_AT_ONCE: usize = 2000;
const REPORTS_TOLD: usize = 6;

/// A signal's `evidence` is a path with these filled in.
#[derive(Clone, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EvidenceQuery {
    #[param(inline)]
    pub signal: SignalName,
    /// Fiscal days, inclusive.
    pub from: Day,
    pub to: Day,
    pub node: Option<String>,
    pub partner: Option<String>,
    pub sku_id: Option<String>,
    pub asn_id: Option<String>,
    pub event_type: Option<String>,
    pub entity: Option<String>,
}

/// A dead letter, a held report, a negative booking or a line.
#[derive(Default, Serialize, ToSchema)]
pub struct Evidence {
    /// What it adds to the signal's `count`. Only a line with several receipts across midnight adds more than 1.
    pub count: i64,
    pub sku_id: Option<String>,
    pub asn_id: Option<String>,
    pub event_type: Option<String>,
    pub fiscal_day: Option<Day>,
    pub dlq_id: Option<Id>,
    pub movement_id: Option<Id>,
    /// What it tells of reports that are not booked is only for an analyst or an auditor.
    pub detail: Option<String>,
}

/// Each with the key that orders the list.
type Rows = Vec<(u64, Evidence)>;

impl EvidenceQuery {
    pub fn new(signal: SignalName, days: &RangeInclusive<Day>) -> Self {
        let (node, partner, sku_id, asn_id, event_type, entity) = Default::default();
        Self { signal, from: *days.start(), to: *days.end(), node, partner, sku_id, asn_id, event_type, entity }
    }

    pub fn of_pair(signal: SignalName, pair: &Pair, days: &RangeInclusive<Day>) -> Self {
        // Records that name no source are a pair of two empty names, which is not the same as no pair.
        Self { node: Some(pair.0.to_string()), partner: text(&pair.1), ..Self::new(signal, days) }
    }

    pub fn path(&self) -> String {
        format!("/v1/signals/evidence?{}", serde_urlencoded::to_string(self).expect("it is flat"))
    }

    fn days(&self) -> RangeInclusive<Day> {
        self.from..=self.to
    }

    fn pair(&self) -> Option<Pair> {
        Some(Pair(self.node.as_deref()?.into(), self.partner.as_deref().unwrap_or_default().into()))
    }
}

pub async fn list(app: Arc<App>, caller: Caller, query: EvidenceQuery, paging: Paging) -> Result<Page<Evidence>> {
    let (after, wanted) = (paging.key("evidence")?.unwrap_or(0), paging.limit() + 1);
    let mut search = Search { view: app.read().await?, caller: &caller, query: &query, after, wanted };
    let mut rows = match (query.signal, query.pair(), &query.sku_id) {
        (SignalName::PhantomAdjustments, _, Some(sku)) => search.undone_bookings(sku).await?,
        (SignalName::SystemicDrift, None, Some(sku)) => search.held_reports(sku).await?,
        (SignalName::BoundaryDuplicateRate, Some(pair), _) => search.receipts_across_midnight(&pair).await?,
        (SignalName::DaySkew, Some(pair), _) => search.skewed_lines(&pair).await?,
        (SignalName::PhantomAdjustments | SignalName::MissingFeed, ..) | (_, None, _) => Vec::new(),
        (_, Some(pair), _) => search.dead_letters(&pair).await?,
    };
    rows.retain(|(key, _)| *key > after);
    rows.sort_by_key(|(key, _)| *key);
    let mut page = Page::cut(rows, paging.limit(), "evidence", |(key, _)| *key);
    let may_read_reports = caller.has(Role::Analyst) || caller.has(Role::Auditor);
    let rows = page.items.drain(..).map(|(_, row)| Evidence {
        detail: row.detail.filter(|_| may_read_reports || row.movement_id.is_some()),
        ..row
    });
    let rows = rows.collect();
    Ok(page.with(rows))
}

/// For one page: at least `wanted` rows past the key `after`, or all that are left.
struct Search<'s> {
    view: View,
    caller: &'s Caller,
    query: &'s EvidenceQuery,
    after: u64,
    wanted: usize,
}

impl Search<'_> {
    async fn dead_letters(&mut self, pair: &Pair) -> Result<Rows> {
        let filter = DeadLetterFilter {
            stream: Some(Stream::Inventory),
            failure_reason: (self.query.signal == SignalName::LateArrivals).then_some(Reason::LateReversion),
            node: Some(pair.0.to_string()),
            partner: text(&pair.1),
            day_from: Some(self.query.from),
            day_to: Some(self.query.to),
            ..DeadLetterFilter::default()
        };
        let (caller, mut rows, mut after) = (self.caller, Vec::new(), Some(Id(self.after)));
        while let Some(id) = after.filter(|_| rows.len() < self.wanted) {
            let letters = self.view.dead_letters(caller, &filter, id, self.wanted).await?;
            after = letters.get(self.wanted - 1).map(|last| last.dispute.id);
            rows.extend(letters.into_iter().filter_map(|DeadLetter { dispute, .. }| {
                let key = DisputeKey::seen(dispute.heading(), &dispute.sides(), |entity| caller.sees(entity))?;
                let is_whole = dispute.candidates.iter().all(|side| caller.sees(&side.entity));
                let line = dispute.line?;
                let row = Evidence {
                    event_type: text(&dispute.event_type).filter(|_| is_whole),
                    fiscal_day: Some(key.day),
                    dlq_id: Some(dispute.id),
                    detail: is_whole.then_some(dispute.detail),
                    ..Evidence::on(&line.sku, &line.asn)
                };
                let is_counted = dispute.status != DisputeStatus::Cleared && pair_of(&key.heading) == *pair;
                is_counted.then_some((dispute.id.0, row))
            }));
        }
        Ok(rows)
    }

    async fn undone_bookings(&mut self, sku: &str) -> Result<Rows> {
        let movements = phantoms::movements_of(&mut self.view, self.caller, sku, &self.query.days()).await?;
        let rows = undone(&movements, &self.query.days()).into_iter().map(|(minus, plus)| {
            let row = Evidence {
                event_type: text(&minus.event_type),
                fiscal_day: Some(minus.fiscal_day),
                movement_id: Some(minus.movement_id),
                detail: Some(format!(
                    "{} at {} undoes the {} of {} at {}, on {}",
                    minus.quantity, minus.event_ts, plus.event_type, plus.quantity, plus.event_ts, plus.asn_id
                )),
                ..Evidence::on(&minus.sku_id, &minus.asn_id)
            };
            (minus.movement_id.0, row)
        });
        Ok(rows.collect())
    }

    async fn held_reports(&mut self, sku: &str) -> Result<Rows> {
        let EvidenceQuery { asn_id, event_type, entity, .. } = self.query;
        let id = LineId::new(sku, asn_id.as_deref().unwrap_or_default());
        let line = store::lines::load(&mut self.view.conn, [id], self.view.head.seq).await?.remove(0);
        let held = line.reports.iter().filter(|Report { claim, standing, .. }| {
            standing.dispute.is_some()
                && self.caller.sees(&claim.entity)
                && event_type.as_deref() == Some(claim.event_type.as_str())
                && entity.as_deref() == Some(claim.entity.as_str())
        });
        let rows = held.map(|report| {
            let (dlq_id, fiscal_day, detail) = (report.standing.dispute, report.fiscal_day(), Some(told(report)));
            let event_type = event_type.clone();
            (
                report.id().0,
                Evidence {
                    event_type,
                    fiscal_day,
                    dlq_id,
                    detail,
                    ..Evidence::on(&report.claim.sku, &report.claim.asn)
                },
            )
        });
        Ok(rows.collect())
    }

    /// The counts are kept by ASN, so only those ASNs' lines are read. A row's key is its ASN's place and its own.
    async fn skewed_lines(&mut self, pair: &Pair) -> Result<Rows> {
        let is_counted = |counter: &Counter| matches!(counter, Counter::LocalDaySkew { pair: of, .. } if of == pair);
        let tallies = self.view.tallies(self.caller.scope(), &[Metric::LocalDaySkew], self.query.days()).await?;
        let asns = tallies.into_iter().filter_map(|(key, _)| match key.counter {
            Counter::LocalDaySkew { pair: of, asn_id } if of == *pair => Some(canonical_id(&asn_id)),
            _ => None,
        });
        // A line's key starts with a hash of its ASN, so the keys of one ASN lie together.
        let order = |key: i64| key.cast_unsigned() ^ 1 << 63;
        let asns: BTreeSet<(u64, Name)> = asns.map(|asn| (order(LineId::new("", &asn).key()) >> 32, asn)).collect();
        let (mut rows, after) = (Vec::new(), self.after);
        for (_, asn) in asns.into_iter().filter(|(place, _)| *place >= after >> 32) {
            if rows.len() >= self.wanted {
                break;
            }
            let keys = store::lines::keys(&mut self.view.conn, None, Some(&asn), i64::MIN, i32::MAX as usize).await?;
            for keys in keys.chunks(MAX_LIMIT) {
                let lines = store::lines::under_keys(&mut self.view.conn, keys, self.view.head.seq).await?;
                let counted = lines.iter().filter_map(|line| {
                    Some((order(line.id.key()), self.counted_on(line, pair, &["dispatch", "receipt"], is_counted)?))
                });
                rows.extend(counted.filter(|(key, _)| *key > after));
            }
        }
        Ok(rows)
    }

    /// Nothing names these lines, so the audit is walked for the pair's receipts. A line is listed at its first.
    async fn receipts_across_midnight(&mut self, pair: &Pair) -> Result<Rows> {
        let is_counted = |counter: &Counter| matches!(counter, Counter::AcrossMidnight { pair: of, .. } if of == pair);
        let (caller, days, until) = (self.caller, self.query.days(), self.view.head.seq);
        let is_receipt = |entry: &Entry| {
            entry.event_type == "receipt"
                && (entry.source == pair.0 || entry.source == pair.1)
                && entry.fiscal_day.is_some_and(|day| days.contains(&day))
                && caller.sees(&entry.entity)
        };
        let mut scan = AuditFilter::default().scan(caller, &(self.after.saturating_add(1)..=until));
        scan.tag(Some(Tag::EventType("receipt")));
        scan.field("event_type", Some("receipt"));
        scan.fiscal_days(Some(days.clone()));
        let mut rows = Vec::new();
        while rows.len() < self.wanted && !scan.is_done() {
            let entries = scan.step(&mut self.view.conn, ENTRIES_AT_ONCE, is_receipt).await?;
            let Some(first_seen) = entries.first().map(|(_, entry)| entry.seq) else { continue };
            let ids = entries.iter().map(|(_, entry)| entry.line_id()).unique().collect_vec();
            let lines = store::lines::load(&mut self.view.conn, ids, until).await?;
            let found =
                lines.iter().filter_map(|it| Some((&it.id, self.counted_on(it, pair, &["receipt"], is_counted)?)));
            let mut found: HashMap<&LineId, Evidence> = found.collect();
            let places = self.view.places_on(&found.keys().copied().collect_vec()).await?;
            for (_, entry) in self.view.entries_at(&places, is_receipt).await? {
                let row = found.remove(&entry.line_id()).filter(|_| entry.seq >= first_seen);
                rows.extend(row.map(|row| (entry.seq, row)));
            }
        }
        Ok(rows)
    }

    /// Has the line counted again by the code that keeps the signals' counts, so that the two cannot differ.
    fn counted_on(
        &self,
        line: &Line,
        pair: &Pair,
        event_types: &[&str],
        is_counted: impl Fn(&Counter) -> bool,
    ) -> Option<Evidence> {
        let (mut draft, rulebook) = (Draft::new(&Head::default(), "", Instant::default()), &self.view.rulebook);
        let mut posting = Posting::new(&mut draft, &rulebook.policy, &rulebook.history);
        posting.count_comparisons(&Line::new(line.id.clone()), line);
        posting.count_signals(line, 1);
        let counted = draft.tallies.iter().filter(|(key, _)| {
            is_counted(&key.counter) && self.query.days().contains(&key.day) && self.caller.sees(&key.entity)
        });
        let (days, counts): (Vec<Day>, Vec<i64>) = counted.map(|(key, sum)| (key.day, sum.count)).unzip();
        let fiscal_day = Some(days.into_iter().min()?);
        let reports = line.reports.iter().filter(|Report { claim, .. }| {
            event_types.contains(&claim.event_type.as_str())
                && (claim.node == pair.0 || claim.node == pair.1)
                && self.caller.sees(&claim.entity)
        });
        let mut reports = reports.map(told).take(REPORTS_TOLD + 1).collect_vec();
        reports.iter_mut().skip(REPORTS_TOLD).for_each(|last| *last = "and more".into());
        Some(Evidence {
            count: counts.iter().sum(),
            fiscal_day,
            detail: Some(reports.join("; ")),
            ..Evidence::on(&line.at(0).claim.sku, &line.at(0).claim.asn)
        })
    }
}

impl Evidence {
    fn on(sku: &str, asn: &str) -> Self {
        Self { count: 1, sku_id: text(sku), asn_id: text(asn), ..Self::default() }
    }
}

fn told(report: &Report) -> String {
    let (claim, day) = (&report.claim, report.moment().map(|moment| moment.local_day()));
    let quantity = claim.quantity.map(|quantity| format!(" of {quantity}")).unwrap_or_default();
    let day = day.map(|day| format!(" on its {day}")).unwrap_or_default();
    format!("{} has a {}{quantity}{day}", claim.node, claim.event_type)
}
