//! What is booked, now or as of an earlier point of the audit.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::{
    rates::{self, PricedMovement},
    walk::{Ledger, Place, START},
};
use crate::{
    model::{Id, Quantity},
    service::{
        App, Error, Result, View,
        access::Caller,
        paging::{Page, Paging},
    },
    store,
    time::{Day, Instant},
};

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct MovementFilter {
    pub movement_id: Option<Id>,
    pub sku_id: Option<String>,
    pub asn_id: Option<String>,
    pub event_type: Option<String>,
    pub quantity: Option<Quantity>,
    pub receiving_entity: Option<String>,
    pub winner_node: Option<String>,
    pub fiscal_day: Option<Day>,
    /// Inclusive.
    pub fiscal_day_from: Option<Day>,
    /// Inclusive.
    pub fiscal_day_to: Option<Day>,
    pub event_ts: Option<Instant>,
    /// Inclusive.
    pub event_ts_from: Option<Instant>,
    /// Exclusive.
    pub event_ts_before: Option<Instant>,
    pub instant_key: Option<Instant>,
    /// Inclusive.
    pub instant_key_from: Option<Instant>,
    /// Exclusive.
    pub instant_key_before: Option<Instant>,
    /// The ledger as it stood once this audit entry was committed.
    pub as_of_seq: Option<u64>,
    /// The ledger as it stood at this time.
    pub as_of: Option<Instant>,
}

/// A point of the log. Every page of one listing reads the ledger as of the same point.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Position {
    pub seq: u64,
    pub changes: u64,
}

impl View {
    pub async fn position(&mut self, seq: Option<u64>, time: Option<Instant>) -> Result<Position> {
        let act = match (seq, time) {
            (None, None) => return Ok(Position { seq: self.head.seq, changes: self.head.changes }),
            (Some(seq), None) => store::log::act_holding(&mut self.conn, seq.min(self.head.seq)).await?,
            (None, Some(time)) => store::log::last_act_until(&mut self.conn, time).await?,
            _ => return Err(Error::Malformed("as_of_seq and as_of: give only one of them".into())),
        };
        let position = act.map(|act| Position { seq: act.last_seq, changes: act.last_change }).unwrap_or_default();
        Ok(Position { seq: position.seq.min(self.head.seq), changes: position.changes.min(self.head.changes) })
    }

    /// Where a listing of the ledger goes on, or starts.
    pub async fn resume(&mut self, paging: &Paging, list: &str, filter: &MovementFilter) -> Result<(Position, Place)> {
        match paging.key::<(Position, Place)>(list)? {
            Some((Position { seq, changes }, _)) if seq > self.head.seq || changes > self.head.changes => {
                Err(super::changes::ahead_of_the_log())
            }
            Some(cursor) => Ok(cursor),
            None => Ok((self.position(filter.as_of_seq, filter.as_of).await?, START)),
        }
    }
}

pub async fn list(
    app: Arc<App>,
    caller: Caller,
    filter: MovementFilter,
    paging: Paging,
) -> Result<Page<PricedMovement>> {
    let (mut view, limit) = (app.read().await?, paging.limit());
    let (position, after) = view.resume(&paging, "movements", &filter).await?;
    let (mut ledger, mut found) = (Ledger::new(&caller, filter, position, after), Vec::new());
    while found.len() <= limit
        && let Some(more) = ledger.step(&mut view, limit + 1 - found.len()).await?
    {
        found.extend(more);
    }
    let mut page = Page::cut(found, limit, "movements", |(place, _)| (position, *place));
    let movements = page.items.drain(..).map(|(_, movement)| movement).collect();
    Ok(page.with(rates::price(&mut view, movements, position.seq).await?))
}
