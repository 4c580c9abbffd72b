//! Query strings, ids and JSON bodies, with errors that name the field.

use std::collections::HashMap;

use axum::{
    extract::{FromRequest, FromRequestParts, Path, Request},
    http::request::Parts,
};
use serde::de::DeserializeOwned;

use super::Context;
use crate::{
    model::{Id, read_document},
    service::{Error, Result},
    time::Day,
};

/// Query parameters. `T` refuses unknown ones.
pub struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parse_query(parts.uri.query().unwrap_or_default()).map(Self)
    }
}

pub fn parse_query<T: DeserializeOwned>(query: &str) -> Result<T> {
    if query.contains("%00") {
        return Err(Error::Malformed("the query holds a NUL character".into()));
    }
    check_periods(query)?;
    let pairs = serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes()));
    serde_path_to_error::deserialize(pairs).map_err(|error| Error::Malformed(format!("query parameter {error}")))
}

/// A period that ends before it starts holds nothing, and an empty answer would read as "all is well".
fn check_periods(query: &str) -> Result<()> {
    let days = form_urlencoded::parse(query.as_bytes()).filter_map(|(name, value)| Some((name, value.parse().ok()?)));
    let days: HashMap<_, Day> = days.collect();
    for (name, from) in &days {
        let to = name.strip_suffix("from").and_then(|stem| days.get(format!("{stem}to").as_str()));
        if let Some(to) = to.filter(|to| *to < from) {
            return Err(Error::Malformed(format!("query parameter {name}: {from} is after the period's end, {to}")));
        }
    }
    Ok(())
}

/// The `{id}` of a path.
pub struct PathId(pub Id);

impl<S: Send + Sync> FromRequestParts<S> for PathId {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let id = Path::from_request_parts(parts, state).await;
        id.map(|Path(id)| Self(id)).or(Err(Error::NotFound("there is nothing with such an id".into())))
    }
}

pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Context> for JsonBody<T> {
    type Rejection = Error;

    async fn from_request(request: Request, context: &Context) -> Result<Self> {
        let bytes = context.body_budget.admit_document(request.into_body()).await?;
        let json: serde_json::Value = serde_json::from_slice(&bytes)
            .map_err(|error| Error::Malformed(format!("the body is not JSON: {error}")))?;
        if !json.is_object() || holds_nul(&json) {
            return Err(Error::Invalid("the body must be a JSON object with no NUL character in it".into()));
        }
        read_document(&bytes).map(Self).map_err(Error::Invalid)
    }
}

/// Postgres cannot store one in text.
fn holds_nul(json: &serde_json::Value) -> bool {
    match json {
        serde_json::Value::String(text) => text.contains('\0'),
        serde_json::Value::Array(items) => items.iter().any(holds_nul),
        serde_json::Value::Object(members) => members.iter().any(|(key, value)| key.contains('\0') || holds_nul(value)),
        _ => false,
    }
}

#[derive(Default, serde::Deserialize, utoipa::IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Trial {
    /// Only show what it would do.
    pub dry_run: bool,
}
