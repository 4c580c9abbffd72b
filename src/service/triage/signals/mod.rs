//! Gathers what the signals are worked out from.

pub mod evidence;
mod missing_feeds;
mod phantoms;
pub mod survey;

use std::{ops::RangeInclusive, sync::Arc};

use foldhash::HashSet;
use itertools::Itertools;
use serde::Serialize;
use strum::IntoEnumIterator;
use utoipa::ToSchema;

use super::dead_letters::{DeadLetterFilter, text};
use crate::{
    log::{DisputeKey, DisputeStatus, Metric, Pair},
    model::Stream,
    service::{
        App, Result, View,
        access::Caller,
        filters::{Period, days},
        now,
        paging::{Page, Paging},
    },
    store,
    time::Day,
};
use survey::{LOOK_BACK_DAYS, Signal, SignalName, Survey};

const USUAL_WINDOW_DAYS: i32 = 14;

#[derive(Serialize, ToSchema)]
pub struct Signals {
    /// Fiscal days, inclusive.
    pub from: Day,
    pub to: Day,
    /// Firing ones first. Each signal has at least one row, and `missing_feed` one for each feed that is expected.
    pub items: Vec<Signal>,
    #[schema(required)]
    pub next_cursor: Option<String>,
    pub has_more: bool,
}

type Key = (bool, u8, Option<String>, Option<String>, String);

fn key(row: &Signal) -> Key {
    // The sentence about a feed changes from one page to the next.
    let last = row.feed.as_ref().unwrap_or(&row.detail);
    (!row.fires, row.signal as u8, row.node.clone(), row.partner.clone(), last.clone())
}

pub async fn page(app: &App, caller: &Caller, period: &Period, paging: &Paging) -> Result<Signals> {
    let after: Option<Key> = paging.key("signals")?;
    let mut view = app.read().await?;
    let surveyed = survey(&mut view, caller, period).await?;
    let (from, to) = surveyed.window.clone().into_inner();
    let mut rows = name_suspects(&mut view, caller, surveyed).await?;
    rows.retain(|row| Some(key(row)) > after);
    rows.sort_by_cached_key(key);
    let Page { items, next_cursor, has_more } = Page::cut(rows, paging.limit(), "signals", key);
    Ok(Signals { from, to, items, next_cursor, has_more })
}

/// A page without its window, for streaming.
pub async fn list(app: Arc<App>, caller: Caller, period: Period, paging: Paging) -> Result<Page<Signal>> {
    let Signals { items, next_cursor, has_more, .. } = page(&app, &caller, &period, &paging).await?;
    Ok(Page { items, next_cursor, has_more })
}

pub struct Surveyed {
    window: RangeInclusive<Day>,
    pub signals: Vec<Signal>,
    dead_letters: Vec<(DisputeKey, i64)>,
}

pub async fn survey(view: &mut View, caller: &Caller, period: &Period) -> Result<Surveyed> {
    let last = match period.to {
        Some(to) => to,
        None => view.last_day(caller).await?.unwrap_or(now().utc_day()),
    };
    let first = period.from.unwrap_or(last - (USUAL_WINDOW_DAYS - 1));
    let end = period.to.unwrap_or(last.max(now().utc_day()).max(first));
    let (window, looking_back, scope) = (first..=end, first - LOOK_BACK_DAYS, caller.scope());
    let in_window = [Metric::AcrossMidnight, Metric::LocalDaySkew, Metric::TroubledKey];
    let mut tallies = view.tallies(scope, &in_window, window.clone()).await?;
    tallies.extend(view.tallies(scope, &[Metric::Compared], looking_back..=end).await?);
    tallies.extend(view.tallies(scope, &[Metric::Received], days(Some(first), None)).await?);
    let (stream, day_from, day_to) = (Some(Stream::Inventory), Some(looking_back), Some(end));
    let filter = DeadLetterFilter { stream, day_from, day_to, ..DeadLetterFilter::default() };
    let dead_letters = view.count_dead_letters(caller, &filter).await?;

    let rulebook = view.rulebook.clone();
    let mut survey = Survey::new(tallies, &dead_letters, window.clone(), &rulebook.policy);
    for (change, pairs) in survey.bursts() {
        for (pair, day, count) in store::dead_letters::count_around(&mut view.conn, change, scope).await? {
            if pairs.contains(&pair) {
                survey.add_in_change_hour(pair, day, count);
            }
        }
    }
    let mut signals = survey.signals();
    signals.extend(phantoms::signals(view, caller, &window).await?);
    signals.extend(missing_feeds::signals(view, caller).await?);
    let measured = SignalName::iter().filter(|name| *name != SignalName::MissingFeed);
    let silent = measured.filter(|name| signals.iter().all(|it| it.signal != *name)).collect_vec();
    signals.extend(silent.into_iter().map(|name| survey.quiet(name)));
    Ok(Surveyed { window, signals, dead_letters })
}

/// The node that is held most is not always the one at fault: a trusted node with the wrong zone wins.
async fn name_suspects(view: &mut View, caller: &Caller, surveyed: Surveyed) -> Result<Vec<Signal>> {
    let Surveyed { window, mut signals, mut dead_letters } = surveyed;
    let mut climbing = signals.iter_mut().filter(|signal| signal.node_to_fix.is_some()).collect_vec();
    let pairs: HashSet<_> = climbing.iter().map(|signal| (signal.node.clone(), signal.partner.clone())).collect();
    dead_letters.retain(|(DisputeKey { day, heading, .. }, _)| {
        let Pair(node, partner) = heading.pair();
        heading.status == DisputeStatus::Open && window.contains(day) && pairs.contains(&(text(&node), text(&partner)))
    });
    for cause in view.causes(caller, &dead_letters).await?.iter().filter(|cause| cause.suspect_node.is_some()) {
        for signal in climbing.iter_mut().filter(|it| (&it.node, &it.partner) == (&cause.node, &cause.partner)) {
            signal.node_to_fix.clone_from(&cause.suspect_node);
            signal.detail = format!("{}: {}", signal.detail, cause.diagnosis);
        }
    }
    Ok(signals)
}
