//! What is missing, and the reports that a controller signs a period on.

use axum::{Json, extract::State, response::Response};
use utoipa_axum::routes;

use crate::http::{
    Context, Routes,
    auth::{ANALYST, Allowed, READERS},
    dlq::Triage,
    extract::{JsonBody, Params},
    lists::Listing,
};
use crate::service::{
    Result,
    ledger::{
        breaks::{
            self, BreakFilter, BreakView,
            acceptance::{self, Acceptance, AcceptanceRequest},
            summary::{self, BreakSummary, BreakSummaryFilter},
        },
        cut_off::{self, CutOffQuery, CutOffRow},
        tie_out::{self, TieOut, TieOutItem, TieOutQuery},
    },
    paging::{NoFilter, Page, Paging},
};

type Reader = Allowed<READERS>;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_breaks))
        .routes(routes!(summarize_breaks))
        .routes(routes!(accept_breaks))
        .routes(routes!(list_cut_off))
        .routes(routes!(tie_out_node))
        .routes(routes!(list_tie_out_items))
}

/// List what does not tie out
///
/// A break clears itself when the missing report comes, or a person accepts it.
#[utoipa::path(get, path = "/v1/inventory/breaks", tag = "closing", security(("token" = ["reader", "analyst", "auditor"])),
    params(BreakFilter, Paging),
    responses((status = 200, description = "Breaks, oldest first unless a SKU or an ASN is given", body = Page<BreakView>)),
)]
async fn list_breaks(Allowed(caller): Reader, listing: Listing<BreakFilter>) -> Result<Response> {
    listing.answer(caller, breaks::list).await
}

/// Count open breaks by kind and age
#[utoipa::path(get, path = "/v1/inventory/breaks/summary", tag = "closing",
    security(("token" = ["reader", "analyst", "auditor"])), params(BreakSummaryFilter),
    responses((status = 200, description = "The counts", body = BreakSummary)),
)]
async fn summarize_breaks(
    context: State<Context>,
    Allowed(caller): Reader,
    Params(filter): Params<BreakSummaryFilter>,
) -> Result<Json<BreakSummary>> {
    summary::summarize(&context.app, &caller, &filter).await.map(Json)
}

/// Accept breaks with a note
///
/// No booking changes. A break is open again if its quantity changes.
#[utoipa::path(post, path = "/v1/inventory/breaks/acceptances", tag = "closing", security(("token" = ["analyst"])),
    request_body = AcceptanceRequest,
    responses(
        (status = 200, description = "All of them are accepted", body = Acceptance),
        (status = 409, description = "One has changed since it was listed, and none is accepted"),
    ),
)]
async fn accept_breaks(
    context: State<Context>,
    Allowed(caller): Allowed<ANALYST>,
    _: Params<NoFilter>,
    JsonBody(request): JsonBody<AcceptanceRequest>,
) -> Result<Json<Acceptance>> {
    acceptance::accept(&context.app, caller, request).await.map(Json)
}

/// The cut-off report of a period
#[utoipa::path(get, path = "/v1/inventory/cut-off", tag = "closing", security(("token" = ["analyst", "auditor"])),
    params(CutOffQuery, Paging),
    responses(
        (status = 200, description = "Its rows, section by section", body = Page<CutOffRow>),
        (status = 422, description = "There is no such entity, or the period ends before it starts"),
    ),
)]
async fn list_cut_off(Allowed(caller): Triage, listing: Listing<CutOffQuery>) -> Result<Response> {
    listing.answer(caller, cut_off::list).await
}

/// Tie a node's reports out to the ledger
///
/// It reads every line of the period.
#[utoipa::path(get, path = "/v1/inventory/tie-out", tag = "closing", security(("token" = ["analyst", "auditor"])),
    params(TieOutQuery, Paging),
    responses(
        (status = 200, description = "One row for each event type and unit", body = Page<TieOut>),
        (status = 422, description = "There is no such entity or node, or the period ends before it starts"),
    ),
)]
async fn tie_out_node(Allowed(caller): Triage, listing: Listing<TieOutQuery>) -> Result<Response> {
    listing.answer(caller, tie_out::totals).await
}

/// List the reconciling items of a tie-out
#[utoipa::path(get, path = "/v1/inventory/tie-out/items", tag = "closing", security(("token" = ["analyst", "auditor"])),
    params(TieOutQuery, Paging),
    responses(
        (status = 200, description = "The items, line by line", body = Page<TieOutItem>),
        (status = 422, description = "There is no such entity or node, or the period ends before it starts"),
    ),
)]
async fn list_tie_out_items(Allowed(caller): Triage, listing: Listing<TieOutQuery>) -> Result<Response> {
    listing.answer(caller, tie_out::items).await
}
