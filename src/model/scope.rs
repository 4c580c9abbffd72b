//! Confinement: the entities and plants that a token reaches.

use serde::{Deserialize, Serialize};

use super::Name;

/// A token's `entities` claim. Without one it reaches everything.
///
/// Every query that lists or counts takes one, so that reading across entities has to be spelt out as [`Scope::ALL`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scope(Option<Vec<Name>>);

impl Scope {
    pub const ALL: Self = Self(None);

    pub fn of(entities: Option<Vec<Name>>) -> Self {
        Self(entities)
    }

    pub fn only(entity: &str) -> Self {
        Self(Some(vec![entity.into()]))
    }

    /// What is left of it once a filter has asked for one entity.
    pub fn narrowed_to(&self, entity: Option<&str>) -> Self {
        match entity {
            Some(entity) if self.sees(entity) => Self::only(entity),
            Some(_) => Self(Some(Vec::new())),
            None => self.clone(),
        }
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
