//! Confinement: the entities and plants that a token reaches.

use serde::{Deserialize, Serialize};

use super::Name;

/// A token's `entities` claim. Without one it reaches everything.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scope(Option<Vec<Name>>);

impl Scope {
    pub const ALL: Self = Self(None);

    pub fn of(entities: Option<Vec<Name>>) -> Self {
        Self(entities)
    }

    pub fn is_all(&self) -> bool {
        self.0.is_none()
    }

    /// What has no known entity is outside every confined token's reach.
    pub fn sees(&self, entity: &str) -> bool {
        self.0.as_ref().is_none_or(|entities| entities.iter().any(|name| name == entity))
    }

    pub fn names(&self) -> Option<&[Name]> {
        self.0.as_deref()
    }
}
