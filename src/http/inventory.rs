//! Reading the ledger.

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use utoipa_axum::routes;

use super::{
    Context, Routes,
    auth::{Allowed, READERS},
    dlq::Triage,
    extract::Params,
    lists::Listing,
};
use crate::service::{
    Result,
    filters::Period,
    ledger::{
        changes::{self, ChangeFilter, FeedChange},
        lines::{self, LineQuery, LineView},
        movements::{self, MovementFilter},
        outcomes::{self, DayOutcome},
        rates::PricedMovement,
        sums::{self, MovementSums},
        totals::{self, Total, TotalsFilter},
        transit::{self, TransitFilter, TransitView},
    },
    paging::{Page, Paging},
    triage::signals::{
        self, Signals,
        evidence::{self, Evidence, EvidenceQuery},
    },
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_movements))
        .routes(routes!(sum_movements))
        .routes(routes!(list_changes))
        .routes(routes!(list_totals))
        .routes(routes!(list_in_transit))
        .routes(routes!(list_outcomes))
        .routes(routes!(get_line))
        .routes(routes!(list_signals))
        .routes(routes!(list_signal_evidence))
}

/// List booked movements
///
/// Every page of one listing shows the ledger as it stood at the first.
#[utoipa::path(get, path = "/v1/inventory/movements", tag = "inventory",
    security(("token" = ["reader", "analyst", "auditor"])),
    params(MovementFilter, Paging),
    responses(
        (status = 200, description = "Movements", body = Page<PricedMovement>),
        (status = 409, description = "The cursor is from another log"),
    ),
)]
async fn list_movements(Allowed(caller): Allowed<READERS>, listing: Listing<MovementFilter>) -> Result<Response> {
    listing.answer(caller, movements::list).await
}

/// Count and sum the movements that a filter of the list finds
#[utoipa::path(get, path = "/v1/inventory/movements/sums", tag = "inventory",
    security(("token" = ["reader", "analyst", "auditor"])), params(MovementFilter),
    responses((status = 200, description = "Sums by event type, unit and currency", body = MovementSums)),
)]
async fn sum_movements(
    context: State<Context>,
    Allowed(caller): Allowed<READERS>,
    Params(filter): Params<MovementFilter>,
) -> Result<Json<MovementSums>> {
    sums::sum(&context.app, &caller, filter).await.map(Json)
}

/// Follow the change feed
///
/// In commit order. Applied from the start, it gives exactly the list of movements. `next_cursor` is always set:
/// keep it, and the feed never skips or repeats.
#[utoipa::path(get, path = "/v1/inventory/changes", tag = "inventory",
    security(("token" = ["reader", "analyst", "auditor"])),
    params(ChangeFilter, Paging),
    responses(
        (status = 200, description = "Changes", body = Page<FeedChange>),
        (status = 409, description = "The cursor is from another log"),
    ),
)]
async fn list_changes(Allowed(caller): Allowed<READERS>, listing: Listing<ChangeFilter>) -> Result<Response> {
    listing.answer(caller, changes::list).await
}

/// Sum the ledger
///
/// Different units and event types are never added, and levels are never summed.
#[utoipa::path(get, path = "/v1/inventory/totals", tag = "inventory",
    security(("token" = ["reader", "analyst", "auditor"])),
    params(TotalsFilter, Paging),
    responses((status = 200, description = "Totals, with what is in dispute beside them", body = Page<Total>)),
)]
async fn list_totals(Allowed(caller): Allowed<READERS>, listing: Listing<TotalsFilter>) -> Result<Response> {
    listing.answer(caller, totals::list).await
}

/// List what is in transit
#[utoipa::path(get, path = "/v1/inventory/in-transit", tag = "inventory",
    security(("token" = ["reader", "analyst", "auditor"])),
    params(TransitFilter, Paging),
    responses(
        (status = 200, description = "Lines with more dispatched than received", body = Page<TransitView>),
        (status = 409, description = "The cursor is from another log"),
    ),
)]
async fn list_in_transit(Allowed(caller): Allowed<READERS>, listing: Listing<TransitFilter>) -> Result<Response> {
    listing.answer(caller, transit::list).await
}

/// Count outcomes by fiscal day
#[utoipa::path(get, path = "/v1/inventory/outcomes", tag = "inventory",
    security(("token" = ["reader", "analyst", "auditor"])),
    params(Period, Paging),
    responses((status = 200, description = "Movements and dead letters of each day", body = Page<DayOutcome>)),
)]
async fn list_outcomes(Allowed(caller): Allowed<READERS>, listing: Listing<Period>) -> Result<Response> {
    listing.answer(caller, outcomes::list).await
}

/// Read a line's reports
#[utoipa::path(get, path = "/v1/inventory/lines", tag = "triage", security(("token" = ["analyst", "auditor"])),
    params(LineQuery),
    responses(
        (status = 200, description = "Each report, where it stands and why", body = LineView),
        (status = 404, description = "There is no report on that line"),
    ),
)]
async fn get_line(
    context: State<Context>,
    Allowed(caller): Triage,
    Params(line): Params<LineQuery>,
) -> Result<Json<LineView>> {
    lines::history(&context.app, &caller, line).await.map(Json)
}

/// Check the signals
///
/// Without `from`, the window is the last 14 fiscal days that have data.
#[utoipa::path(get, path = "/v1/signals", tag = "triage", security(("token" = ["reader", "analyst", "auditor"])),
    params(Period, Paging),
    responses((status = 200, description = "The six signals, by partner pair where that applies", body = Signals)),
)]
async fn list_signals(
    context: State<Context>,
    Allowed(caller): Allowed<READERS>,
    listing: Listing<Period>,
) -> Result<Response> {
    match listing.one_page() {
        Some(paging) => Ok(Json(signals::page(&context.app, &caller, &listing.filter, paging).await?).into_response()),
        None => listing.answer(caller, signals::list).await,
    }
}

/// List what a signal counted
///
/// A signal's `evidence` is this path with its parameters. The rows' counts add up to the signal's `count`.
#[utoipa::path(get, path = "/v1/signals/evidence", tag = "triage",
    security(("token" = ["reader", "analyst", "auditor"])), params(EvidenceQuery, Paging),
    responses((status = 200, description = "Dead letters, reports, bookings or lines", body = Page<Evidence>)),
)]
async fn list_signal_evidence(Allowed(caller): Allowed<READERS>, listing: Listing<EvidenceQuery>) -> Result<Response> {
    listing.answer(caller, evidence::list).await
}
