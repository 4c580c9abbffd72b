//! Accounts for every record that arrived.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    log::{Counter, Metric, Tallies},
    model::{Name, Scope, Status, Stream},
    policy::Policy,
    service::{
        App, Result,
        access::Caller,
        filters::{Period, days},
        now,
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
    /// The entities and plants that the token is confined to. Null if the report covers all.
    #[schema(required)]
    pub entities: Option<Vec<String>>,
    pub total: Outcomes,
    pub sources: Vec<SourceOutcomes>,
    /// Batches that were refused whole, so that none of their records is counted. A confined token is shown those of
    /// senders whose token names one of its entities or plants, or a node that reports for one.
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
    let mut view = app.read().await?;
    let mut tallies = view.tallies(caller.scope(), &[Metric::Received, Metric::Refused], days(from, to)).await?;
    tallies.extend(view.tallies(&Scope::ALL, &[Metric::SharedRefused], days(from, to)).await?);
    for (key, sum) in tallies {
        match key.counter {
            Counter::Received { stream, source, status } => {
                total.add(status, sum.count);
                sources.entry((stream, source)).or_insert_with(Outcomes::default).add(status, sum.count);
            }
            Counter::Refused { stream, actor, http_status } => {
                *refused.entry((stream, actor, http_status)).or_default() += sum.count
            }
            Counter::SharedRefused { stream, actor, http_status, entities }
                if entities.iter().any(|entity| caller.sees(entity)) =>
            {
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
    Ok(Completeness {
        from,
        to,
        entities: caller.scope().names().map(|names| names.iter().map(Name::to_string).collect()),
        total,
        sources: sources.collect(),
        refused_batches: refused.collect(),
    })
}

/// Counts one refused batch. Its body may be unreadable, so the sender's token tells which entities it concerns.
pub fn refusal(policy: &Policy, sender: &Caller, stream: Stream, http_status: u16) -> Tallies {
    let default = policy.document.inventory.default_entity.as_deref();
    let entity_of = |source: &Name| match stream {
        _ if source == "*" => None,
        Stream::Telemetry => Some(source.clone()),
        Stream::Inventory => policy.nodes.get(source)?.entity.as_deref().or(default).map(Name::from),
    };
    let entities = match sender.scope().names() {
        Some(entities) => entities.to_vec(),
        None => sender.sources.iter().filter_map(entity_of).sorted_unstable().dedup().collect(),
    };
    let (mut tallies, actor) = (Tallies::default(), sender.sub.as_str().into());
    let (entity, counter) = match entities.as_slice() {
        [] => (Name::default(), Counter::Refused { stream, actor, http_status }),
        [entity] => (entity.clone(), Counter::Refused { stream, actor, http_status }),
        _ => (Name::default(), Counter::SharedRefused { stream, actor, http_status, entities }),
    };
    tallies.count(now().utc_day(), &entity, counter, 1);
    tallies
}
