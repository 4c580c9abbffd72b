//! Open breaks by kind and age, from the counts alone.

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;
use utoipa::{IntoParams, ToSchema};

use super::Deadlines;
use crate::{
    inventory::BreakKind,
    log::Metric,
    service::{App, Result, View, access::Caller, filters::days},
    time::Day,
};

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct BreakSummaryFilter {
    pub entity: Option<String>,
    /// Only those that date from this fiscal day or an earlier one.
    pub day_to: Option<Day>,
}

#[derive(Serialize, ToSchema)]
pub struct BreakSummary {
    /// One for each kind.
    pub items: Vec<BreakAges>,
}

/// An `unconfirmed` break is counted up to an hour after it is first listed.
#[derive(Serialize, ToSchema)]
pub struct BreakAges {
    pub kind: BreakKind,
    pub count: i64,
    pub oldest_age_days: Option<i32>,
    /// These four add up to `count`.
    pub up_to_7_days: i64,
    pub up_to_30_days: i64,
    pub up_to_90_days: i64,
    pub over_90_days: i64,
}

pub async fn summarize(app: &App, caller: &Caller, filter: &BreakSummaryFilter) -> Result<BreakSummary> {
    Ok(BreakSummary { items: app.read().await?.break_ages(caller, filter).await? })
}

impl View {
    pub async fn break_ages(&mut self, caller: &Caller, filter: &BreakSummaryFilter) -> Result<Vec<BreakAges>> {
        let (rulebook, scope) = (self.rulebook.clone(), caller.scope().narrowed_to(filter.entity.as_deref()));
        let (deadlines, mut all) = (Deadlines::now(&rulebook), Vec::new());
        let counts = self.tallies(&scope, &[Metric::OpenBreaks], days(None, filter.day_to)).await?;
        for kind in BreakKind::iter() {
            let (mut by_age, mut oldest_age_days) = ([0; 4], None);
            for (key, sum) in counts.iter().filter(|(key, _)| deadlines.are_all_due(key, kind)) {
                let age = deadlines.age(&key.entity, key.day);
                by_age[[7, 30, 90].partition_point(|limit| *limit < age)] += sum.count;
                oldest_age_days = oldest_age_days.max(Some(age));
            }
            let ([up_to_7_days, up_to_30_days, up_to_90_days, over_90_days], count) = (by_age, by_age.iter().sum());
            all.push(BreakAges {
                kind,
                count,
                oldest_age_days,
                up_to_7_days,
                up_to_30_days,
                up_to_90_days,
                over_90_days,
            });
        }
        Ok(all)
    }
}
