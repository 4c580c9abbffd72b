//! What an auditor asks beyond a search: the story of a line, completeness, and a sample.

use std::collections::{BTreeMap, BTreeSet};

use aws_lc_rs::digest;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    App, Error, Result,
    access::Caller,
    audit_log::{AuditEntry, AuditFilter},
    dead_letters::{self, DeadLetterView, text},
    rates::{self, PricedMovement},
    tallies::days,
    totals::Period,
};
use crate::{
    audit::{Counter, Entry, EntryKind, Metric, Status, Stream, Tag},
    id::Id,
    inventory::LineId,
    store,
    time::{Day, Instant},
};

const MAX_STEPS: usize = 30_000;
const MAX_DRAWS: u64 = 200_000;

/// Give a movement, a dead letter, or both ids of a line.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Subject {
    pub movement_id: Option<Id>,
    pub dlq_id: Option<Id>,
    pub sku_id: Option<String>,
    pub asn_id: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Explanation {
    pub sku_id: Option<String>,
    pub asn_id: Option<String>,
    /// Everything that happened on the line, in order, since any of it can bear on the subject.
    pub steps: Vec<Step>,
    /// True if there are more than 30,000 steps. A search of the audit by line has them all.
    pub truncated: bool,
    /// What is booked on the line now.
    pub movements: Vec<PricedMovement>,
    pub dead_letters: Vec<DeadLetterView>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = ExplanationStep)]
pub struct Step {
    /// The entry in a sentence.
    pub story: String,
    #[serde(flatten)]
    #[schema(inline)]
    pub entry: AuditEntry,
}

pub async fn explain(app: &App, caller: &Caller, subject: Subject) -> Result<Explanation> {
    let mut view = app.read().await?;
    let not_found = || Error::NotFound("the audit has nothing on that".into());
    let (line, letter) = match subject {
        Subject { movement_id: Some(id), dlq_id: None, sku_id: None, asn_id: None } => {
            let first = view.first_booking(id).await?.ok_or_else(not_found)?;
            (Some(LineId::new(&first.sku_id, &first.asn_id)), None)
        }
        Subject { movement_id: None, dlq_id: Some(id), sku_id: None, asn_id: None } => {
            let letter = dead_letters::find(&mut view.link, caller, &[id]).await?.remove(0);
            (letter.dispute.line.clone(), Some(letter))
        }
        Subject { movement_id: None, dlq_id: None, sku_id: Some(sku), asn_id: Some(asn) } => {
            (Some(LineId::new(&sku, &asn)), None)
        }
        _ => return Err(Error::Malformed("give movement_id, or dlq_id, or both sku_id and asn_id".into())),
    };
    let (until, mut movements) = (view.head.seq, Vec::new());
    let mut entries = if let Some(line) = &line {
        let mut places = BTreeSet::new();
        let keys = [line.key()];
        let collect = store::lines::each_fact(&mut view.link, &keys, until, |act, facts| {
            let own = facts.entries().iter().filter(|_| facts.line() == line);
            places.extend(own.map(|place| (act.0 + u64::from(*place), act)));
        });
        collect.await?;
        let stored = store::lines::load(&mut view.link, [line.clone()], until).await?;
        movements = view.movements_of(&stored[0], caller);
        view.entries_at(&places, MAX_STEPS + 1, &|entry: &Entry| caller.sees(&entry.entity), true).await?
    } else {
        let letter = letter.as_ref().ok_or_else(not_found)?;
        let first = letter.dispute.candidates.iter().map(|side| side.record.batch.0).min().unwrap_or(1);
        let last = view.position(Some(letter.revision.0), None).await?.seq;
        let mut scan = AuditFilter::default().scan(caller, &(first..=last));
        scan.field("dlq_id", Some(letter.dispute.id));
        scan.take(&mut view.link, MAX_STEPS + 1, |entry: &Entry| caller.sees(&entry.entity)).await?
    };
    let is_about_subject =
        |(_, entry): &(Id, Entry)| subject.movement_id.is_none_or(|id| entry.movement_id == Some(id));
    if !entries.iter().any(is_about_subject) {
        return Err(not_found());
    }
    let truncated = entries.len() > MAX_STEPS;
    entries.truncate(MAX_STEPS);
    let disputes = entries.iter().filter_map(|(_, entry)| entry.dlq_id).unique().collect_vec();
    let letters = store::dead_letters::by_ids(&mut view.link, &disputes).await?;
    Ok(Explanation {
        sku_id: line.as_ref().and_then(|line| text(&line.sku)),
        asn_id: line.as_ref().and_then(|line| text(&line.asn)),
        steps: view
            .show_entries(entries)
            .await?
            .into_iter()
            .map(|entry| Step { story: story(&entry), entry })
            .collect(),
        truncated,
        movements: rates::price(&mut view, movements, until).await?,
        dead_letters: view.show_dead_letters(caller, letters).await?,
    })
}

