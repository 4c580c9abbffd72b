//! The whole log as a stream, for an auditor to verify elsewhere.

use std::sync::Arc;

use futures_util::{Stream, stream};

use super::reads;
use crate::{
    log::{Entry, EntryKind, Part},
    service::{App, Error, Result, access::Caller},
    store::{self, transcripts::Transcripts},
};

/// Without `seq_to`, the export ends with its own entry, or soon after it.
pub async fn export(app: Arc<App>, caller: Caller, seq_to: Option<u64>) -> Result<impl Stream<Item = Result<Vec<u8>>>> {
    caller.require_unconfined("an export, which holds the whole chain,")?;
    if let Some(seq) = seq_to.filter(|seq| *seq > 0) {
        let last = store::log::act_holding(&mut app.read().await?.conn, seq.min(i64::MAX as u64)).await?;
        if last.is_none_or(|act| act.last_seq != seq) {
            return Err(Error::Invalid(format!("seq_to: no act ends at entry {seq}; give the seq of a checkpoint")));
        }
    }
    let what = seq_to.map_or("the whole log".into(), |seq| format!("the log up to entry {seq}"));
    reads::note(&app, &caller.sub, Entry::note(EntryKind::Export, format!("{what} was exported"))).await?;
    let transcripts = Transcripts::until(seq_to.unwrap_or(app.read().await?.head.seq));
    Ok(stream::try_unfold((app, transcripts), async |(app, mut transcripts)| {
        // A connection for each stretch, so that a slow download holds none.
        let parts = transcripts.more(&mut *app.db.reader().await?).await?;
        let mut lines = Vec::with_capacity(parts.iter().map(Part::size).sum::<usize>() * 5 / 4);
        parts.iter().for_each(|part| part.write(&mut lines));
        Ok((!parts.is_empty()).then_some((lines, (app, transcripts))))
    }))
}
