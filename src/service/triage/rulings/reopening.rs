//! Takes back a mistaken ruling, under the same approval and closed-period rules.

use std::sync::Arc;

use anyhow::Context;
use foldhash::HashMap;
use itertools::Itertools;
use serde::Deserialize;
use utoipa::ToSchema;

use super::{Request, RulingCounts, carry_out, check_standing};
use crate::{
    log::{Act, Decided, DisputeStatus, Entry, Filed, RuledReadings, Undoing},
    model::{Decision, Id, Scope, Status, Stream},
    service::{App, Error, Result, View, access::Caller, scan::Scan, triage::dead_letters},
    store::{self, Conn, dead_letters::DeadLetter, pages::PageTable},
    telemetry::Device,
};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"revision": "1060", "note": "picked the wrong side"}))]
pub struct UndoRequest {
    /// The resolved entry's `revision`, which is the `id` of its ruling.
    pub revision: Id,
    pub note: String,
    /// Allows it to change bookings in a closed period.
    #[serde(default)]
    pub override_closed: bool,
    /// Has it wait for a second person, also where the policy does not ask for one.
    #[serde(default)]
    pub propose: bool,
}

pub async fn reopen(
    app: &Arc<App>,
    caller: Caller,
    id: Id,
    request: UndoRequest,
    dry_run: bool,
) -> Result<RulingCounts> {
    carry_out(app, caller, Request::Reopening(id, request), dry_run).await
}

impl UndoRequest {
    pub(super) async fn on(&self, dlq_id: Id, conn: &mut Conn, caller: &Caller) -> Result<(DeadLetter, Decided)> {
        let letter = dead_letters::find(conn, caller, &[dlq_id]).await?.remove(0);
        if letter.dispute.status != DisputeStatus::Resolved {
            return Err(Error::Conflict("only an entry that a ruling resolved can be reopened".into()));
        }
        check_standing(&letter, caller, self.revision, DisputeStatus::Resolved)?;
        check_not_taken_back(conn, dlq_id).await?;
        let readings = match letter.dispute.stream {
            Stream::Telemetry => Some(ruled_readings(conn, &letter).await?.into()),
            Stream::Inventory => None,
        };
        let Self { revision: ruling, ref note, override_closed, .. } = *self;
        let undoing = Undoing { ruling, dlq_id, note: note.clone(), override_closed, proposed_by: None, readings };
        Ok((letter, Decided::Undoing(undoing)))
    }
}

pub(super) async fn check_not_taken_back(conn: &mut Conn, dlq_id: Id) -> Result<()> {
    match store::undoings::acts_on(conn, &[dlq_id]).await?.first() {
        Some(act) => Err(Error::Invalid(format!("the ruling on dead letter {dlq_id} was taken back at entry {act}"))),
        None => Ok(()),
    }
}

/// Reads it from the entries of the ruling that resolved this dead letter.
async fn ruled_readings(conn: &mut Conn, DeadLetter { dispute, revision, .. }: &DeadLetter) -> Result<RuledReadings> {
    let act = store::log::acts(conn, &[*revision]).await?.pop();
    let ruling = act.as_ref().and_then(|act| Some((act.entries, act.action.ruling()?.action)));
    let (entries, action) = ruling.with_context(|| format!("act {revision} is no ruling"))?;
    let mut scan = Scan::new(PageTable::Entries, &Scope::ALL, revision.0, revision.0 + entries - 1);
    let entries = scan.take(conn, entries as usize, |entry: &Entry| entry.record.is_some()).await?;
    let (mut entries, record) = (entries.iter().map(|(_, entry)| entry), dispute.held().record);
    let discarded = entries.clone().filter(|entry| entry.resolve_status == Some(Status::Discarded));
    let discarded = discarded.filter_map(|entry| entry.record).collect();
    let corrected = entries.find(|entry| action == Decision::Correct && entry.record == Some(record)).map(|entry| {
        let device = Device { plant: entry.source.clone(), id: entry.device_id.clone() };
        Filed { device, at: entry.event_ts.unwrap_or_default(), record }
    });
    Ok(RuledReadings { action, discarded, corrected })
}

impl View {
    /// The acts that took back the rulings on these entries, by entry.
    pub async fn undoings(&mut self, letters: &[DeadLetter]) -> Result<HashMap<Id, Act>> {
        let resolved = letters.iter().filter(|letter| letter.dispute.status == DisputeStatus::Resolved);
        let acts = store::undoings::acts_on(&mut self.conn, &resolved.map(|it| it.dispute.id).collect_vec()).await?;
        if acts.is_empty() {
            return Ok(HashMap::default());
        }
        let acts = store::log::acts(&mut self.conn, &acts).await?.into_iter().filter(|act| act.act.0 <= self.head.seq);
        Ok(acts.filter_map(|act| Some((act.action.undoing()?.dlq_id, act))).collect())
    }
}
