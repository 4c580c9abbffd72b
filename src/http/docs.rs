//! The OpenAPI document and a browser for it, with nothing loaded from elsewhere.

use std::sync::{Arc, LazyLock};

use axum::{
    Router,
    extract::Path,
    http::header,
    response::{Html, IntoResponse, Response},
    routing::get,
};
use utoipa_swagger_ui::{Config, SwaggerFile};

use super::Context;
use crate::service::{Error, Result};

static DOCUMENT: LazyLock<String> =
    LazyLock::new(|| super::document().to_pretty_json().expect("the document always serializes") + "\n");

pub fn routes() -> Router<Context> {
    Router::new()
        .route("/openapi.json", get(async || ([(header::CONTENT_TYPE, "application/json")], DOCUMENT.as_str())))
        .route("/docs", get(index))
        .route("/docs/", get(index))
        .route("/docs/{file}", get(asset))
}

fn file(name: &str) -> Result<SwaggerFile<'static>> {
    let config = Arc::new(Config::from("/openapi.json").validator_url("none"));
    utoipa_swagger_ui::serve(name, config).ok().flatten().ok_or(Error::NotFound("there is no such file".into()))
}

async fn index() -> Result<Html<String>> {
    let page = String::from_utf8_lossy(&file("index.html")?.bytes).into_owned();
    Ok(Html(page.replace("<head>", "<head><base href=\"/docs/\">").replace("Swagger UI", "dateline API")))
}

async fn asset(Path(name): Path<String>) -> Result<Response> {
    let file = file(&name)?;
    Ok(([(header::CONTENT_TYPE, file.content_type)], file.bytes).into_response())
}
