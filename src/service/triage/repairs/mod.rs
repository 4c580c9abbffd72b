//! Repairs read stored records again under the current policy. A job goes in short steps, each its own commit,
//! so that it lets ingest go on, can be cancelled, and carries on after a restart.

mod approval;
mod effects;
mod inventory;
mod telemetry;
mod worker;

use std::{ops::RangeInclusive, sync::Arc};

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::rulings::check_note;
use crate::{
    engine::Command,
    model::{Id, Reason, Stream},
    policy::Rulebook,
    service::{
        App, Error, Result, View,
        access::Caller,
        paging::{Page, Paging, cursor},
    },
    store,
    time::{Day, Instant},
};

pub use approval::approve;
pub use effects::{DayEffect, Effects};
pub use worker::keep_working;

/// Which records to read again. Every condition must hold; none at all means every record.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RepairFilter {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stream: Option<Stream>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_node: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sku_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asn_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receiving_entity: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plant_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch_id: Option<Id>,
    /// Only records that are held for this reason. Those that were booked wrongly are then left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_reason: Option<Reason>,
    /// The fiscal day that the report has now. Inclusive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fiscal_day_from: Option<Day>,
    /// Inclusive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fiscal_day_to: Option<Day>,
    /// When its batch was committed. Inclusive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub received_from: Option<Instant>,
    /// Exclusive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub received_before: Option<Instant>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"filter": {"source_node": "wms-osaka"}, "note": "its zone was wrong"}))]
