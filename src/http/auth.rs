//! A handler gets its caller only by naming the roles that may call it.

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, header, request::Parts},
};
use itertools::Itertools;
use strum::IntoEnumIterator;

use super::Context;
use crate::service::{
    Error, Result,
    access::{Caller, Credential, Role},
    admin::revocations,
};

pub const INGEST: u8 = Role::Ingest as u8;
pub const ANALYST: u8 = Role::Analyst as u8;
pub const AUDITOR: u8 = Role::Auditor as u8;
pub const ADMIN: u8 = Role::Admin as u8;
/// Analysts and auditors may do whatever a reader may.
pub const READERS: u8 = Role::Reader as u8 | ANALYST | AUDITOR;

/// A caller who has at least one of `ROLES`.
pub struct Allowed<const ROLES: u8>(pub Caller);

impl<const ROLES: u8> FromRequestParts<Context> for Allowed<ROLES> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, context: &Context) -> Result<Self> {
        let caller = identify(&parts.headers, context).await?;
        tracing::Span::current().record("actor", &caller.sub);
        if caller.roles.iter().any(|role| *role as u8 & ROLES != 0) {
            return Ok(Self(caller));
        }
        let roles = Role::iter().filter(|role| *role as u8 & ROLES != 0).join(" or ");
        Err(Error::Forbidden(format!("this needs the role {roles}")))
    }
}

pub async fn identify(headers: &HeaderMap, context: &Context) -> Result<Caller> {
    let credential = credential(headers, context).await?;
    revocations::admit(&context.app, &credential).await.map(|()| credential.caller)
}

/// It may have been revoked.
pub async fn credential(headers: &HeaderMap, context: &Context) -> Result<Credential> {
    let credentials = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    match credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
        Some((_, token)) => context.tokens.verify(token.trim()).await,
        None => {
            Err(Error::Unauthenticated("send a token in Authorization: Bearer; `dateline token` prints one".into()))
        }
    }
}
