//! Exchange rates, and the value of a movement in its entity's currency.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{
    engine::Command,
    log::{Action, Entry, EntryKind, FxRate, Movement},
    model::{Quantity, currency_code, plain},
    service::{
        App, Error, Result, View,
        access::Caller,
        paging::{Page, Paging},
    },
    store::{self, rates::RateQuestion},
    time::Instant,
};

#[derive(Serialize, ToSchema)]
#[schema(as = Movement)]
pub struct PricedMovement {
    #[serde(flatten)]
    #[schema(inline)]
    pub movement: Movement,
    /// Present when the movement has an `amount`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(inline)]
    pub fx: Option<Conversion>,
}

/// The rate in force at the movement's instant. Without one, `missing` is true and the values are null.
#[derive(Default, Serialize, ToSchema)]
pub struct Conversion {
    pub missing: bool,
    /// The receiving entity's currency.
    pub currency: Option<String>,
    pub rate: Option<Quantity>,
    pub valid_from: Option<Instant>,
    /// Amount times rate, unrounded.
    pub converted_amount: Option<String>,
}

/// Uses the rates that were loaded up to audit entry `until`.
pub async fn price(view: &mut View, movements: Vec<Movement>, until: u64) -> Result<Vec<PricedMovement>> {
    let rulebook = &view.rulebook;
    let home = |movement: &Movement| rulebook.policy.entities.get(&movement.receiving_entity)?.currency.as_deref();
    let foreign = |movement: &Movement| movement.amount.and(home(movement)).filter(|home| *home != movement.currency);
    let questions = movements.iter().filter_map(|movement| {
        let (to, closed_by) =
            (foreign(movement)?, rulebook.history.closed_by(&movement.receiving_entity, movement.fiscal_day));
        Some(RateQuestion { from: &movement.currency, to, at: movement.event_ts, closed_by })
    });
    let questions = questions.collect_vec();
    let mut answers = store::rates::in_force(&mut view.conn, &questions, until).await?.into_iter();
    let priced = movements.into_iter().map(|movement| {
        let fx = movement.amount.map(|amount| {
            let (rate, valid_from) = match foreign(&movement) {
                Some(_) => answers.next().flatten().map(|found| (found.rate, found.valid_from)).unzip(),
                None => (home(&movement).map(|_| Quantity::from(1)), None),
            };
            let converted_amount = rate.map(|rate| plain(&(amount.wide() * rate.wide())));
            Conversion {
                missing: rate.is_none(),
                currency: home(&movement).map(String::from),
                rate,
                valid_from,
                converted_amount,
            }
        });
        PricedMovement { movement, fx }
    });
    Ok(priced.collect())
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"rates": [{"from": "EUR", "to": "USD", "valid_from": "2026-01-01T00:00:00Z", "rate": "1.0834"}]}))]
pub struct RateLoad {
    pub rates: Vec<FxRate>,
}

#[derive(Serialize, ToSchema)]
pub struct RatesLoaded {
    pub loaded: usize,
    /// The audit entry that records them.
    pub seq: u64,
}

pub async fn load(app: &Arc<App>, caller: Caller, RateLoad { mut rates }: RateLoad) -> Result<RatesLoaded> {
    caller.require_unconfined("loading rates, which all entities share,")?;
    for (at, rate) in rates.iter_mut().enumerate() {
        for (field, code) in [("from", &mut rate.from), ("to", &mut rate.to)] {
            let invalid = || Error::Invalid(format!("rates[{at}].{field}: must be three letters, such as USD"));
            *code = currency_code(code).ok_or_else(invalid)?;
        }
        if rate.rate <= Quantity::from(0) || rate.from == rate.to {
            return Err(Error::Invalid(format!("rates[{at}]: needs two different currencies and a rate above 0")));
        }
    }
    if let Some(twice) = rates.iter().duplicates_by(|rate| (&rate.from, &rate.to, rate.valid_from)).next() {
        return Err(Error::Invalid(format!(
            "rates: {} to {} starts twice at {}",
            twice.from, twice.to, twice.valid_from
        )));
    }
    app.write(move |tx| {
        Box::pin(async move {
            let entry = Entry::note(EntryKind::Rates, format!("{} exchange rates", rates.len()));
            let act = tx.execute(Command::noted(&caller.sub, Action::Rates(rates.clone()), entry)).await?;
            Ok(RatesLoaded { loaded: rates.len(), seq: act.act.0 })
        })
    })
    .await
}

#[derive(Clone, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RateFilter {
    pub from: Option<String>,
    pub to: Option<String>,
}

pub async fn list(app: Arc<App>, _: Caller, filter: RateFilter, paging: Paging) -> Result<Page<FxRate>> {
    let (pair, after) = ((filter.from.as_deref(), filter.to.as_deref()), paging.key("rates")?.unwrap_or_default());
    let rates = store::rates::list(&mut app.read().await?.conn, pair, &after, paging.limit() + 1).await?;
    Ok(Page::cut(rates, paging.limit(), "rates", |last| (last.from.clone(), last.to.clone(), last.valid_from)))
}
