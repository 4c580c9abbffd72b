//! Takes back a mistaken ruling, under the same approval and closed-period rules.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use serde::Deserialize;
use utoipa::ToSchema;

use super::{Request, RulingCounts, carry_out, check_standing};
use crate::{
    log::{Act, Action, Decided, DisputeStatus, Undoing},
    model::{Id, LineId},
    service::{App, Error, Result, View, access::Caller, triage::dead_letters},
    store::{self, Conn, dead_letters::DeadLetter},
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
        if letter.dispute.status != DisputeStatus::Resolved || letter.dispute.line.is_none() {
            return Err(Error::Conflict("only an inventory entry that a ruling resolved can be reopened".into()));
        }
        check_standing(&letter, caller, self.revision, DisputeStatus::Resolved)?;
        let Self { revision: ruling, ref note, override_closed, .. } = *self;
        let undoing = Undoing { ruling, dlq_id, note: note.clone(), override_closed, proposed_by: None };
        Ok((letter, Decided::Undoing(undoing)))
    }
}

impl View {
    /// The acts that took back the rulings on these entries, by entry. Each is on its entry's line.
    pub async fn undoings(&mut self, letters: &[DeadLetter]) -> Result<HashMap<Id, Act>> {
        let resolved = letters.iter().filter(|letter| letter.dispute.status == DisputeStatus::Resolved);
        let ruled = resolved.filter_map(|it| Some((it.dispute.line.as_ref()?.canonical(), it.revision))).collect_vec();
        let Some(first) = ruled.iter().map(|(_, ruling)| *ruling).min() else { return Ok(HashMap::default()) };
        let lines: Vec<&LineId> = ruled.iter().map(|(line, _)| line).collect();
        let places = self.places_on(&lines).await?;
        let later = places.into_iter().filter(|(seq, act)| *seq == act.0 && *act > first).map(|(_, act)| act);
        let later = later.collect_vec();
        let undoings =
            store::log::acts(&mut self.conn, &later).await?.into_iter().filter_map(|act| match &act.action {
                Action::Undoing { undoing, .. } => Some((undoing.dlq_id, act)),
                _ => None,
            });
        Ok(undoings.collect())
    }
}
