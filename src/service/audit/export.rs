//! The whole log as a stream, for an auditor to verify elsewhere.

use std::sync::Arc;

use futures_util::{Stream, stream};

use super::reads;
use crate::{
    log::{EntryKind, Part},
    service::{App, Result, access::Caller},
    store::transcripts::Transcripts,
};

/// The export ends with its own entry, or soon after it.
pub async fn export(app: Arc<App>, caller: Caller) -> Result<impl Stream<Item = Result<Vec<u8>>>> {
    caller.require_unconfined("an export, which holds the whole chain,")?;
    reads::record(&app, Some(&caller), EntryKind::Export, "the whole log was exported".into()).await?;
    let transcripts = Transcripts::until(app.read().await?.head.seq);
    Ok(stream::try_unfold((app, transcripts), async |(app, mut transcripts)| {
        // A connection for each stretch, so that a slow download holds none.
        let parts = transcripts.more(&mut *app.db.reader().await?).await?;
        let mut lines = Vec::with_capacity(parts.iter().map(Part::size).sum::<usize>() * 5 / 4);
        parts.iter().for_each(|part| part.write(&mut lines));
        Ok((!parts.is_empty()).then_some((lines, (app, transcripts))))
    }))
}
