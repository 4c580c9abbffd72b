//! Answers a list as one JSON page, or streams all of it as CSV or NDJSON.

use std::sync::Arc;

use axum::{
    Json,
    body::Body,
    extract::FromRequestParts,
    http::{header, request::Parts},
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use utoipa::{
    PartialSchema,
    openapi::{RefOr, Schema},
};

use super::{Context, extract::parse_query};
use crate::service::{
    App, Error, Result,
    access::Caller,
    paging::{MAX_LIMIT, Page, Paging},
};

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Json,
    Ndjson,
    Csv,
}

/// A request for a list with the filter `F`.
pub struct Listing<F> {
    app: Arc<App>,
    pub filter: F,
    paging: Paging,
    form: Form,
}

impl<F: DeserializeOwned> FromRequestParts<Context> for Listing<F> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, context: &Context) -> Result<Self> {
        let pairs = parts.uri.query().unwrap_or_default().split('&');
        let (paging, filter): (Vec<_>, Vec<_>) = pairs.partition(|pair| is_paging(pair));
        let paging: Paging = parse_query(&paging.join("&"))?;
        if !(1..=MAX_LIMIT).contains(&paging.limit()) {
            return Err(Error::Malformed("query parameter limit: must be 1 to 5000".into()));
        }
        let accept = parts.headers.get(header::ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let form = accept.split(',').find_map(|choice| match choice.split(';').next()?.trim() {
            "application/json" => Some(Form::Json),
            "application/x-ndjson" => Some(Form::Ndjson),
            "text/csv" => Some(Form::Csv),
            _ => None,
        });
        Ok(Self {
            app: context.app.clone(),
            filter: parse_query(&filter.join("&"))?,
            paging,
            form: form.unwrap_or(Form::Json),
        })
    }
}

pub fn is_paging(pair: &str) -> bool {
    matches!(pair.split('=').next(), Some("cursor" | "limit"))
}

impl<F: Clone + Send + 'static> Listing<F> {
    /// `None` if the whole list is to be streamed.
    pub fn one_page(&self) -> Option<&Paging> {
        (self.form == Form::Json).then_some(&self.paging)
    }

    /// For a list whose filter is in its path.
    pub fn with_filter<G>(self, filter: G) -> Listing<G> {
        Listing { app: self.app, filter, paging: self.paging, form: self.form }
    }

    pub async fn answer<T, Fetched>(
        self,
        caller: Caller,
        fetch: fn(Arc<App>, Caller, F, Paging) -> Fetched,
    ) -> Result<Response>
    where
        T: Serialize + PartialSchema + Send + 'static,
        Fetched: Future<Output = Result<Page<T>>> + Send + 'static,
    {
        let Self { app, filter, paging, form } = self;
        if form == Form::Json {
            return Ok(Json(fetch(app, caller, filter, paging).await?).into_response());
        }
        let limiter = app.clone();
        let fetch =
            move |cursor| fetch(app.clone(), caller.clone(), filter.clone(), Paging { cursor, limit: Some(MAX_LIMIT) });
        let next = |page: &Page<T>| page.next_cursor.clone().filter(|_| page.has_more);
        // The first page is fetched here, so that its errors still get a status. A later one breaks off the stream.
        let first = fetch(paging.cursor).await?;
        let rest = stream::try_unfold(next(&first), move |cursor: Option<String>| {
            let (app, fetch) = (limiter.clone(), fetch.clone());
            async move {
                let Some(cursor) = cursor else { return Ok(None) };
                // The request's own turn among the reads ended with its first page.
                let page = app.read_limits.run(move || fetch(Some(cursor.clone()))).await??;
                let cursor = next(&page);
                Ok::<_, Error>(Some((page, cursor)))
            }
        });
        let columns = columns_of(&T::schema());
        let pages = stream::once(async { Ok(first) }).chain(rest).enumerate().map(move |(number, page)| match form {
            Form::Csv => Ok(as_csv(&page?.items, &columns, number == 0)?),
            _ => as_ndjson(&page?.items),
        });
        let media_type = if form == Form::Csv { "text/csv; charset=utf-8" } else { "application/x-ndjson" };
        Ok(([(header::CONTENT_TYPE, media_type)], Body::from_stream(pages)).into_response())
    }
}

fn as_ndjson(items: &[impl Serialize]) -> Result<Vec<u8>> {
    let mut lines = Vec::new();
    for item in items {
        serde_json::to_writer(&mut lines, item)?;
        lines.push(b'\n');
    }
    Ok(lines)
}

/// Each as the names that lead to it. An object that is described in place has a column for each of its fields.
fn columns_of(schema: &RefOr<Schema>) -> Vec<Vec<String>> {
    let of_field = |(name, field): (&String, _)| match columns_of(field) {
        inner if inner.is_empty() => vec![vec![name.clone()]],
        inner => inner.into_iter().map(|path| [vec![name.clone()], path].concat()).collect(),
    };
    match schema {
        RefOr::T(Schema::Object(object)) => object.properties.iter().flat_map(of_field).collect(),
        RefOr::T(Schema::AllOf(parts)) => parts.items.iter().flat_map(columns_of).collect(),
        RefOr::T(Schema::OneOf(object_or_null)) => object_or_null.items.iter().flat_map(columns_of).collect(),
        _ => Vec::new(),
    }
}

fn as_csv(items: &[impl Serialize], columns: &[Vec<String>], with_header: bool) -> anyhow::Result<Vec<u8>> {
    let mut file = csv::Writer::from_writer(Vec::new());
    if with_header {
        file.write_record(columns.iter().map(|path| path.join("_")))?;
    }
    for item in items {
        let mut row = serde_json::to_value(item)?;
        let mut take =
            |path: &[String]| path.iter().try_fold(&mut row, |value, name| value.get_mut(name)).map(Value::take);
        file.write_record(columns.iter().map(|path| cell(take(path).unwrap_or_default())))?;
    }
    Ok(file.into_inner()?)
}

fn cell(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => without_formulas(text),
        other => without_formulas(other.to_string()),
    }
}

/// Text that a spreadsheet would run as a formula gets a leading apostrophe. A negative number is left alone.
fn without_formulas(text: String) -> String {
    // Where the list separator is not a comma, a spreadsheet also starts cells here, whatever we have quoted.
    const CUTS: [char; 4] = [';', '\t', '\r', '\n'];
    let is_number = |text: &str| {
        text.strip_prefix('-').is_some_and(|digits| {
            digits.split('.').count() <= 2
                && digits.split('.').all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit()))
        })
    };
    let is_formula = |part: &str| {
        let start = part.trim_start_matches(|c: char| c == '"' || c.is_whitespace());
        start.starts_with(['=', '+', '-', '@']) && !is_number(part.trim_end_matches(CUTS))
    };
    let needs_guard = |(at, part): (usize, &str)| is_formula(part) || (at == 0 && part.starts_with(['\t', '\r', '\n']));
    let parts = || text.split_inclusive(CUTS).enumerate();
    if !parts().any(needs_guard) {
        return text;
    }
    parts().flat_map(|part| [if needs_guard(part) { "'" } else { "" }, part.1]).collect()
}
