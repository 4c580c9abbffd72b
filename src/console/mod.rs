//! The web console: the files in `web/`, which are built into the binary. They hold no data, and reach it only
//! through `/v1`, with the token of whoever signs in.

use axum::{
    Json, Router,
    extract::{Path, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use reqwest::Url;
use rust_embed::Embed;
use serde::Serialize;

use crate::http::{Context, problem::Problem};

/// No inline script or style, no other origin's files, no framing, and no text assigned as markup.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
    trusted-types 'none'; connect-src 'self'";

#[derive(Embed)]
#[folder = "src/console/web"]
struct Web;

/// What a browser needs to sign in at the company's provider. None of it is secret.
#[derive(Serialize)]
struct SignIn {
    issuer: String,
    client_id: String,
    scope: String,
    audience: String,
    authorization_endpoint: String,
    token_endpoint: String,
}

pub fn routes() -> Router<Context> {
    Router::new()
        .route("/console", get(page))
        .route("/console/", get(page))
        .route("/console/sign-in.json", get(async |context: State<Context>| sign_in(&context).await.map(Json)))
        .route("/console/{*file}", get(async |Path(name): Path<String>| file(&name, CONTENT_POLICY)))
}

/// Beside the service, the page may call only the provider that it gets its token from.
async fn page(context: State<Context>) -> Result<Response, Problem> {
    let provider = sign_in(&context).await.ok().flatten().and_then(|it| Url::parse(&it.token_endpoint).ok());
    let origin = provider.map(|url| url.origin().ascii_serialization()).unwrap_or_default();
    file("index.html", format!("{CONTENT_POLICY} {origin}").trim_end())
}

async fn sign_in(context: &Context) -> Result<Option<SignIn>, Problem> {
    let Some((oidc, client_id)) = context.tokens.oidc().and_then(|oidc| Some((oidc, oidc.client_id()?))) else {
        return Ok(None);
    };
    let endpoints = oidc.endpoints().await.and_then(|it| it.authorization_endpoint.zip(it.token_endpoint));
    let (authorization_endpoint, token_endpoint) = endpoints.ok_or_else(|| {
        Problem::new(
            StatusCode::BAD_GATEWAY,
            "the company's provider has not said where to sign in; reload to try again",
        )
    })?;
    let (issuer, scope, audience) = (oidc.issuer().into(), oidc.scope().into(), oidc.audience().into());
    Ok(Some(SignIn { issuer, client_id: client_id.into(), scope, audience, authorization_endpoint, token_endpoint }))
}

fn file(name: &str, content_policy: &str) -> Result<Response, Problem> {
    let media_type = match name.rsplit('.').next() {
        Some("html") => Some("text/html; charset=utf-8"),
        Some("js") => Some("text/javascript; charset=utf-8"),
        Some("css") => Some("text/css; charset=utf-8"),
        Some("svg") => Some("image/svg+xml"),
        _ => None,
    };
    let (media_type, file) =
        media_type.zip(Web::get(name)).ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "there is no such file"))?;
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, content_policy),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    Ok((headers, file.data).into_response())
}
