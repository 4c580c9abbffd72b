//! Tells a sender how its own file is laid out, since only the policy knows the feed.

use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::{Submission, draft_feed, feed_named};
use crate::{
    intake::{Body, Format, Preview, Probe, Refusal},
    model::Stream,
    service::{App, Result},
    store::compute,
};

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LayoutOptions {
    /// Without it, the stream whose fields the file has.
    pub stream: Option<Stream>,
    /// A layout from the policy's `feeds`.
    pub feed: Option<String>,
}

pub async fn probe(app: &App, options: &LayoutOptions, content_type: &str, head: &[u8]) -> Result<Probe> {
    let rulebook = app.read().await?.rulebook;
    let feed = feed_named(&rulebook.policy, options.feed.as_deref())?;
    Ok(compute(head.len() / 10, || Body::decode(head, content_type, false)?.probe(options.stream, feed))?)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PreviewOptions {
    /// Without it, the stream whose fields the file has, and else inventory.
    stream: Option<Stream>,
    /// A layout from the policy's `feeds`.
    feed: Option<String>,
    /// A feed that is not in the policy yet, as JSON.
    draft_feed: Option<String>,
}

pub async fn preview(app: &App, options: &PreviewOptions, sent: &Submission) -> Result<Preview> {
    let (rulebook, draft) = (app.read().await?.rulebook, draft_feed(options.draft_feed.as_deref())?);
    let feed = draft.as_ref().or(feed_named(&rulebook.policy, options.feed.as_deref())?);
    Ok(compute(sent.likely_records(), || {
        let body = match Body::decode(&sent.body, &sent.content_type, sent.gzipped) {
            // Whoever looks at a file need not know its format, and CSV is the one that its bytes do not show.
            Err(Refusal::Unsupported(_)) => {
                let parameters = sent.content_type.split_once(';').map_or("", |(_, parameters)| parameters);
                Body::decode(&sent.body, &format!("{};{parameters}", Format::Csv.media_type()), sent.gzipped)
            }
            body => body,
        };
        body?.preview(options.stream, feed)
    })?)
}
