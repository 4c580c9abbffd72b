//! Accounts for every record that arrived.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    log::{Counter, Metric},
    model::{Status, Stream},
    service::{
        App, Result,
        access::Caller,
        filters::{Period, days},
        triage::dead_letters::text,
    },
    time::Day,
};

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
    for (key, sum) in
        app.read().await?.tallies(caller.scope(), &[Metric::Received, Metric::Refused], days(from, to)).await?
    {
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
