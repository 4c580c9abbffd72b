//! Bearer tokens: JWTs signed with the service's secret, or by the company's provider.

use std::{sync::Arc, time::Duration};

use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation, errors::ErrorKind};
use serde::{Deserialize, Serialize};

use super::oidc::{Oidc, OidcSettings};
use crate::{
    model::{MAX_ID_BYTES, Name},
    service::{Error, Result, access::Caller},
};

const AUDIENCE: &str = "dateline";

pub struct Tokens {
    signing: EncodingKey,
    checking: DecodingKey,
    validation: Validation,
    oidc: Option<Arc<Oidc>>,
}

#[derive(Serialize, Deserialize)]
struct Claims {
    sub: String,
    #[serde(default)]
    roles: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    sources: Vec<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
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
        let Caller { sub, roles, sources, entities } = caller.clone();
        let mut claims = serde_json::json!(Claims {
            sub,
            roles: roles.iter().map(ToString::to_string).collect(),
            sources,
            entities: entities.names().map(Vec::from)
        });
        claims["aud"] = AUDIENCE.into();
        claims["exp"] = (jsonwebtoken::get_current_timestamp() + lifetime.as_secs()).into();
        Ok(jsonwebtoken::encode(&Header::default(), &claims, &self.signing)?)
    }

    pub async fn verify(&self, token: &str) -> Result<Caller> {
        let claims: Claims = match (&self.oidc, jsonwebtoken::decode_header(token).map_err(refusal)?) {
            (Some(oidc), header) if header.alg != Algorithm::HS256 => {
                serde_json::from_value(oidc.verify(token, &header).await?).map_err(|error| refusal(error.into()))?
            }
            _ => jsonwebtoken::decode(token, &self.checking, &self.validation).map_err(refusal)?.claims,
        };
        claims.into_caller()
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
        let Self { sub, roles, sources, entities } = self;
        let names = sources.iter().chain(entities.iter().flatten()).map(Name::as_str).chain([sub.as_str()]);
        if !names.into_iter().all(|name| (1..=MAX_ID_BYTES).contains(&name.len()) && !name.contains(char::is_control)) {
            return Err(Error::Unauthenticated(
                "the token's sub, sources and entities take 1 to 256 bytes of text each".into(),
            ));
        }
        let entities =
            crate::model::Scope::of(entities.filter(|entities| !entities.iter().any(|entity| entity == "*")));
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