fn story(entry: &AuditEntry) -> String {
    let AuditEntry { actor, policy_version, .. } = entry;
    let cause = entry.cause.as_deref().unwrap_or_default();
    let Some(status) = entry.resolve_status else {
        return format!(
            "{actor} made a {}",
            entry.cause.as_ref().or(entry.detail.as_ref()).map_or("note", String::as_str)
        );
    };
    let source = entry.source_node.as_deref().unwrap_or("an unnamed source");
    let at = entry.event_ts.map(|instant| format!(" of {instant}")).unwrap_or_default();
    let record = format!("{source}'s {}{at}", entry.event_type.as_deref().unwrap_or("record"));
    let status = entry.failure_reason.map_or(<&str>::from(status), <&str>::from);
    let why = entry.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
    match entry.kind {
        EntryKind::Report | EntryKind::Reading => {
            format!("{actor} sent {record} in {cause}. Under policy version {policy_version} it was {status}{why}")
        }
        _ => format!(
            "Under policy version {policy_version}, {record} became {status}{why}. The cause was {actor}'s {cause}"
        ),
    }
}

/// Every record that arrived in the period, by its status now.
#[derive(Serialize, ToSchema)]
pub struct Completeness {
    /// UTC days of arrival, inclusive.
    pub from: Option<Day>,
    pub to: Option<Day>,
    pub total: Outcomes,
    pub sources: Vec<SourceOutcomes>,
    /// Batches that were refused whole, so that none of their records is counted.
    pub refused_batches: Vec<RefusedBatches>,
}

/// `received` is the sum of the others.
#[derive(Default, Serialize, ToSchema)]
pub struct Outcomes {
    pub received: i64,
    pub resolved: i64,
    pub collapsed: i64,
    pub duplicate: i64,
    pub dead_lettered: i64,
    pub discarded: i64,
}

impl Outcomes {
    fn add(&mut self, status: Status, count: i64) {
        self.received += count;
        *match status {
            Status::Resolved => &mut self.resolved,
            Status::Collapsed => &mut self.collapsed,
            Status::Duplicate => &mut self.duplicate,
            Status::DeadLettered => &mut self.dead_lettered,
            Status::Discarded => &mut self.discarded,
        } += count;
    }
}

#[derive(Serialize, ToSchema)]
pub struct SourceOutcomes {
    pub stream: Stream,
    /// The node or the plant. Null for records that name none.
    pub source: Option<String>,
    #[serde(flatten)]
    #[schema(inline)]
    pub outcomes: Outcomes,
}

#[derive(Serialize, ToSchema)]
pub struct RefusedBatches {
    pub stream: Stream,
    /// The sender's token subject, since a refused batch may not have been read far enough to name a source.
    pub actor: String,
    pub http_status: u16,
    pub batches: i64,
}

