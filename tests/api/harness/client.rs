//! HTTP as one bearer sees it.

use std::{sync::LazyLock, time::Duration};

use jsonwebtoken::{EncodingKey, Header};
use reqwest::{
    Method,
    blocking::{Body, RequestBuilder},
    header::HeaderMap,
};
use serde_json::{Value, json};

use super::{JWT_SECRET, merged};

static HTTP: LazyLock<reqwest::blocking::Client> = LazyLock::new(|| {
    let builder = reqwest::blocking::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    // With no idle connections kept, a restarted server is never sent a request on a dead one.
    builder.pool_max_idle_per_host(0).timeout(Duration::from_secs(120)).build().unwrap()
});

/// A token for `roles` (separated by spaces) and every source, with `claims` laid over it.
pub fn token(roles: &str, claims: Value) -> String {
    let usual = json!({
        "sub": "tester",
        "aud": "dateline",
        "exp": jsonwebtoken::get_current_timestamp() + 86_400,
        "roles": roles.split_whitespace().collect::<Vec<_>>(),
        "sources": ["*"],
    });
    let key = EncodingKey::from_secret(JWT_SECRET.as_bytes()).unwrap();
    jsonwebtoken::encode(&Header::default(), &merged(usual, claims), &key).unwrap()
}

#[derive(Clone)]
pub struct Client {
    pub base_url: String,
    pub token: Option<String>,
}

impl Client {
    pub fn request(&self, method: &str, path: &str) -> Request {
        let request = HTTP.request(method.parse::<Method>().unwrap(), format!("{}{path}", self.base_url));
        Request(match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        })
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.request("GET", path).send()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.request("POST", path).json(&body).send()
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: Value) -> Reply {
        self.request("PUT", path).json(&body).send()
    }

    /// Every item of a list, following its cursor. `path` may carry filters and a `limit`.
    #[track_caller]
    pub fn items(&self, path: &str) -> Vec<Value> {
        self.walk(path).collect()
    }

    /// As `items`, with one page in memory at a time.
    pub fn walk(&self, path: &str) -> impl Iterator<Item = Value> + use<'_> {
        let separator = if path.contains('?') { '&' } else { '?' };
        let first = if path.contains("limit=") { path.to_owned() } else { format!("{path}{separator}limit=5000") };
        let mut next = Some(first.clone());
        let pages = std::iter::from_fn(move || {
            let mut page = self.get(&next.take()?).ok();
            if page["has_more"] != false {
                let cursor = page["next_cursor"].as_str().expect("a list with more has a cursor");
                next = Some(format!("{first}&{}", serde_urlencoded::to_string([("cursor", cursor)]).unwrap()));
            }
            Some(std::mem::take(page["items"].as_array_mut().expect("a list has items")))
        });
        pages.flatten()
    }
}

pub struct Request(RequestBuilder);

impl Request {
    pub fn header(self, name: &str, value: &str) -> Self {
        Self(self.0.header(name, value))
    }

    pub fn json(self, body: &Value) -> Self {
        Self(self.0.json(body))
    }

    pub fn body(self, content_type: &str, body: impl Into<Body>) -> Self {
        Self(self.0.header("content-type", content_type).body(body))
    }

    pub fn timeout(self, limit: Duration) -> Self {
        Self(self.0.timeout(limit))
    }

    /// A 500 is a fault whatever the test is about, and would pass many a check that something is absent or unchanged.
    #[track_caller]
    pub fn send(self) -> Reply {
        let reply = self.try_send().unwrap();
        assert_ne!(reply.status, 500, "{}", reply.text);
        reply
    }

    pub fn try_send(self) -> reqwest::Result<Reply> {
        let response = self.0.send()?;
        Ok(Reply { status: response.status().as_u16(), headers: response.headers().clone(), text: response.text()? })
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    /// "" when it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// The JSON body of an answer that must have this status.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        serde_json::from_str(&self.text).expect(&self.text)
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        self.expect(200)
    }

    /// The `detail` of an answer that must be a problem document with this status.
    #[track_caller]
    pub fn problem(&self, status: u16) -> String {
        let problem = self.expect(status);
        assert_eq!(self.header("content-type"), "application/problem+json");
        problem["detail"].as_str().expect("a problem has a detail").to_owned()
    }
}
