//! What the service makes of a token, wherever its provider keeps the claims, and revoking tokens.

use axum::{Json, extract::State, http::HeaderMap, response::Response};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Context, Routes,
    auth::{ADMIN, AUDITOR, Allowed, INGEST, READERS, credential},
    extract::{JsonBody, Params},
    lists::Listing,
};
use crate::{
    log::Revocation,
    model::Name,
    service::{
        Error, Result,
        access::Credential,
        admin::revocations::{self, RevocationView},
        paging::{NoFilter, Page, Paging},
    },
};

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
    /// Names the token in a revocation.
    token_id: String,
    expires_in_s: u64,
}

/// Either `token` or `sub`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"sub": "wms-memphis", "note": "its token was found in a build log"}))]
struct RevocationRequest {
    /// The token to revoke. Only a hash of it is kept.
    token: Option<String>,
    /// Revokes every token that this subject has been given so far.
    sub: Option<String>,
    #[serde(default)]
    note: String,
}

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_identity)).routes(routes!(revoke, list_revocations))
}

/// Read what your token may do
#[utoipa::path(get, path = "/v1/identity", tag = "access",
    security(("token" = ["ingest", "reader", "analyst", "auditor", "admin"])),
    responses((status = 200, description = "The token as the service reads it", body = Identity)),
)]
async fn get_identity(
    context: State<Context>,
    _: Allowed<{ INGEST | READERS | ADMIN }>,
    _: Params<NoFilter>,
    headers: HeaderMap,
) -> Result<Json<Identity>> {
    let Credential { caller, id: token_id, expires_in_s, .. } = credential(&headers, &context).await?;
    let (roles, entities) =
        (caller.roles.iter().map(ToString::to_string).collect(), caller.entities.names().map(Vec::from));
    Ok(Json(Identity { sub: caller.sub, roles, sources: caller.sources, entities, token_id, expires_in_s }))
}

/// Revoke a token, or all of a subject's
///
/// The answer takes a second, after which every replica refuses them. Only for a token without an `entities` claim.
#[utoipa::path(post, path = "/v1/revocations", tag = "access", security(("token" = ["admin"])),
    request_body = RevocationRequest,
    responses((status = 200, description = "It is in force", body = RevocationView)),
)]
async fn revoke(
    context: State<Context>,
    Allowed(caller): Allowed<ADMIN>,
    _: Params<NoFilter>,
    JsonBody(RevocationRequest { token, sub, note }): JsonBody<RevocationRequest>,
) -> Result<Json<RevocationView>> {
    let revocation = match (token, sub) {
        (Some(token), None) => {
            // A token that was pasted in part would otherwise be reported as revoked, and go on working.
            let refused = |cause| Error::Invalid(format!("token: it is not one that the service accepts: {cause}"));
            let credential = context.tokens.verify(token.trim()).await.map_err(refused)?;
            Revocation { sub: credential.caller.sub, token_id: Some(credential.id), note }
        }
        (None, Some(sub)) => Revocation { sub, token_id: None, note },
        _ => return Err(Error::Invalid("give either token or sub".into())),
    };
    revocations::revoke(&context.app, caller, revocation).await.map(Json)
}

/// List the revocations
#[utoipa::path(get, path = "/v1/revocations", tag = "access", security(("token" = ["auditor", "admin"])),
    params(Paging),
    responses((status = 200, description = "Oldest first", body = Page<RevocationView>)),
)]
async fn list_revocations(
    Allowed(caller): Allowed<{ AUDITOR | ADMIN }>,
    listing: Listing<NoFilter>,
) -> Result<Response> {
    listing.answer(caller, revocations::list).await
}