pub struct RepairRequest {
    pub filter: RepairFilter,
    /// Why. A preview needs none.
    #[serde(default)]
    pub note: String,
    /// Allows it to change bookings in closed periods. Otherwise such lines are skipped and counted.
    #[serde(default)]
    pub override_closed: bool,
    /// Binds the repair to the records and the policy of that preview.
    pub preview_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RepairStatus {
    /// It overrides closed periods, and waits for a second person.
    Proposed,
    Running,
    Done,
    Cancelled,
    Failed,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Repair {
    pub repair_id: Id,
    pub status: RepairStatus,
    pub filter: RepairFilter,
    pub note: String,
    pub override_closed: bool,
    pub actor: String,
    #[serde(default)]
    pub approved_by: Option<String>,
    pub started_at: Instant,
    pub ended_at: Option<Instant>,
    /// From 0 to 1.
    pub progress: f64,
    /// Why it failed. What it had done by then stays.
    pub error: Option<String>,
    #[serde(flatten)]
    #[schema(inline)]
    pub effects: Effects,
}

#[derive(Serialize, ToSchema)]
#[schema(as = RepairPreview)]
pub struct Preview {
    /// Send it with the same filter to repair exactly these records.
    pub preview_id: String,
    #[serde(flatten)]
    #[schema(inline)]
    pub effects: Effects,
}

/// What a repair selects, and how far it has come.
#[derive(Clone, Serialize, Deserialize)]
struct Sweep {
    filter: RepairFilter,
    override_closed: bool,
    caller: Caller,
    /// Records are selected as they stood after this audit entry.
    as_of: u64,
    /// The first audit entry that has not been looked at for reports, and the first for readings. Reports go first.
    next: u64,
    next_reading: u64,
    /// Where a repair of a SKU or an ASN goes on, since it walks lines and not the audit.
    next_line_key: Option<i64>,
}

impl Sweep {
    /// The entries of the batches that the filter takes.
    async fn arrivals(&self, view: &mut View) -> Result<RangeInclusive<u64>> {
        let RepairFilter { batch_id, received_from, received_before, .. } = self.filter;
        view.entries_of(batch_id, received_from, received_before, 1..=self.as_of).await
    }

    /// Selects the next step and moves past it.
    async fn next_step(&mut self, view: &mut View, repair_id: Id, effects: &mut Effects) -> Result<Command> {
        let action = match self.is_at_reports() {
            true => inventory::select(view, self, repair_id).await?,
            false => telemetry::select(view, self, repair_id, effects).await?,
        };
        Ok(Command::new(&self.caller.sub, &self.caller.entities, action))
    }

    fn position(&self) -> (u64, u64, Option<i64>) {
        (self.next, self.next_reading, self.next_line_key)
    }

    fn is_at_reports(&self) -> bool {
        self.next <= self.as_of && self.filter.takes(Stream::Inventory)
    }

    fn is_done(&self) -> bool {
        !self.is_at_reports() && (self.next_reading > self.as_of || !self.filter.takes(Stream::Telemetry))
    }

    fn progress(&self) -> f64 {
        let streams = [(Stream::Inventory, self.next), (Stream::Telemetry, self.next_reading)];
        let passed: Vec<_> =
            streams.iter().filter(|(stream, _)| self.filter.takes(*stream)).map(|it| it.1 - 1).collect();
        passed.iter().sum::<u64>() as f64 / (self.as_of * passed.len() as u64).max(1) as f64
    }

    /// What a preview's outcome rests on, besides the records.
    fn basis(&self, rulebook: &Rulebook) -> String {
        let policy = &rulebook.policy;
        serde_json::json!([
            self.filter,
            self.override_closed,
            self.caller.entities,
            policy.version,
            policy.zones.version()
        ])
        .to_string()
    }
}

#[derive(Serialize, Deserialize)]
struct Job {
    repair: Repair,
    sweep: Sweep,
    /// The policy version of the preview or the proposal that it is bound to.
    bound_to: Option<u32>,
}

impl Job {
    /// A confined token sees only repairs that were confined at least as much.
    fn is_visible_to(&self, caller: &Caller) -> bool {
        let is_within = |entities: &[crate::model::Name]| entities.iter().all(|entity| caller.sees(entity));
        caller.entities.is_all() || self.sweep.caller.scope().names().is_some_and(is_within)
    }
}

impl RepairRequest {
    fn sweep(&self, caller: &Caller, as_of: u64) -> Sweep {
        Sweep {
            filter: self.filter.clone(),
            override_closed: self.override_closed,
            caller: caller.clone(),
            as_of,
            next: 1,
            next_reading: 1,
            next_line_key: None,
        }
    }
}

/// Takes no lock, and stores nothing.
pub async fn preview(app: &App, caller: &Caller, request: &RepairRequest) -> Result<Preview> {
    let _place = app.read_limits.slow_place().await?;
    let mut view = app.read().await?;
    let (mut sweep, mut effects) = (request.sweep(caller, view.head.seq), Effects::default());
    let preview_id = cursor(&sweep.basis(&view.rulebook), &sweep.as_of);
    let mut trial = view.trial();
    while !sweep.is_done() {
        let command = sweep.next_step(&mut view, Id(0), &mut effects).await?;
        effects.add(&trial.decide(&mut view.conn, command).await?);
        trial.forget();
    }
    Ok(Preview { preview_id, effects })
}

pub async fn start(app: &Arc<App>, caller: Caller, request: RepairRequest) -> Result<Repair> {
    check_note(&request.note)?;
    app.write(move |tx| {
        Box::pin(async move {
            let mut sweep = request.sweep(&caller, tx.head().seq);
            let previewed =
                Paging { cursor: request.preview_id.clone(), limit: None }.key::<u64>(&sweep.basis(&tx.rulebook));
            let previewed = previewed.or(Err(Error::Conflict(
                "preview_id: the policy, the catalog, the zone rules or the request differ from that preview's; \
                 preview again"
                    .into(),
            )))?;
            sweep.as_of = previewed.unwrap_or(sweep.as_of).min(sweep.as_of);
            let RepairRequest { filter, note, override_closed, .. } = request;
            let mut repair = Repair {
                repair_id: Id(tx.head().seq + 1),
                status: RepairStatus::Running,
                filter,
                note,
                override_closed,
                actor: caller.sub,
                approved_by: None,
                started_at: tx.head().at,
                ended_at: None,
                progress: 0.0,
                error: None,
                effects: Effects::default(),
            };
            approval::start_or_propose(tx, &mut repair).await?;
            let is_bound = previewed.is_some() || repair.status == RepairStatus::Proposed;
            let job = Job { repair, sweep, bound_to: is_bound.then_some(tx.rulebook.policy.version) };
            worker::save(tx, &job).await?;
            Ok(job.repair)
        })
    })
    .await
    .inspect(|_| app.repair_started.notify_one())
}

async fn find(conn: &mut store::Conn, caller: &Caller, id: Id) -> Result<Job> {
    let job = store::repairs::get::<Job>(conn, id).await?.filter(|job| job.is_visible_to(caller));
    job.ok_or_else(|| Error::NotFound(format!("there is no repair {id}")))
}

pub async fn get(app: &App, caller: &Caller, id: Id) -> Result<Repair> {
    Ok(find(&mut app.read().await?.conn, caller, id).await?.repair)
}

#[derive(Clone, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RepairListFilter {
    pub status: Option<RepairStatus>,
}

pub async fn list(app: Arc<App>, caller: Caller, filter: RepairListFilter, paging: Paging) -> Result<Page<Repair>> {
    let (mut view, limit) = (app.read().await?, paging.limit());
    let (mut before, mut found) = (Some(paging.key("repairs")?.unwrap_or(Id(i64::MAX as u64))), Vec::new());
    while let Some(id) = before.filter(|_| found.len() <= limit) {
        let jobs: Vec<Job> =
            store::repairs::before(&mut view.conn, id, filter.status.map(<&str>::from), limit + 1).await?;
        before = jobs.get(limit).map(|last| last.repair.repair_id);
        found.extend(jobs.into_iter().filter(|job| job.is_visible_to(&caller)).map(|job| job.repair));
    }
    Ok(Page::cut(found, limit, "repairs", |last| last.repair_id))
}

/// Stops it between two steps. What it has done stays, and every line is either repaired or untouched.
pub async fn cancel(app: &Arc<App>, caller: Caller, id: Id) -> Result<Repair> {
    app.write(move |tx| {
        Box::pin(async move {
            let mut job = find(&mut tx.conn, &caller, id).await?;
            match job.repair.status {
                RepairStatus::Proposed | RepairStatus::Running => {
                    worker::end(tx, &mut job, RepairStatus::Cancelled, &caller.sub).await?
                }
                RepairStatus::Cancelled => {}
                _ => return Err(Error::Conflict(format!("repair {id} has already ended"))),
            }
            Ok(job.repair)
        })
    })
    .await
}
