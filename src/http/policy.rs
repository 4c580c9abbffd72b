//! What admins set: the policy and the exchange rates.

use axum::{
    Json,
    extract::{FromRequest, Request, State},
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use utoipa_axum::routes;

use super::{
    Context, Routes,
    auth::{ADMIN, ANALYST, AUDITOR, Allowed},
    extract::{JsonBody, Params},
    lists::Listing,
};
use crate::{
    log::FxRate,
    policy::Document,
    service::{
        Error, Result,
        admin::policies::{self, PolicyVersion, Versioned},
        ledger::rates::{self, RateFilter, RateLoad, RatesLoaded},
        paging::{NoFilter, Page, Paging},
    },
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_policy, put_policy))
        .routes(routes!(list_policy_versions))
        .routes(routes!(list_fx_rates, load_fx_rates))
}

fn with_etag(policy: Versioned) -> Response {
    ([(header::ETAG, format!("\"{}\"", policy.version))], Json(policy.document)).into_response()
}

/// Read the policy
#[utoipa::path(get, path = "/v1/policy", tag = "policy", security(("token" = ["analyst", "auditor", "admin"])),
    responses((status = 200, description = "The stored document", body = Document,
        headers(("ETag" = String, description = "Its version")))),
)]
async fn get_policy(
    context: State<Context>,
    Allowed(caller): Allowed<{ ANALYST | AUDITOR | ADMIN }>,
    _: Params<NoFilter>,
) -> Result<Response> {
    policies::current(&context.app, &caller).await.map(with_etag)
}

/// Replace the policy
///
/// Every version is kept and audited. Stored reports keep their instant, trust and fiscal day until a repair.
/// It may raise `closed_through`, and reopens nothing.
#[utoipa::path(put, path = "/v1/policy", tag = "policy", security(("token" = ["admin"])),
    params(("If-Match" = Option<String>, Header, nullable = false, description = "The ETag of the version to replace")),
    request_body(content((Document = "application/json"), (String = "application/toml"))),
    responses(
        (status = 200, description = "The stored document", body = Document,
            headers(("ETag" = String, description = "Its version"))),
        (status = 412, description = "Someone else changed the policy first"),
    ),
)]
async fn put_policy(
    context: State<Context>,
    Allowed(caller): Allowed<ADMIN>,
    _: Params<NoFilter>,
    request: Request,
) -> Result<Response> {
    let expected = expected_versions(request.headers());
    let is_toml =
        request.headers().get(header::CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"application/toml"));
    let document = if is_toml {
        let bytes = context.body_budget.admit_document(request.into_body()).await?;
        let text = str::from_utf8(&bytes).or(Err(Error::Malformed("the body is not UTF-8".into())))?;
        Document::from_toml(text).map_err(Error::Invalid)?
    } else {
        JsonBody::from_request(request, &context.0).await?.0
    };
    policies::replace(&context.app, caller, document, expected).await.map(with_etag)
}

fn expected_versions(headers: &HeaderMap) -> Option<Vec<u32>> {
    let tags = headers.get(header::IF_MATCH).filter(|tags| *tags != "*")?.to_str().unwrap_or_default();
    Some(tags.split(',').filter_map(|tag| tag.trim().trim_start_matches("W/").trim_matches('"').parse().ok()).collect())
}

/// List every version of the policy
#[utoipa::path(get, path = "/v1/policy/versions", tag = "policy", security(("token" = ["auditor", "admin"])),
    params(Paging),
    responses((status = 200, description = "Versions, oldest first", body = Page<PolicyVersion>)),
)]
async fn list_policy_versions(
    Allowed(caller): Allowed<{ AUDITOR | ADMIN }>,
    listing: Listing<NoFilter>,
) -> Result<Response> {
    listing.answer(caller, policies::versions).await
}

/// List exchange rates
#[utoipa::path(get, path = "/v1/fx-rates", tag = "policy", security(("token" = ["auditor", "admin"])),
    params(RateFilter, Paging),
    responses((status = 200, description = "Rates by pair and start", body = Page<FxRate>)),
)]
async fn list_fx_rates(
    Allowed(caller): Allowed<{ AUDITOR | ADMIN }>,
    listing: Listing<RateFilter>,
) -> Result<Response> {
    listing.answer(caller, rates::list).await
}

/// Load exchange rates
///
/// A rate for a pair and start that has one replaces it. No load changes days that were closed before it.
#[utoipa::path(post, path = "/v1/fx-rates", tag = "policy", security(("token" = ["admin"])), request_body = RateLoad,
    responses((status = 200, description = "The rates are stored", body = RatesLoaded)),
)]
async fn load_fx_rates(
    context: State<Context>,
    Allowed(caller): Allowed<ADMIN>,
    _: Params<NoFilter>,
    JsonBody(load): JsonBody<RateLoad>,
) -> Result<Json<RatesLoaded>> {
    rates::load(&context.app, caller, load).await.map(Json)
}
