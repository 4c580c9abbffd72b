//! Routes, tokens, errors and paging. No rules and no SQL.

mod answer_budget;
mod audit;
pub mod auth;
mod batches;
mod body_budget;
mod closing;
mod dlq;
mod docs;
mod epcis;
mod extract;
mod health;
mod identity;
mod inventory;
mod layouts;
mod lists;
mod observe;
pub mod oidc;
mod openapi;
mod policy;
pub mod problem;
mod products;
mod repairs;
pub mod server;
mod telemetry;
pub mod tokens;
mod unread;
mod uploads;

use std::sync::Arc;

use axum::{
    Router,
    http::{HeaderValue, StatusCode, header},
    middleware,
};
pub use openapi::document;
use tower_http::{
    catch_panic::CatchPanicLayer,
    request_id::{MakeRequestUuid, PropagateRequestIdLayer, SetRequestIdLayer},
    set_header::SetResponseHeaderLayer,
};
use utoipa_axum::router::OpenApiRouter;

use crate::service::App;
use problem::Problem;

#[derive(Clone)]
pub struct Context {
    pub app: Arc<App>,
    pub tokens: Arc<tokens::Tokens>,
    pub body_budget: Arc<body_budget::BodyBudget>,
    pub answer_budget: Arc<answer_budget::AnswerBudget>,
}

type Routes = OpenApiRouter<Context>;

/// Routes and their OpenAPI description come from this one list.
fn api() -> Routes {
    [
        batches::routes(),
        uploads::routes(),
        layouts::routes(),
        epcis::routes(),
        inventory::routes(),
        telemetry::routes(),
        dlq::routes(),
        repairs::routes(),
        policy::routes(),
        products::routes(),
        closing::routes(),
        audit::routes(),
        identity::routes(),
        health::routes(),
    ]
    .into_iter()
    .fold(Routes::new(), Routes::merge)
}

/// `pages` are served beside the API, behind the same middleware.
pub fn router(app: Arc<App>, tokens: tokens::Tokens, pages: Router<Context>) -> Router {
    let context = Context { app, tokens: tokens.into(), body_budget: Arc::default(), answer_budget: Arc::default() };
    let always = |name, value| SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value));
    Router::from(api())
        .route_layer(middleware::from_fn_with_state(context.clone(), health::limit_reads))
        .route_layer(middleware::from_fn_with_state(context.clone(), answer_budget::account))
        .merge(docs::routes())
        .merge(pages)
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "there is no such path; /docs lists them"))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this path takes another method")
        })
        .layer(
            tower::ServiceBuilder::new()
                .layer(SetRequestIdLayer::x_request_id(MakeRequestUuid))
                .layer(PropagateRequestIdLayer::x_request_id())
                .layer(always(header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
                .layer(always(header::CACHE_CONTROL, "no-store"))
                .layer(middleware::from_fn_with_state(context.clone(), observe::log_and_time))
                .layer(CatchPanicLayer::custom(problem::after_panic))
                .map_request(unread::drain_when_dropped)
                .layer(middleware::from_fn_with_state(context.clone(), health::give_up_with_the_database))
                .layer(middleware::from_fn_with_state(context.clone(), audit::record_reads)),
        )
        .with_state(context)
}
