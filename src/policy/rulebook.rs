//! All that admins have set: the policy, the catalog and the closed days. They share one numbering, so an act's
//! `policy_version` names everything that it was decided under.

use std::borrow::Borrow;

use super::{Catalog, Document, FormerClocks, History, Policy, Product, catalog::BadProduct};
use crate::time::{Day, Instant, ZoneRules};

/// The policy in force, and what the rules need of the ones before it.
#[derive(Clone)]
pub struct Rulebook {
    pub policy: Policy,
    pub history: History,
}

impl Rulebook {
    pub fn empty(zones: &ZoneRules) -> Self {
        Self { policy: Policy::empty(zones), history: History::default() }
    }

    pub fn revise(&self) -> Revision {
        let (document, catalog) = (self.policy.document.clone(), self.policy.catalog.clone());
        Revision { document, catalog, history: self.history.clone(), former_clocks: self.policy.former_clocks.clone() }
    }
}

/// A rulebook on its way to a later version. Each change raises the version by one. Only the last document has to
/// fit today's zone rules, so it is checked at the end.
#[derive(Default)]
pub struct Revision {
    document: Document,
    catalog: Catalog,
    history: History,
    former_clocks: FormerClocks,
}

impl Revision {
    pub fn version(&self) -> u32 {
        self.history.version()
    }

    /// Remembers the plants' clocks that this document is about to replace.
    pub fn note_former_clocks(&mut self, document: &Document, at: Instant) {
        self.former_clocks.note((&self.document, self.history.version()), document, at);
    }

    /// It may close more days, and reopens none.
    pub fn replace_policy(&mut self, document: &Document) {
        self.history.add(document);
        self.document = document.clone();
    }

    /// Under rules version 1 the policy alone said what was closed.
    pub fn replace_policy_and_closings(&mut self, document: &Document) {
        self.replace_policy(document);
        self.history.reopen_as_in(document);
    }

    pub fn put_products(&mut self, products: impl IntoIterator<Item: Borrow<Product>>) -> Result<(), BadProduct> {
        self.catalog = self.catalog.with(products)?;
        self.history.add_catalog_version();
        Ok(())
    }

    pub fn close(&mut self, entity: &str, through: Day) -> Result<(), String> {
        match self.closed_through(entity)? {
            Some(closed) if closed > through => Err(format!("{entity} is closed through {closed} already")),
            _ => {
                self.history.add_closing(entity, Some(through));
                Ok(())
            }
        }
    }

    /// `None` opens every day.
    pub fn reopen(&mut self, entity: &str, through: Option<Day>) -> Result<(), String> {
        match self.closed_through(entity)? {
            None => Err(format!("no day of {entity} is closed")),
            Some(closed) if Some(closed) <= through => Err(format!("{entity} is closed only through {closed}")),
            Some(_) => {
                self.history.add_closing(entity, through);
                Ok(())
            }
        }
    }

    fn closed_through(&self, entity: &str) -> Result<Option<Day>, String> {
        match self.document.entities.contains_key(entity) {
            true => Ok(self.history.closings().closed_through(entity)),
            false => Err(format!("{entity} is not in the policy")),
        }
    }

    /// The document then shows the days that are closed, whatever it was stored with.
    pub fn check(self, zones: &ZoneRules) -> Result<Rulebook, String> {
        let Self { mut document, catalog, history, former_clocks } = self;
        let closings = history.closings();
        document.entities.iter_mut().for_each(|(name, entity)| entity.closed_through = closings.closed_through(name));
        let mut policy = Policy::check(document, history.version(), zones)?;
        (policy.catalog, policy.former_clocks) = (catalog, former_clocks);
        policy.closed = closings.entities().filter_map(|it| Some((it.clone(), closings.closed_through(it)?))).collect();
        Ok(Rulebook { policy, history })
    }
}
