//! A random sample of reports that an auditor can draw again.

use aws_lc_rs::digest;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{entries::AuditEntry, search::AuditFilter};
use crate::{
    log::{Entry, EntryKind, Tag},
    model::Status,
    service::{App, Error, Result, access::Caller},
    store,
    time::Instant,
};

const MAX_DRAWS: u64 = 200_000;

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
    pub items: Vec<SampledReport>,
}

#[derive(Serialize, ToSchema)]
pub struct SampledReport {
    #[serde(flatten)]
    #[schema(inline)]
    pub on_arrival: AuditEntry,
    /// Null if a correction has since put it outside the token's entities.
    pub present_status: Option<Status>,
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
        store::pages::last_entry_tagged(&mut view.conn, Tag::Kind(EntryKind::Report).code(), last).await?.min(last);
    let population = (last + 1).saturating_sub(first);
    let mut draws =
        (0..MAX_DRAWS).map(|draw| first + draw_below(population, &seed, draw)).unique().take(population as usize);
    let mut found = Vec::new();
    while found.len() < size {
        let drawn = draws.by_ref().take((size - found.len()).max(8)).collect_vec();
        if drawn.is_empty() {
            break;
        }
        let places = store::log::places(&mut view.conn, &drawn).await?.into_iter().sorted_unstable().collect_vec();
        let is_report = |entry: &Entry| entry.kind == EntryKind::Report && caller.sees(&entry.entity);
        let entries = view.entries_at(&places, is_report).await?;
        found.extend(
            entries.into_iter().sorted_by_cached_key(|(_, entry)| drawn.iter().position(|seq| *seq == entry.seq)),
        );
    }
    found.truncate(size);
    let places = found.iter().filter_map(|(act, entry)| Some((entry.line_id(), entry.record_in(*act)?))).collect_vec();
    let present = view.present_reports(places.clone()).await?;
    let items = view.show_entries(caller, found).await?.into_iter().zip(places).map(|(on_arrival, (_, record))| {
        let present_status = match present.get(&record) {
            Some(report) => caller.sees(&report.claim.entity).then(|| report.verdict().status()),
            None => on_arrival.resolve_status,
        };
        SampledReport { on_arrival, present_status }
    });
    Ok(Sample { seed, seq_from: first, seq_to: last, items: items.collect() })
}

/// The first 8 bytes of SHA-256 of `seed:draw`, so that an auditor can draw the same without the service.
fn draw_below(population: u64, seed: &str, draw: u64) -> u64 {
    let hash = digest::digest(&digest::SHA256, format!("{seed}:{draw}").as_bytes());
    hash.as_ref().first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes)) % population.max(1)
}
