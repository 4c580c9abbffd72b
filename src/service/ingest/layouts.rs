//! Tells a sender how its own file is laid out, since only the policy knows the feed.

use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::feed_named;
use crate::{
    intake::{Body, Probe},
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
    Ok(compute(head.len() / 200, || Body::decode(head, content_type, false)?.probe(options.stream, feed))?)
}
