//! Keeps the tail of appended counts short, and reads counts that are up to date.

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use super::{App, Result, View, access::Caller, filters::days, triage::dead_letters::DeadLetterFilter};
use crate::{
    log::{Counter, DisputeKey, Metric, Sum, TallyKey},
    model::Scope,
    store,
    time::Day,
};

const FOLD_EVERY: Duration = Duration::from_secs(3);
/// While batches pour in, most counts change again and many cancel out, so a later fold has less to write.
const FOLDS_PUT_OFF: usize = 3;

pub async fn keep_folding(app: Arc<App>) {
    let rounds = async {
        loop {
            for _ in 0..=FOLDS_PUT_OFF {
                tokio::time::sleep(FOLD_EVERY).await;
                if !app.writer.is_busy() {
                    break;
                }
            }
            let round = app.bounded(async { Ok(store::tallies::fold(&mut *app.db.for_writes().await?).await?) });
            if let Err(error) = round.await {
                tracing::debug!(%error, "the tallies were not folded");
            }
        }
    };
    app.stopping.run_until_cancelled(rounds).await;
}

impl View {
    /// One fold brings the counts up to this view's head.
    pub(super) async fn fold(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.has_folded, true) {
            store::tallies::fold(&mut self.conn).await?;
        }
        Ok(())
    }

    pub(super) async fn tallies(
        &mut self,
        scope: &Scope,
        metrics: &[Metric],
        days: RangeInclusive<Day>,
    ) -> Result<Vec<(TallyKey, Sum)>> {
        self.fold().await?;
        Ok(store::tallies::read(&mut self.conn, metrics, days, scope).await?)
    }

    /// The last day on which anything is booked or in dispute.
    pub(super) async fn last_day(&mut self, caller: &Caller) -> Result<Option<Day>> {
        self.fold().await?;
        Ok(store::tallies::last_day(&mut self.conn, caller.scope()).await?)
    }

    /// How many dead letters the caller would find with this filter, by all that they are filed under.
    /// The counts know nothing of lines, devices and times of opening.
    pub(super) async fn count_dead_letters(
        &mut self,
        caller: &Caller,
        filter: &DeadLetterFilter,
    ) -> Result<Vec<(DisputeKey, i64)>> {
        let period = days(filter.day_from, filter.day_to);
        let scope = caller.scope().narrowed_to(filter.entity.as_deref());
        let tallies = match scope.is_all() {
            true => self.tallies(&scope, &[Metric::AllDeadLetters], period).await?,
            false => {
                // These are kept under the held record's entity and day, which may not be those that the caller sees.
                let mut tallies = self.tallies(&Scope::ALL, &[Metric::SharedDeadLetters], days(None, None)).await?;
                tallies.extend(self.tallies(&scope, &[Metric::DeadLetters], period).await?);
                tallies
            }
        };
        let counts = tallies.into_iter().filter_map(|(TallyKey { day, entity, counter }, sum)| {
            let key = match counter {
                Counter::DeadLetters(heading) | Counter::AllDeadLetters(heading) => DisputeKey { day, entity, heading },
                Counter::SharedDeadLetters(heading, sides) => DisputeKey::seen(heading, &sides, |it| caller.sees(it))?,
                _ => return None,
            };
            filter.admits(&key).then_some((key, sum.count))
        });
        Ok(counts.collect())
    }
}
