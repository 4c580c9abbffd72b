//! Puts reads of the audit, and refusals of them, into the audit, without letting anyone flood it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use foldhash::{HashMap, HashSet};

use crate::{
    log::{Entry, EntryKind},
    service::{App, Result, access::Caller},
    writer::CommitMode,
};

const WINDOW: Duration = Duration::from_secs(60);
/// Different requests that are listed for one caller in one window. The rest are counted by route.
const MOST_IN_A_WINDOW: usize = 30;
const NO_TOKEN: &str = "(no valid token)";

/// A request for the audit, and how it ended.
pub struct Access<'a> {
    pub caller: Option<&'a Caller>,
    /// As in `/v1/audit/epcis-events/{id}`: one of the service's own texts.
    pub route: &'a str,
    /// The path and the query without its cursor, so that paging through one answer is one read.
    pub request: &'a str,
    /// The status, if it was refused.
    pub refused_with: Option<u16>,
}

#[derive(Default)]
pub struct RecentReads(Mutex<Window>);

#[derive(Default)]
struct Window {
    /// By actor.
    listed: HashMap<String, HashSet<String>>,
    /// By actor, route and refusal.
    unlisted: BTreeMap<(String, String, Option<u16>), u64>,
}

impl RecentReads {
    fn window(&self) -> MutexGuard<'_, Window> {
        self.0.lock().expect("no one panics while holding it")
    }
}

impl Window {
    /// False if the access needs no entry of its own.
    fn lists(&mut self, actor: &str, sentence: &str, access: &Access) -> bool {
        let listed = self.listed.entry(actor.into()).or_default();
        let is_repeat = listed.contains(sentence);
        // Without a token only the route is listed, and routes are few.
        if !is_repeat && (listed.len() < MOST_IN_A_WINDOW || access.caller.is_none()) {
            return listed.insert(sentence.into());
        }
        if !is_repeat || access.refused_with.is_some() {
            *self.unlisted.entry((actor.into(), access.route.into(), access.refused_with)).or_default() += 1;
        }
        false
    }
}

fn entry(request: &str, refused_with: Option<u16>, more: &str) -> Entry {
    match refused_with {
        Some(status) => Entry::note(EntryKind::Refusal, format!("{request} was refused with {status}{more}")),
        None => Entry::note(EntryKind::Read, format!("{request}{more}")),
    }
}

pub async fn record(app: &Arc<App>, access: Access<'_>) -> Result<()> {
    // Nothing that a stranger typed may reach the permanent log.
    let (actor, request) = access.caller.map_or((NO_TOKEN, access.route), |caller| (&caller.sub, access.request));
    let entry = entry(&request[..request.floor_char_boundary(1000)], access.refused_with, "");
    let sentence = entry.detail.clone().unwrap_or_default();
    if !app.recent_reads.window().lists(actor, &sentence, &access) {
        return Ok(());
    }
    let forget = |_: &_| _ = app.recent_reads.window().listed.get_mut(actor).map(|listed| listed.remove(&sentence));
    note(app, actor, entry).await.inspect_err(forget)
}

pub async fn note(app: &Arc<App>, actor: &str, entry: Entry) -> Result<()> {
    let (writer, actor) = (app.writer.clone(), actor.to_owned());
    let write = async move {
        writer.write(CommitMode::Shared, |tx| Box::pin(async move { Ok(tx.note(&actor, entry).await?) })).await
    };
    app.detached(write).await.map(drop)
}

/// Starts a new window, and records how many requests the last one left out.
pub async fn record_counts(app: &Arc<App>) {
    let Window { unlisted, .. } = std::mem::take(&mut *app.recent_reads.window());
    for (key, count) in unlisted {
        let (actor, route, refused_with) = &key;
        if note(app, actor, entry(route, *refused_with, &format!("; further requests: {count}"))).await.is_err() {
            *app.recent_reads.window().unlisted.entry(key).or_default() += count;
        }
    }
}

pub async fn keep_counting(app: Arc<App>) {
    while app.stopping.run_until_cancelled(tokio::time::sleep(WINDOW)).await.is_some() {
        record_counts(&app).await;
    }
}
