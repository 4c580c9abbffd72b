//! Reading the ledger.

use axum::response::Response;
use utoipa_axum::routes;

use super::{
    Routes,
    auth::{Allowed, READERS},
    lists::Listing,
};
use crate::service::{
    Result,
    changes::{self, ChangeFilter, FeedChange},
    movements::{self, MovementFilter},
    paging::{Page, Paging},
    rates::PricedMovement,
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_movements)).routes(routes!(list_changes))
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