pub async fn completeness(app: &App, caller: &Caller, Period { from, to }: Period) -> Result<Completeness> {
    let (mut total, mut sources, mut refused) = (Outcomes::default(), BTreeMap::new(), BTreeMap::new());
    for (key, sum) in app.read().await?.tallies(caller, &[Metric::Received, Metric::Refused], days(from, to)).await? {
        match key.counter {
            Counter::Received { stream, source, status } => {
                total.add(status, sum.count);
                sources.entry((stream, source)).or_insert_with(Outcomes::default).add(status, sum.count);
            }
            Counter::Refused { stream, actor, http_status } => {
                *refused.entry((stream, actor, http_status)).or_default() += sum.count
            }
            _ => {}
        }
    }
    let sources = sources.into_iter().map(|((stream, source), outcomes)| SourceOutcomes {
        stream,
        source: text(&source),
        outcomes,
    });
    let refused = refused.into_iter().map(|((stream, actor, http_status), batches)| RefusedBatches {
        stream,
        actor: actor.into(),
        http_status,
        batches,
    });
    Ok(Completeness { from, to, total, sources: sources.collect(), refused_batches: refused.collect() })
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SampleRequest {
    /// Any text. The same seed over the same stretch of the audit gives the same sample.
    pub seed: String,
    #[param(minimum = 1, maximum = 1000, default = 25)]
    pub size: Option<usize>,
    /// Inclusive.
    pub resolved_from: Option<Instant>,
    /// Exclusive.
    pub resolved_before: Option<Instant>,
    /// Repeats an earlier sample after more reports have arrived.
    pub seq_to: Option<u64>,
}

#[derive(Serialize, ToSchema)]
pub struct Sample {
    pub seed: String,
    /// The stretch that was drawn from.
    pub seq_from: u64,
    pub seq_to: u64,
    /// Inventory reports' entries on arrival, in the order drawn. Fewer than asked for if the stretch has few.
    pub items: Vec<AuditEntry>,
}

pub async fn sample(app: &App, caller: &Caller, request: SampleRequest) -> Result<Sample> {
    let SampleRequest { seed, size, resolved_from, resolved_before, seq_to } = request;
    let size = size.unwrap_or(25);
    if !(1..=1000).contains(&size) {
        return Err(Error::Malformed("query parameter size: must be 1 to 1000".into()));
    }
    let mut view = app.read().await?;
    let stretch = AuditFilter { resolved_from, resolved_before, seq_to, ..AuditFilter::default() };
    let (first, last) = view.stretch(&stretch, 1..=view.head.seq).await?.into_inner();
    // The stretch ends with the last report, so that the auditor's own reads do not change the sample.
    let last =
        store::pages::last_entry_tagged(&mut view.link, Tag::Kind(EntryKind::Report).code(), last).await?.min(last);
    let population = (last + 1).saturating_sub(first);
    let mut draws =
        (0..MAX_DRAWS).map(|draw| first + draw_below(population, &seed, draw)).unique().take(population as usize);
    let mut found = Vec::new();
    while found.len() < size {
        let drawn = draws.by_ref().take(size.max(64)).collect_vec();
        if drawn.is_empty() {
            break;
        }
        let places = store::log::places(&mut view.link, &drawn).await?.into_iter().collect();
        let is_report = |entry: &Entry| entry.kind == EntryKind::Report && caller.sees(&entry.entity);
        let entries = view.entries_at(&places, usize::MAX, &is_report, false).await?;
        found.extend(
            entries.into_iter().sorted_by_cached_key(|(_, entry)| drawn.iter().position(|seq| *seq == entry.seq)),
        );
    }
    found.truncate(size);
    Ok(Sample { seed, seq_from: first, seq_to: last, items: view.show_entries(found).await? })
}

/// The first 8 bytes of SHA-256 of `seed:draw`, so that an auditor can draw the same without the service.
fn draw_below(population: u64, seed: &str, draw: u64) -> u64 {
    let hash = digest::digest(&digest::SHA256, format!("{seed}:{draw}").as_bytes());
    hash.as_ref().first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes)) % population.max(1)
}
