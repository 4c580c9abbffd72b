//! Keeps the tail of appended counts short, and reads counts that are up to date.

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use super::{App, Result, View, access::Caller};
use crate::{
    audit::{Metric, Sum, TallyKey},
    store,
    time::{Day, Instant},
};

pub async fn keep_folding(app: Arc<App>) {
    let rounds = async {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let round = app.bounded(async { Ok(store::tallies::fold(&mut *app.db.reader().await?).await?) });
            if let Err(error) = round.await {
                tracing::debug!(%error, "the tallies were not folded");
            }
        }
    };
    app.stopping.run_until_cancelled(rounds).await;
}

/// The days between two optional, inclusive bounds.
pub fn days(from: Option<Day>, to: Option<Day>) -> RangeInclusive<Day> {
    from.unwrap_or(Instant::MIN.utc_day())..=to.unwrap_or(Instant::MAX.utc_day())
}

impl View {
    pub(super) async fn tallies(
        &mut self,
        caller: &Caller,
        metrics: &[Metric],
        days: RangeInclusive<Day>,
    ) -> Result<Vec<(TallyKey, Sum)>> {
        store::tallies::fold(&mut self.link).await?;
        Ok(store::tallies::read(&mut self.link, metrics, days, caller.scope()).await?)
    }
}
