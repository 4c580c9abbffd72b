//! Bearer tokens: JWTs signed with the service's secret, or by the company's provider.

use std::{sync::Arc, time::Duration};

use aws_lc_rs::digest::{SHA256, digest};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation, errors::ErrorKind};
use serde::Deserialize;

use super::oidc::{CLOCK_LEEWAY_S, Oidc, OidcSettings};
use crate::{
    model::{MAX_ID_BYTES, Name, Scope},
    service::{
        Error, Result,
        access::{Caller, Credential},
    },
    time::Instant,
};

const AUDIENCE: &str = "dateline";

pub struct Tokens {
    signing: EncodingKey,
    checking: DecodingKey,
    validation: Validation,
    oidc: Option<Arc<Oidc>>,
}

#[derive(Deserialize)]
struct Claims {
    sub: String,
    /// Seconds, which some providers give with a fraction.
    exp: f64,
    iat: Option<f64>,
    #[serde(default)]
    roles: Vec<String>,
    #[serde(default)]
    sources: Vec<Name>,
    entities: Option<Vec<Name>>,
}

impl Tokens {
    pub fn new(secret: &str) -> anyhow::Result<Self> {
        anyhow::ensure!(
            secret.len() >= 32,
            "DATELINE_JWT_SECRET must be at least 32 bytes; try `openssl rand -hex 32`"
        );
        let (signing, checking) =
            (EncodingKey::from_secret(secret.as_bytes())?, DecodingKey::from_secret(secret.as_bytes())?);
        Ok(Self { signing, checking, validation: validation(Algorithm::HS256, AUDIENCE), oidc: None })
    }

    /// Also takes the tokens of an OpenID Connect provider, if one is set.
    pub fn with_provider(self, settings: &OidcSettings) -> anyhow::Result<Self> {
        Ok(Self { oidc: Oidc::start(settings)?, ..self })
    }

    pub fn oidc(&self) -> Option<&Arc<Oidc>> {
        self.oidc.as_ref()
    }

    pub fn mint(&self, caller: &Caller, lifetime: Duration) -> anyhow::Result<String> {
        let (Caller { sub, roles, sources, entities }, now) = (caller, jsonwebtoken::get_current_timestamp());
        // Without `jti`, two tokens made in one second could not be revoked apart.
        let mut claims = serde_json::json!({
            "sub": sub, "roles": roles, "sources": sources, "aud": AUDIENCE,
            "iat": now, "exp": now + lifetime.as_secs(), "jti": uuid::Uuid::new_v4(),
        });
        if let Some(entities) = entities.names() {
            claims["entities"] = serde_json::json!(entities);
        }
        Ok(jsonwebtoken::encode(&Header::default(), &claims, &self.signing)?)
    }

    pub async fn verify(&self, token: &str) -> Result<Credential> {
        let (claims, leeway_s): (Claims, u64) = match (&self.oidc, jsonwebtoken::decode_header(token).map_err(refusal)?)
        {
            (Some(oidc), header) if header.alg != Algorithm::HS256 => {
                let claims = serde_json::from_value(oidc.verify(token, &header).await?);
                (claims.map_err(|error| refusal(error.into()))?, CLOCK_LEEWAY_S)
            }
            _ => (jsonwebtoken::decode(token, &self.checking, &self.validation).map_err(refusal)?.claims, 0),
        };
        // The signature is left out, since anyone can turn an ES256 signature into a second valid one.
        let signed = token.rsplit_once('.').map_or(token, |(signed, _)| signed);
        Ok(Credential {
            id: hex::encode(&digest(&SHA256, signed.as_bytes()).as_ref()[..16]),
            issued_at: claims
                .iat
                .and_then(|iat| chrono::DateTime::from_timestamp((iat - leeway_s as f64) as i64, 0))
                .map(Instant::from),
            expires_in_s: (claims.exp as u64)
                .saturating_add(leeway_s)
                .saturating_sub(jsonwebtoken::get_current_timestamp()),
            caller: claims.into_caller()?,
        })
    }
}

pub(super) fn validation(algorithm: Algorithm, audience: &str) -> Validation {
    let mut validation = Validation::new(algorithm);
    validation.set_audience(&[audience]);
    validation.set_required_spec_claims(&["sub", "exp", "aud"]);
    (validation.validate_nbf, validation.leeway) = (true, 0);
    validation
}

impl Claims {
    /// Roles that mean nothing here are another application's, and are ignored.
    fn into_caller(self) -> Result<Caller> {
        let Self { sub, roles, sources, entities, .. } = self;
        let names = sources.iter().chain(entities.iter().flatten()).map(Name::as_str).chain([sub.as_str()]);
        if !names.into_iter().all(|name| (1..=MAX_ID_BYTES).contains(&name.len()) && !name.contains(char::is_control)) {
            return Err(Error::Unauthenticated(
                "the token's sub, sources and entities take 1 to 256 bytes of text each".into(),
            ));
        }
        let entities = Scope::of(entities.filter(|entities| !entities.iter().any(|entity| entity == "*")));
        Ok(Caller { sub, roles: roles.iter().filter_map(|role| role.parse().ok()).collect(), sources, entities })
    }
}

pub(super) fn refusal(error: jsonwebtoken::errors::Error) -> Error {
    Error::Unauthenticated(match error.kind() {
        ErrorKind::ExpiredSignature => "the token has expired".into(),
        ErrorKind::ImmatureSignature => "the token is not valid yet".into(),
        ErrorKind::InvalidAudience => "the token's aud is not this service".into(),
        ErrorKind::InvalidIssuer => "the token's iss is not this service's provider".into(),
        ErrorKind::MissingRequiredClaim(claim) => format!("the token has no {claim} claim"),
        ErrorKind::InvalidSignature | ErrorKind::InvalidAlgorithm => {
            "the token is not signed with a key of this service".into()
        }
        _ => "the token is not a JWT with a text sub, and lists of text for roles, sources and entities".into(),
    })
}
