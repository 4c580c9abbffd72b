//! Puts reads of the audit, and refusals of them, into the audit, without letting anyone flood it.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant as Stopwatch},
};

use foldhash::{HashMap, HashSet};

use crate::{
    log::{Entry, EntryKind},
    service::{App, Result, access::Caller},
    writer::CommitMode,
};

const WINDOW: Duration = Duration::from_secs(60);
/// Different requests that are recorded for one actor in one window. The last entry says that more were left out.
const MOST_IN_A_WINDOW: usize = 30;
const NO_TOKEN: &str = "(no valid token)";

#[derive(Default)]
pub struct RecentReads(Mutex<Window>);

#[derive(Default)]
struct Window {
    opened: Option<Stopwatch>,
    recorded: HashMap<String, HashSet<String>>,
}

impl RecentReads {
    fn with<T>(&self, actor: &str, act: impl FnOnce(&mut HashSet<String>) -> T) -> T {
        let mut window = self.0.lock().expect("no one panics while holding it");
        if window.opened.is_none_or(|opened| opened.elapsed() > WINDOW) {
            *window = Window { opened: Some(Stopwatch::now()), ..Window::default() };
        }
        act(window.recorded.entry(actor.into()).or_default())
    }
}

/// `request` says what was asked for, without its cursor, so that paging through one answer is one read.
pub async fn record(app: &Arc<App>, caller: Option<&Caller>, kind: EntryKind, request: String) -> Result<()> {
    let actor = caller.map_or(NO_TOKEN, |caller| &caller.sub).to_owned();
    let is_new = |seen: &mut HashSet<String>| seen.len() < MOST_IN_A_WINDOW && seen.insert(request.clone());
    let (is_new, seen) = app.recent_reads.with(&actor, |seen| (is_new(seen), seen.len()));
    if !is_new && kind != EntryKind::Export {
        return Ok(());
    }
    let more = if seen == MOST_IN_A_WINDOW { "; this actor's further reads in this minute are not listed" } else { "" };
    let entry = Entry::note(kind, format!("{request}{more}"));
    let (writer, by) = (app.writer.clone(), actor.clone());
    let write = async move {
        writer.write(CommitMode::Shared, |tx| Box::pin(async move { Ok(tx.note(&by, entry).await?) })).await
    };
    app.detached(write).await.map(drop).inspect_err(|_| _ = app.recent_reads.with(&actor, |seen| seen.remove(&request)))
}
