//! The signal `missing_feed`. It is about now, whatever days are asked for.

use super::survey::{Signal, SignalName};
use crate::{
    service::{Result, View, access::Caller, uploads::feeds},
    time::{SECOND, span_in_words},
};

pub async fn signals(view: &mut View, caller: &Caller) -> Result<Vec<Signal>> {
    let statuses = feeds::statuses(view, caller, |_, feed| feed.expected_every_s.is_some()).await?;
    let signals = statuses.into_iter().map(|status| {
        let (quiet, expected) = (status.quiet_for_s.unwrap_or(0), i64::from(status.expected_every_s.unwrap_or(0)));
        let [quiet_words, expected_words] = [quiet, expected].map(|seconds| span_in_words(seconds * SECOND));
        let finding = match status.last_received_at {
            Some(_) => format!("last sent {quiet_words} ago"),
            None => format!("has sent nothing in the {quiet_words} since it was set up"),
        };
        let detail = format!("feed {} {finding}, and is expected every {expected_words}", status.feed);
        let filter = form_urlencoded::Serializer::new(String::new()).append_pair("feed", &status.feed).finish();
        Signal {
            signal: SignalName::MissingFeed,
            node: None,
            partner: None,
            feed: Some(status.feed),
            value: quiet as f64,
            threshold: expected as f64,
            fires: status.silent,
            expected: false,
            node_to_fix: None,
            detail,
            count: 0,
            evidence: format!("/v1/uploads?{filter}"),
            by_utc_hour: None,
        }
    });
    Ok(signals.collect())
}
