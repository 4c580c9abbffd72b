//! The service as `submit` and `subscribe` see it: requests that are tried again until they get a verdict.

use std::{thread, time::Duration};

use anyhow::{Context, ensure};
use bytes::Bytes;
use indicatif::ProgressBar;
use reqwest::{
    StatusCode, Url,
    blocking::{Client, RequestBuilder},
    redirect,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use uuid::Uuid;

use super::settings::Settings;
use crate::{
    http::oidc::is_loopback,
    service::access::{Caller, Role},
};

pub struct Remote {
    client: Client,
    url: Url,
    token: String,
    retries: u32,
    pub progress: ProgressBar,
}

/// The service will not take this request, however often it is sent.
#[derive(Debug, thiserror::Error)]
#[error("{detail} ({status})")]
pub struct Refused {
    pub detail: String,
    pub status: StatusCode,
}

/// The service gave no verdict on the file, so the file is not at fault.
#[derive(Debug, thiserror::Error)]
pub enum NoVerdict {
    #[error("gave up on {0}; it is safe to run the same command again")]
    Unreachable(String),
    #[error("check the URL and the token")]
    Misdirected,
}

enum Attempt<T> {
    Final(anyhow::Result<T>),
    Again { cause: anyhow::Error, not_before: Option<Duration> },
}

impl Remote {
    pub fn new(url: Url, token: String, retries: u32, progress: ProgressBar) -> anyhow::Result<Self> {
        let client = Client::builder()
            .redirect(redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .timeout(Duration::from_secs(300));
        // A proxy would see the token in plain text, and could not reach this machine anyway.
        let client = if is_loopback(&url) { client.no_proxy() } else { client };
        Ok(Self { client: client.build()?, url, token, retries, progress })
    }

    pub fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &impl Serialize,
        content_type: &str,
        body: &Bytes,
        idempotency_key: Option<String>,
    ) -> anyhow::Result<T> {
        let url = self.url_of(path, query)?;
        // With one key for all attempts, a batch whose answer was lost is answered again instead of stored again.
        let key = idempotency_key.unwrap_or_else(|| Uuid::new_v4().to_string());
        self.call(|| {
            let request = self.client.post(&url).header("content-type", content_type).header("idempotency-key", &key);
            request.header("prefer", "return=minimal").body(body.clone())
        })
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> anyhow::Result<T> {
        let url = self.url_of(path, query)?;
        self.call(|| self.client.get(&url))
    }

    fn url_of(&self, path: &str, query: &impl Serialize) -> anyhow::Result<String> {
        Ok(format!("{}{path}?{}", self.url.as_str().trim_end_matches('/'), serde_urlencoded::to_string(query)?))
    }

    fn call<T: DeserializeOwned>(&self, request: impl Fn() -> RequestBuilder) -> anyhow::Result<T> {
        let base = self.url.as_str().trim_end_matches('/');
        let (mut pause, mut retries) = (Duration::from_millis(250), self.retries);
        loop {
            match attempt(request().bearer_auth(&self.token)) {
                Attempt::Final(outcome) => return outcome,
                Attempt::Again { cause, .. } if retries == 0 => {
                    return Err(cause.context(NoVerdict::Unreachable(base.into())));
                }
                Attempt::Again { cause, not_before } => {
                    self.progress.suspend(|| eprintln!("{base}: {}; trying again", cause.root_cause()));
                    thread::sleep(pause.max(not_before.unwrap_or_default()).mul_f64(1.0 + fastrand::f64() / 4.0));
                    (pause, retries) = ((pause * 2).min(Duration::from_secs(15)), retries - 1);
                }
            }
        }
    }
}

fn attempt<T: DeserializeOwned>(request: RequestBuilder) -> Attempt<T> {
    let answer = request.send().and_then(|response| {
        let seconds = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
        Ok((response.status(), seconds.map(|seconds| Duration::from_secs(seconds.min(60))), response.bytes()?))
    });
    match answer {
        Err(error) if error.is_builder() => Attempt::Final(Err(error).context(NoVerdict::Misdirected)),
        Err(error) => Attempt::Again { cause: error.without_url().into(), not_before: None },
        Ok((status, _, body)) if status.is_success() => Attempt::Final(
            serde_json::from_slice(&body).context("the answer is not dateline's").context(NoVerdict::Misdirected),
        ),
        Ok((status, not_before, body)) => {
            let problem: Value = serde_json::from_slice(&body).unwrap_or_default();
            let detail = problem["detail"].as_str();
            let cause = anyhow::Error::new(Refused { detail: detail.unwrap_or("no cause was given").into(), status });
            match status.as_u16() {
                408 | 429 | 500.. => Attempt::Again { cause, not_before },
                400 | 403 | 404 | 409 | 413 | 415 | 422 if detail.is_some() => Attempt::Final(Err(cause)),
                _ => Attempt::Final(Err(cause.context(NoVerdict::Misdirected))),
            }
        }
    }
}

/// The one that is `given`, else on loopback one for this `subject`, made from this machine's secret.
pub fn token(given: Option<&str>, url: &Url, subject: &str, settings: &Settings) -> anyhow::Result<String> {
    if let Some(token) = given.map(str::trim).filter(|token| !token.is_empty()) {
        return Ok(token.into());
    }
    // Another host could use such a token against this machine's service.
    let may_mint = is_loopback(url) && settings.has_jwt_secret();
    ensure!(
        may_mint,
        "set DATELINE_TOKEN; `dateline token --role ingest --source NAME` prints one where the service runs"
    );
    let caller = Caller { roles: vec![Role::Ingest], ..Caller::local(subject) };
    settings.tokens()?.mint(&caller, Duration::from_hours(24))
}
