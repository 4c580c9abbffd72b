//! What an OpenID Connect provider publishes: its endpoints and its signing keys.

use std::net::IpAddr;

use anyhow::{Context, bail, ensure};
use jsonwebtoken::{
    Algorithm, DecodingKey,
    jwk::{AlgorithmParameters, EllipticCurve, Jwk, PublicKeyUse},
};
use reqwest::{Client, Url};
use serde::{Deserialize, de::DeserializeOwned};

const MAX_DOCUMENT_BYTES: usize = 1 << 20;

pub struct Published {
    pub endpoints: Endpoints,
    pub keys: Vec<Key>,
}

/// Where a browser signs in. A provider that serves only machines may have neither.
#[derive(Clone, Debug, Deserialize)]
pub struct Endpoints {
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: Option<String>,
}

pub struct Key {
    pub id: Option<String>,
    /// The only one that this key verifies, whatever a token's header asks for.
    pub algorithm: Algorithm,
    pub public: DecodingKey,
}

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    jwks_uri: String,
    #[serde(flatten)]
    endpoints: Endpoints,
}

#[derive(Deserialize)]
struct KeySet {
    /// Read one by one, so that a key of an unknown kind does not spoil the rest.
    keys: Vec<serde_json::Value>,
}

pub async fn fetch(client: &Client, issuer: &str) -> anyhow::Result<Published> {
    let address = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
    let Discovery { issuer: named, jwks_uri, endpoints } = get(client, &address).await?;
    ensure!(named == issuer, "the provider calls itself {named:?}; DATELINE_OIDC_ISSUER must be exactly that");
    for endpoint in endpoints.authorization_endpoint.iter().chain(&endpoints.token_endpoint) {
        secure_url(endpoint)?;
    }
    let set: KeySet = get(client, &jwks_uri).await?;
    let keys = set.keys.into_iter().filter_map(|key| signing_key(serde_json::from_value(key).ok()?)).collect();
    Ok(Published { endpoints, keys })
}

fn signing_key(jwk: Jwk) -> Option<Key> {
    let algorithm = match &jwk.algorithm {
        AlgorithmParameters::RSA(_) => Algorithm::RS256,
        AlgorithmParameters::EllipticCurve(key) if key.curve == EllipticCurve::P256 => Algorithm::ES256,
        _ => return None,
    };
    let signs = jwk.common.public_key_use.as_ref().is_none_or(|purpose| *purpose == PublicKeyUse::Signature);
    let agrees = jwk.common.key_algorithm.is_none_or(|declared| declared == algorithm.into());
    let public = DecodingKey::from_jwk(&jwk).ok().filter(|_| signs && agrees)?;
    Some(Key { id: jwk.common.key_id, algorithm, public })
}

async fn get<T: DeserializeOwned>(client: &Client, address: &str) -> anyhow::Result<T> {
    let mut response = client.get(secure_url(address)?).send().await?;
    ensure!(response.status().is_success(), "{address} answered {}", response.status());
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        ensure!(body.len() <= MAX_DOCUMENT_BYTES, "{address} sent more than 1 MiB");
    }
    serde_json::from_slice(&body).with_context(|| format!("cannot read what {address} sent"))
}

/// Keys that came over plain HTTP could be anyone's.
pub fn secure_url(address: &str) -> anyhow::Result<Url> {
    let url = Url::parse(address).with_context(|| format!("{address:?} is not a URL"))?;
    match url.scheme() {
        "https" => Ok(url),
        "http" if is_loopback(&url) => Ok(url),
        _ => bail!("{address:?} must use https, unless it is on loopback"),
    }
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
