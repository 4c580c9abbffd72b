//! The part of the policy that a confined token may read, and the part that it may change.

use foldhash::HashSet;

use crate::{
    log::{Counter, Metric},
    model::{Name, Scope},
    policy::{Constant, Document},
    service::{Error, Result, View, access::Caller, filters::days},
};

pub struct Reach {
    scope: Scope,
    /// The nodes that have reported for its entities. Their ranks and zones explain its bookings.
    reporters: HashSet<Name>,
}

impl Reach {
    pub async fn of(view: &mut View, caller: &Caller) -> Result<Self> {
        let mut reach = Self { scope: caller.scope().clone(), reporters: HashSet::default() };
        if !reach.scope.is_all() {
            for (key, _) in view.tallies(caller.scope(), &[Metric::Received], days(None, None)).await? {
                if let Counter::Received { source, .. } = key.counter {
                    reach.reporters.insert(source);
                }
            }
        }
        Ok(reach)
    }

    pub fn visible(&self, mut document: Document) -> Document {
        let Document { inventory, nodes, entities, plants, feeds, .. } = &mut document;
        let is_ours = |name: &String| self.scope.sees(name);
        entities.retain(|name, _| is_ours(name));
        plants.retain(|name, _| is_ours(name));
        let mut hidden = HashSet::default();
        nodes.retain(|name, node| {
            let entity = node.receiving_entity.as_ref().or(inventory.default_entity.as_ref());
            let is_visible = entity.is_none_or(is_ours) || self.reporters.contains(name.as_str());
            hidden.extend((!is_visible).then(|| name.clone()));
            node.receiving_entity.take_if(|entity| !is_ours(entity));
            is_visible
        });
        inventory.default_entity.take_if(|entity| !is_ours(entity));
        feeds.retain(|_, feed| {
            feed.constants.iter().all(|(field, constant)| {
                let value = match constant {
                    Constant::Text(text) => text.clone(),
                    Constant::Whole(number) => number.to_string(),
                };
                match field.as_str() {
                    "receiving_entity" | "plant_id" => is_ours(&value),
                    "source_node" => !hidden.contains(&value),
                    _ => true,
                }
            })
        });
        document
    }

    /// A confined admin sends back what it can read, and changes only its own entities and plants. The rest stays.
    pub fn merge(&self, sent: Document, current: &Document) -> Result<Document> {
        if self.scope.is_all() {
            return Ok(sent);
        }
        let shared = |document: Document| Document { entities: [].into(), plants: [].into(), ..document };
        if !sent.entities.keys().chain(sent.plants.keys()).all(|name| self.scope.sees(name))
            || shared(sent.clone()) != shared(self.visible(current.clone()))
        {
            return Err(Error::Forbidden(
                "a token with an entities claim may change only those entities and plants".into(),
            ));
        }
        let mut merged = current.clone();
        merged.entities.retain(|name, _| !self.scope.sees(name));
        merged.plants.retain(|name, _| !self.scope.sees(name));
        merged.entities.extend(sent.entities);
        merged.plants.extend(sent.plants);
        Ok(merged)
    }
}
