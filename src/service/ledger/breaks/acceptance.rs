//! A person says why breaks are as they should be.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    engine::Command,
    log::{Action, Change},
    model::{Id, LineId, Objection, quoted},
    service::{App, Error, Result, access::Caller, scan::Scan, triage::rulings::check_note},
    store::pages::PageTable,
    writer,
};

const MOST_AT_ONCE: usize = 1000;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"break_ids": ["1042-9f2c4e71a0b3d586"], "note": "the supplier credited it"}))]
pub struct AcceptanceRequest {
    #[schema(min_items = 1, max_items = 1000)]
    pub break_ids: Vec<String>,
    pub note: String,
}

#[derive(Serialize, ToSchema)]
pub struct Acceptance {
    pub accepted: usize,
    /// The first of the audit entries that record it.
    pub seq: Id,
}

pub(super) fn break_id(change: u64, digest: u64) -> String {
    format!("{change}-{digest:016x}")
}

fn parts_of(break_id: &str) -> Option<(u64, u64)> {
    let (change, digest) = break_id.split_once('-')?;
    Some((change.parse::<Id>().ok()?.0, u64::from_str_radix(digest, 16).ok()?))
}

/// All of them are accepted, or none.
pub async fn accept(app: &Arc<App>, caller: Caller, request: AcceptanceRequest) -> Result<Acceptance> {
    let AcceptanceRequest { break_ids, note } = request;
    check_note(&note)?;
    if !(1..=MOST_AT_ONCE).contains(&break_ids.len()) || !break_ids.iter().all_unique() {
        return Err(Error::Invalid("break_ids: give 1 to 1,000 breaks, each once".into()));
    }
    let (mut view, mut breaks) = (app.read().await?, Vec::new());
    for id in &break_ids {
        let unknown = || Error::Invalid(format!("break_ids: there is no break {}", quoted(id)));
        let (change, digest) = parts_of(id).ok_or_else(unknown)?;
        let mut scan = Scan::new(PageTable::Changes, caller.scope(), change, change.min(view.head.changes));
        let (_, Change { movement, .. }) = scan.take(&mut view.conn, 1, |_| true).await?.pop().ok_or_else(unknown)?;
        breaks.push((LineId::new(&movement.sku_id, &movement.asn_id), digest));
    }
    drop(view);
    let command = Command::new(&caller.sub, &caller.entities, Action::AcceptBreaks { breaks, note });
    app.write(move |tx| {
        Box::pin(async move {
            match tx.execute(command).await {
                Ok(act) => Ok(Acceptance { accepted: break_ids.len(), seq: act.act }),
                Err(writer::Error::Refused(Objection::Changed)) => Err(Error::Conflict(
                    "break_ids: one of these breaks has changed, cleared or been accepted; list them again".into(),
                )),
                Err(error) => Err(error.into()),
            }
        })
    })
    .await
}
