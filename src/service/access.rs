//! Who is asking, and how far their token reaches.

use serde::{Deserialize, Serialize};

use super::{Error, Result};
use crate::{
    log::Entry,
    model::{Name, Scope, quoted},
    time::Instant,
};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::Display,
    strum::EnumIter,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Ingest = 1,
    Reader = 2,
    Analyst = 4,
    Auditor = 8,
    Admin = 16,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Caller {
    pub sub: String,
    pub roles: Vec<Role>,
    /// The nodes and plants that it may post for. `*` is all.
    pub sources: Vec<Name>,
    pub entities: Scope,
}

/// A token whose signature and times have been checked.
pub struct Credential {
    pub caller: Caller,
    /// Names the token without giving it away.
    pub id: String,
    /// The earliest that it can have been made, if it says.
    pub issued_at: Option<Instant>,
    pub expires_in_s: u64,
}

impl Caller {
    /// The service itself, when it loads a policy file or the demo's data.
    pub fn local(sub: &str) -> Self {
        Self {
            sub: sub.into(),
            roles: vec![Role::Ingest, Role::Admin],
            sources: vec!["*".into()],
            entities: Scope::ALL,
        }
    }

    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    pub fn scope(&self) -> &Scope {
        &self.entities
    }

    pub fn sees(&self, entity: &str) -> bool {
        self.entities.sees(entity)
    }

    /// The winner of a dispute can be of another entity than the entry's record.
    pub fn sees_winner(&self, entry: &Entry) -> bool {
        entry.winner_entity.is_empty() || self.sees(&entry.winner_entity)
    }

    pub fn require_unconfined(&self, action: &str) -> Result<()> {
        match self.entities.is_all() {
            true => Ok(()),
            false => Err(Error::Forbidden(format!("{action} needs a token without an entities claim"))),
        }
    }

    /// A record that names no source or entity is dead-lettered, so it is let through.
    pub fn require_may_post(&self, source: &str, entity: &str) -> Result<()> {
        let refuse = |claim, name| {
            Err(Error::Forbidden(format!(
                "the batch names {}, which is not in the token's {claim} claim",
                quoted(name)
            )))
        };
        if self.sources.is_empty() {
            Err(Error::Forbidden("the token has no sources claim, so it may post for no node or plant".into()))
        } else if !source.is_empty() && !self.sources.iter().any(|name| name == "*" || name == source) {
            refuse("sources", source)
        } else if !entity.is_empty() && !self.sees(entity) {
            refuse("entities", entity)
        } else {
            Ok(())
        }
    }
}
