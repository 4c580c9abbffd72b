//! What became of each fiscal day's reports.

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    log::{DisputeStatus, Metric},
    model::Stream,
    service::{
        App, Result,
        access::Caller,
        filters::{Period, days},
        paging::{Page, Paging},
        triage::dead_letters::DeadLetterFilter,
    },
    time::Day,
};

/// One fiscal day's movements and inventory dead letters.
#[derive(Default, Serialize, ToSchema)]
pub struct DayOutcome {
    pub day: Day,
    pub booked: i64,
    pub open: i64,
    pub cleared: i64,
    pub resolved: i64,
}

pub async fn list(app: Arc<App>, caller: Caller, period: Period, paging: Paging) -> Result<Page<DayOutcome>> {
    let day_from = period.from.max(paging.key::<Day>("outcomes")?.map(|last| Day(last.0.saturating_add(1))));
    let (mut view, mut outcomes) = (app.read().await?, BTreeMap::<Day, DayOutcome>::new());
    for (key, sum) in view.tallies(caller.scope(), &[Metric::Booked], days(day_from, period.to)).await? {
        outcomes.entry(key.day).or_default().booked += sum.count;
    }
    let filter =
        DeadLetterFilter { stream: Some(Stream::Inventory), day_from, day_to: period.to, ..Default::default() };
    for (key, count) in view.count_dead_letters(&caller, &filter).await? {
        let outcome = outcomes.entry(key.day).or_default();
        *match key.heading.status {
            DisputeStatus::Open => &mut outcome.open,
            DisputeStatus::Cleared => &mut outcome.cleared,
            DisputeStatus::Resolved => &mut outcome.resolved,
        } += count;
    }
    let outcomes = outcomes.into_iter().map(|(day, outcome)| DayOutcome { day, ..outcome }).collect();
    Ok(Page::cut(outcomes, paging.limit(), "outcomes", |last| last.day))
}
