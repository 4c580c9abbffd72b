//! One line's reports, with where each stands.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::rates::{self, PricedMovement};
use crate::{
    inventory::{Line, Verdict},
    log::Movement,
    model::{Corrections, Id, LineId, Reason},
    service::{App, Error, Result, View, access::Caller, triage::dead_letters::CandidateView},
    store,
    time::Day,
};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LineQuery {
    pub sku_id: String,
    pub asn_id: String,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Line)]
pub struct LineView {
    pub sku_id: String,
    pub asn_id: String,
    /// The policy version whose settings the line keeps.
    pub policy_version: u32,
    /// In order of arrival. A redelivery of the very same text is only in the audit.
    pub reports: Vec<ReportView>,
    pub movements: Vec<PricedMovement>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = LineReport)]
pub struct ReportView {
    #[serde(flatten)]
    #[schema(inline)]
    pub record: CandidateView,
    pub arrival_day: Day,
    pub rule: String,
    /// The rule in words.
    pub detail: String,
    pub failure_reason: Option<Reason>,
    pub dlq_id: Option<Id>,
    /// The movement that it wins or has joined.
    pub movement_id: Option<Id>,
    pub ruled: bool,
    pub corrections: Corrections,
}

impl View {
    pub fn movements_of(&self, line: &Line, caller: &Caller) -> Vec<Movement> {
        let movements = line.movements(self.rulebook.history.settings(line.policy_version).tolerance);
        movements.filter(|movement| caller.sees(&movement.receiving_entity)).collect()
    }
}

pub async fn history(app: &App, caller: &Caller, LineQuery { sku_id, asn_id }: LineQuery) -> Result<LineView> {
    let mut view = app.read().await?;
    let until = view.head.seq;
    let line = store::lines::load(&mut view.conn, [LineId::new(&sku_id, &asn_id)], until).await?.remove(0);
    let visible = line.reports.iter().filter(|report| caller.sees(&report.claim.entity));
    let reports = visible.sorted_by_key(|report| report.id()).collect_vec();
    if reports.is_empty() {
        return Err(Error::NotFound("there is no report on that line".into()));
    }
    let sides = reports.iter().map(|report| report.as_candidate(report.standing.dispute)).collect_vec();
    let records = view.show_candidates(caller, &sides.iter().collect_vec()).await?;
    let reports = reports.into_iter().zip(records).map(|(report, record)| ReportView {
        record,
        arrival_day: report.arrival_day,
        rule: <&str>::from(report.verdict()).into(),
        detail: report.claim.fault().map_or(report.verdict().in_words(), |fault| &fault.detail).into(),
        failure_reason: report.reason(),
        dlq_id: report.standing.dispute,
        movement_id: Some(line.at(
            report.standing.against.filter(|_| report.verdict() == Verdict::Disagrees).unwrap_or(report.standing.lead),
        ))
        .filter(|lead| caller.sees(&lead.claim.entity))
        .and_then(|lead| Some(lead.standing.booking?.movement)),
        ruled: report.ruled().is_some(),
        corrections: report.circumstances().corrections.clone(),
    });
    let (reports, movements) = (reports.collect(), view.movements_of(&line, caller));
    let movements = rates::price(&mut view, movements, until).await?;
    Ok(LineView { sku_id, asn_id, policy_version: line.policy_version, reports, movements })
}
