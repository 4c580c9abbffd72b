//! The policy in force, and what the rules need of the ones before it.

use super::{History, Policy};
use crate::time::ZoneRules;

#[derive(Clone)]
pub struct Rulebook {
    pub policy: Policy,
    pub history: History,
}

impl Rulebook {
    pub fn empty(zones: &ZoneRules) -> Self {
        Self { policy: Policy::empty(zones), history: History::default() }
    }
}
