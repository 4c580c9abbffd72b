//! The feed that an ERP posts from.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant as Deadline, timeout_at};
use utoipa::{IntoParams, ToSchema};

use super::rates::{self, PricedMovement};
use crate::{
    log::{Change, ChangeKind, Hash, Movement, Tag},
    model::Id,
    service::{
        App, Error, Result, View,
        access::Caller,
        filters::passes,
        paging::{Page, Paging, cursor},
        scan::Scan,
    },
    store::{self, pages::PageTable},
};

/// How soon a long poll notices another replica's commit.
const POLL_EVERY: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ChangeFilter {
    /// A movement that is amended out of this entity shows as `WITHDRAWN`, and one amended into it as `BOOKED`.
    #[serde(alias = "entity")]
    pub receiving_entity: Option<String>,
    /// If there is no change yet, wait up to this many seconds for one.
    #[param(maximum = 60)]
    pub wait: Option<u8>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Change)]
pub struct FeedChange {
    /// Rises in commit order, and is never given out twice.
    pub change: u64,
    /// Resumes the feed after this change.
    pub cursor: String,
    pub kind: ChangeKind,
    /// For `WITHDRAWN`, the movement as it was booked.
    pub movement: PricedMovement,
    /// For `AMENDED`, what it replaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<PricedMovement>,
}

/// A place in the feed, tied to the chain. After a restore the same numbers are given out again for other changes.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Bookmark {
    change: u64,
    seq: u64,
    hash: [u8; 8],
}

impl Bookmark {
    fn new(change: u64, seq: u64, hash: &Hash) -> Self {
        Self { change, seq, hash: std::array::from_fn(|at| hash[at]) }
    }

    async fn is_of_this_log(&self, view: &mut View) -> Result<bool> {
        let act = store::log::act_holding(&mut view.conn, self.seq.min(view.head.seq)).await?;
        Ok(act.map_or(Hash::default(), |act| act.hash).starts_with(&self.hash))
    }
}

pub fn ahead_of_the_log() -> Error {
    Error::Conflict("cursor: it is not a place in this log, so the database was restored or is another one".into())
}

/// The page always has a cursor, so that a consumer can keep it and come back.
pub async fn list(app: Arc<App>, caller: Caller, filter: ChangeFilter, mut paging: Paging) -> Result<Page<FeedChange>> {
    let wait = filter.wait.unwrap_or(0);
    if wait > 60 {
        return Err(Error::Malformed("wait: at most 60 seconds".into()));
    }
    let deadline = Deadline::now() + Duration::from_secs(wait.into());
    loop {
        let committed = app.writer.next_commit();
        let page = read(&app, &caller, &filter, &paging).await?;
        if !page.items.is_empty() || Deadline::now() >= deadline || app.stopping.is_cancelled() {
            return Ok(page);
        }
        paging.cursor = page.next_cursor;
        let _ = timeout_at(deadline.min(Deadline::now() + POLL_EVERY), committed).await;
    }
}

async fn read(app: &App, caller: &Caller, filter: &ChangeFilter, paging: &Paging) -> Result<Page<FeedChange>> {
    let (mut view, limit) = (app.read().await?, paging.limit());
    let bookmark: Bookmark = paging.key("changes")?.unwrap_or_default();
    let after = bookmark.change;
    if after > view.head.changes || !bookmark.is_of_this_log(&mut view).await? {
        return Err(ahead_of_the_log());
    }
    let entity = filter.receiving_entity.as_deref();
    let is_visible = |movement: &Movement| {
        caller.sees(&movement.receiving_entity) && passes(entity, movement.receiving_entity.as_str())
    };
    let mut scan = Scan::new(PageTable::Changes, caller.scope(), after + 1, view.head.changes);
    scan.tag(entity.map(Tag::Entity));
    scan.field("receiving_entity", entity);
    let concerns = |change: &Change| is_visible(&change.movement) || change.previous.as_deref().is_some_and(is_visible);
    let mut found = scan.take(&mut view.conn, limit + 1, concerns).await?;
    let has_more = found.len() > limit;
    found.truncate(limit);
    let acts: Vec<Id> = found.iter().map(|(act, _)| *act).dedup().collect();
    let hashes: HashMap<Id, Hash> = store::log::hashes(&mut view.conn, &acts).await?.into_iter().collect();
    let mark = |act: Id, change| Bookmark::new(change, act.0, hashes.get(&act).unwrap_or(&Hash::default()));
    let last = found.last().map_or(bookmark, |(act, change)| mark(*act, change.change));
    // Past changes that the filter left out, so that the next request need not look at them again.
    let is_behind = !has_more && last.change < view.head.changes;
    let last = if is_behind { Bookmark::new(view.head.changes, view.head.seq, &view.head.hash) } else { last };

    let (mut changes, mut movements) = (Vec::new(), Vec::new());
    for (act, Change { change, kind, movement, previous, .. }) in found {
        let (kind, movement, previous) = match previous {
            Some(previous) if !is_visible(&movement) => (ChangeKind::Withdrawn, *previous, None),
            Some(previous) if !is_visible(&previous) => (ChangeKind::Booked, movement, None),
            previous => (kind, movement, previous),
        };
        changes.push((mark(act, change), kind));
        movements.push(movement);
        movements.extend(previous.map(|previous| *previous));
    }
    let until = view.head.seq;
    let mut priced = rates::price(&mut view, movements, until).await?.into_iter();
    let items = changes.into_iter().filter_map(|(mark, kind)| {
        let (movement, previous) = (priced.next()?, (kind == ChangeKind::Amended).then(|| priced.next()).flatten());
        Some(FeedChange { change: mark.change, cursor: cursor("changes", &mark), kind, movement, previous })
    });
    Ok(Page { items: items.collect(), next_cursor: Some(cursor("changes", &last)), has_more })
}
