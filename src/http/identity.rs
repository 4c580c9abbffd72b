//! What the service makes of a token, wherever its provider keeps the claims.

use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Routes,
    auth::{ADMIN, Allowed, INGEST, READERS},
    extract::Params,
};
use crate::{model::Name, service::paging::NoFilter};

#[derive(Serialize, ToSchema)]
struct Identity {
    /// The actor that the audit names.
    sub: String,
    #[schema(example = json!(["analyst"]))]
    roles: Vec<String>,
    /// The nodes and plants that it may post for. `*` is all.
    #[schema(value_type = Vec<String>)]
    sources: Vec<Name>,
    /// The entities and plants that confine it. Null if none do.
    #[schema(value_type = Option<Vec<String>>)]
    entities: Option<Vec<Name>>,
}

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_identity))
}

/// Read what your token may do
#[utoipa::path(get, path = "/v1/identity", tag = "access",
    security(("token" = ["ingest", "reader", "analyst", "auditor", "admin"])),
    responses((status = 200, description = "The token as the service reads it", body = Identity)),
)]
async fn get_identity(Allowed(caller): Allowed<{ INGEST | READERS | ADMIN }>, _: Params<NoFilter>) -> Json<Identity> {
    let roles = caller.roles.iter().map(ToString::to_string).collect();
    Json(Identity { sub: caller.sub, roles, sources: caller.sources, entities: caller.entities.names().map(Vec::from) })
}
