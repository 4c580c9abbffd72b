//! When each feed was last heard from, and whether that is too long ago.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    policy::Feed,
    service::{
        App, Result, View,
        access::Caller,
        admin::reach::Reach,
        now,
        paging::{NoFilter, Page, Paging},
    },
    store,
    time::{Instant, SECOND},
};

#[derive(Serialize, ToSchema)]
pub struct FeedStatus {
    pub feed: String,
    #[schema(required)]
    pub expected_every_s: Option<u32>,
    #[schema(required)]
    pub last_received_at: Option<Instant>,
    /// Since its last batch, or, if none has come, since the policy began to expect it.
    #[schema(required)]
    pub quiet_for_s: Option<i64>,
    /// It has been quiet for longer than `expected_every_s`.
    pub silent: bool,
}

/// In the order of their names. A confined token gets those that it may see in the policy.
pub async fn statuses(
    view: &mut View,
    caller: &Caller,
    wanted: impl Fn(&str, &Feed) -> bool,
) -> Result<Vec<FeedStatus>> {
    let mut document = view.rulebook.policy.document.clone();
    document.feeds.retain(|name, feed| wanted(name, feed));
    if document.feeds.is_empty() {
        return Ok(Vec::new());
    }
    let mut statuses = Vec::new();
    for (name, feed) in Reach::of(view, caller).await?.visible(document).feeds {
        let (last_received_at, expected_since) = store::uploads::feed_times(&mut view.conn, &name).await?;
        let quiet_for = last_received_at.or(expected_since).map(|since| (now() - since).max(0));
        statuses.push(FeedStatus {
            feed: name,
            expected_every_s: feed.expected_every_s,
            last_received_at,
            quiet_for_s: quiet_for.map(|span| span / SECOND),
            silent: quiet_for.zip(feed.expected_every_s).is_some_and(|(span, most)| span > i64::from(most) * SECOND),
        });
    }
    Ok(statuses)
}

pub async fn list(app: Arc<App>, caller: Caller, _: NoFilter, paging: Paging) -> Result<Page<FeedStatus>> {
    let after: Option<String> = paging.key("feeds")?;
    let found = statuses(&mut app.read().await?, &caller, |name, _| Some(name) > after.as_deref()).await?;
    Ok(Page::cut(found, paging.limit(), "feeds", |status| status.feed.clone()))
}
