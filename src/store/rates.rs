//! Exchange rates. A rate that is loaded again for the same instant replaces the first without erasing it.

use bigdecimal::BigDecimal;

use super::{Conn, Result, damaged, rows::Rows, types::column};
use crate::{
    log::{Action, FxRate, Sealed},
    model::{Quantity, plain},
    time::Instant,
};

pub(super) fn rows(acts: &[Sealed]) -> Rows<'_> {
    let rates = acts.iter().flat_map(|Sealed { act, .. }| {
        let rates = if let Action::Rates(rates) = &act.action { rates.as_slice() } else { &[] };
        rates.iter().map(move |rate| (act, rate))
    });
    Rows::new(
        "fx_rates",
        rates,
        |_| 0,
        |(act, rate), row| {
            row.put(rate.from.as_str()).put(rate.to.as_str()).put(rate.valid_from);
            row.put(act.act).put(act.policy_version as i32).put(rate.rate.wide());
        },
    )
}

fn rate((from, to, valid_from, rate): (String, String, Instant, BigDecimal)) -> Result<FxRate> {
    let rate = Quantity::parse(&plain(&rate)).ok_or_else(|| damaged("a stored rate is out of range"))?;
    Ok(FxRate { from: from.into(), to: to.into(), valid_from, rate })
}

pub async fn list(
    conn: &mut Conn,
    (from, to): (Option<&str>, Option<&str>),
    after: &(String, String, Instant),
    limit: usize,
) -> Result<Vec<FxRate>> {
    let query = "
        SELECT DISTINCT ON (1, 2, 3) from_currency, to_currency, valid_from, rate FROM fx_rates
        WHERE ($1::text IS NULL OR from_currency = upper($1)) AND ($2::text IS NULL OR to_currency = upper($2))
          AND (from_currency, to_currency, valid_from) > ($3, $4, $5)
        ORDER BY 1, 2, 3, act DESC LIMIT $6";
    let query = sqlx::query_as(query).bind(from).bind(to).bind(&after.0).bind(&after.1).bind(after.2);
    query.bind(limit as i64).fetch_all(conn).await?.into_iter().map(rate).collect()
}

pub struct RateQuestion<'a> {
    pub from: &'a str,
    pub to: &'a str,
    pub at: Instant,
    /// The policy version that closed the movement's day. Rates loaded since then do not count.
    pub closed_by: Option<u32>,
}

/// For each question, the rate in force among those loaded up to entry `until`.
pub async fn in_force(conn: &mut Conn, questions: &[RateQuestion<'_>], until: u64) -> Result<Vec<Option<FxRate>>> {
    let mut answers = vec![None; questions.len()];
    if questions.is_empty() {
        return Ok(answers);
    }
    let query = "
        SELECT asked.place, found.* FROM unnest($1::text[], $2::text[], $3::timestamptz[], $4::int4[])
            WITH ORDINALITY AS asked (source, target, at, closed_by, place),
        LATERAL (SELECT from_currency, to_currency, valid_from, rate FROM fx_rates
                 WHERE from_currency = source AND to_currency = target AND valid_from <= at AND act <= $5
                   AND (closed_by IS NULL OR policy_version < closed_by)
                 ORDER BY valid_from DESC, act DESC LIMIT 1) AS found";
    let rows: Vec<(i64, String, String, Instant, BigDecimal)> = sqlx::query_as(query)
        .bind(column(questions, |it| it.from))
        .bind(column(questions, |it| it.to))
        .bind(column(questions, |it| it.at))
        .bind(column(questions, |it| it.closed_by.map(|version| version as i32)))
        .bind(until as i64)
        .fetch_all(conn)
        .await?;
    for (place, from, to, valid_from, value) in rows {
        answers[place as usize - 1] = Some(rate((from, to, valid_from, value))?);
    }
    Ok(answers)
}
