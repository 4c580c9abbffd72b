//! Sign-in through an OpenID Connect provider.

mod claims;
mod provider;

use std::{
    sync::{Arc, RwLock},
    time::Duration,
};

use anyhow::Context;
use jsonwebtoken::Header;
use reqwest::{Client, redirect};
use serde_json::Value;
use tokio::{sync::Mutex, time::Instant};

pub use self::provider::{Endpoints, is_loopback};
use self::provider::{Key, Published};
use super::tokens;
use crate::service::{Error, Result};

/// Anyone can present a token with an unknown key, so that makes us ask the provider at most this often.
const DEMAND_PAUSE: Duration = Duration::from_secs(10);
/// A provider whose clock is a little ahead gives out tokens that are not valid yet by ours.
pub const CLOCK_LEEWAY_S: u64 = 30;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Company sign-in")]
pub struct OidcSettings {
    /// The provider, exactly as its tokens name it in `iss`
    #[arg(long, env = "DATELINE_OIDC_ISSUER", value_name = "URL")]
    oidc_issuer: Option<String>,
    /// What the provider's tokens must have in `aud`
    #[arg(long, env = "DATELINE_OIDC_AUDIENCE", value_name = "NAME", default_value = "dateline")]
    oidc_audience: String,
    /// The public client that the console signs in as
    #[arg(long, env = "DATELINE_OIDC_CLIENT_ID", value_name = "ID", requires = "oidc_issuer")]
    oidc_client_id: Option<String>,
    /// What the console asks for, so that its access token has the audience and the roles
    #[arg(long, env = "DATELINE_OIDC_SCOPE", value_name = "WORDS", default_value = "openid")]
    oidc_scope: String,
    /// Where tokens keep the roles, such as resource_access.dateline.roles
    #[arg(long, env = "DATELINE_OIDC_ROLES_CLAIM", value_name = "PATH", default_value = "roles")]
    oidc_roles_claim: String,
    /// Where tokens keep the sources that they may post for
    #[arg(long, env = "DATELINE_OIDC_SOURCES_CLAIM", value_name = "PATH", default_value = "sources")]
    oidc_sources_claim: String,
    /// Where tokens keep the entities that confine them. Once it is set, a token with nothing there is refused
    /// [default: entities, and a token without it reaches all]
    #[arg(long, env = "DATELINE_OIDC_ENTITIES_CLAIM", value_name = "PATH")]
    oidc_entities_claim: Option<String>,
    /// How often the provider's keys are fetched again, and so how long a withdrawn key still works
    #[arg(long, env = "DATELINE_OIDC_REFRESH_S", value_name = "SECONDS", default_value_t = 300)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    oidc_refresh_s: u32,
}

pub struct Oidc {
    issuer: String,
    settings: OidcSettings,
    client: Client,
    /// The last that the provider gave. It outlasts an outage.
    published: RwLock<Option<Arc<Published>>>,
    /// When a request last caused a fetch. Held during any fetch, so that there is one at a time.
    demanded_at: Mutex<Option<Instant>>,
}

impl Oidc {
    /// `None` if no issuer is set. The provider need not be up: its keys are fetched in the background from now on.
    pub fn start(settings: &OidcSettings) -> anyhow::Result<Option<Arc<Self>>> {
        let Some(issuer) = settings.oidc_issuer.clone().filter(|issuer| !issuer.is_empty()) else { return Ok(None) };
        provider::secure_url(&issuer).context("DATELINE_OIDC_ISSUER")?;
        let client = Client::builder().redirect(redirect::Policy::none()).timeout(Duration::from_secs(5)).build()?;
        let (published, demanded_at) = Default::default();
        let oidc = Arc::new(Self { issuer, settings: settings.clone(), client, published, demanded_at });
        tokio::spawn(oidc.clone().keep_fresh());
        Ok(Some(oidc))
    }

    pub fn issuer(&self) -> &str {
        &self.issuer
    }

    pub fn client_id(&self) -> Option<&str> {
        self.settings.oidc_client_id.as_deref().filter(|id| !id.is_empty())
    }

    pub fn scope(&self) -> &str {
        &self.settings.oidc_scope
    }

    pub fn audience(&self) -> &str {
        &self.settings.oidc_audience
    }

    /// `None` while the provider has never answered.
    pub async fn endpoints(self: &Arc<Self>) -> Option<Endpoints> {
        Some(self.published_with(|_| true).await?.endpoints.clone())
    }

    /// The claims of a valid token, with roles, sources and entities under those names and as lists.
    pub async fn verify(self: &Arc<Self>, token: &str, header: &Header) -> Result<Value> {
        let suits = |key: &&Key| key.algorithm == header.alg && (header.kid.is_none() || key.id == header.kid);
        let published = self.published_with(|published| published.keys.iter().any(|key| suits(&key))).await;
        let mut refusal = Error::Unauthenticated(
            "the token's key is not among the RS256 and ES256 keys last fetched from the provider".into(),
        );
        let (issuers, audiences) = claims::accepted(&self.issuer, self.audience());
        for key in published.iter().flat_map(|published| &published.keys).filter(suits) {
            let mut validation = tokens::validation(key.algorithm, self.audience());
            validation.set_issuer(&issuers);
            validation.set_audience(&audiences);
            validation.required_spec_claims.insert("iss".into());
            validation.leeway = CLOCK_LEEWAY_S;
            match jsonwebtoken::decode(token, &key.public, &validation) {
                Ok(verified) if claims::is_id_token(header.typ.as_deref(), &verified.claims, self.client_id()) => {
                    return Err(Error::Unauthenticated("this is an ID token; send the provider's access token".into()));
                }
                Ok(verified) => return claims::usual(&verified.claims, &self.settings),
                Err(error) => refusal = tokens::refusal(error),
            }
        }
        Err(refusal)
    }

    /// What is published, fetched again first if it does not have what is `wanted` and the pause allows.
    async fn published_with(self: &Arc<Self>, wanted: impl Fn(&Published) -> bool) -> Option<Arc<Published>> {
        let known = || self.published.read().expect("no holder panics").clone();
        if let Some(known) = known().filter(|known| wanted(known)) {
            return Some(known);
        }
        let oidc = self.clone();
        // In a task of its own, so that a client hanging up cannot use up the pause for nothing.
        let _ = tokio::spawn(async move {
            let mut demanded_at = oidc.demanded_at.lock().await;
            if demanded_at.is_none_or(|at| at.elapsed() >= DEMAND_PAUSE) {
                oidc.fetch().await;
                *demanded_at = Some(Instant::now());
            }
        })
        .await;
        known()
    }

    async fn keep_fresh(self: Arc<Self>) {
        loop {
            let turn = self.demanded_at.lock().await;
            self.fetch().await;
            drop(turn);
            tokio::time::sleep(Duration::from_secs(self.settings.oidc_refresh_s.into())).await;
        }
    }

    async fn fetch(&self) {
        match provider::fetch(&self.client, &self.issuer).await {
            Ok(published) => *self.published.write().expect("no holder panics") = Some(published.into()),
            Err(error) => tracing::warn!(error = format!("{error:#}"), "cannot fetch the OIDC provider's keys"),
        }
    }
}
