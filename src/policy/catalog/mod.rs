//! The product catalog: which product a node means by an id, and how its units convert.

mod edit;
mod product;
mod sorted;

use std::{borrow::Borrow, sync::Arc};

pub use edit::{Edit, Edited, Row};
use foldhash::HashMap;
use itertools::Itertools;
use product::{FIELD, after_key, key};
pub use product::{Product, ProductRef};
use sorted::SortedLines;

use crate::model::{Name, canonical_id, quoted};

/// One version of the catalog. A copy costs nothing, and the next version shares all that it does not change.
#[derive(Clone, Default)]
pub struct Catalog {
    products: SortedLines,
    aliases: Aliases,
    /// The aliases that were taken from a product. Reports stored under it are still found through them.
    former_aliases: Aliases,
}

/// For each node, lines of an alias's key and its product's id.
#[derive(Clone, Default)]
struct Aliases(Arc<HashMap<Name, SortedLines>>);

/// For each node, the lines to remove and the lines to add.
type AliasChanges = HashMap<Name, (Vec<String>, Vec<String>)>;

/// Why a product cannot go into the catalog.
#[derive(Debug, PartialEq)]
pub struct BadProduct {
    /// Its place among those that were given.
    pub index: usize,
    pub cause: String,
}

impl Aliases {
    /// The node's spellings of this id, each with its product's id.
    fn like<'c>(&'c self, node: &str, id: &str) -> impl Iterator<Item = (&'c str, &'c str)> + use<'c> {
        self.0.get(node).map(|lines| spellings(lines, id)).into_iter().flatten().map(after_key)
    }

    fn changed(&self, changes: AliasChanges) -> Self {
        let mut by_node = self.0.clone();
        for (node, (removed, added)) in changes {
            let lines = Arc::make_mut(&mut by_node).entry(node).or_default();
            *lines = lines.changed(removed, added);
        }
        Self(by_node)
    }
}

/// The lines whose key is any spelling of `id`.
fn spellings<'c>(lines: &'c SortedLines, id: &str) -> impl Iterator<Item = &'c str> + use<'c> {
    let mut start = canonical_id(id);
    start.push(FIELD);
    lines.from(&start).take_while(move |line| line.starts_with(start.as_str()))
}

impl Catalog {
    pub fn len(&self) -> usize {
        self.products.len()
    }

    pub fn is_empty(&self) -> bool {
        self.products.is_empty()
    }

    pub fn has_aliases_of(&self, node: &str) -> bool {
        self.aliases.0.get(node).is_some_and(|lines| !lines.is_empty())
    }

    /// The product that a node means by `sku`. An exact spelling comes first, and then any other that fits one
    /// product only. In both rounds the node's alias comes before a product's own id.
    pub fn find(&self, node: &str, sku: &str) -> Option<ProductRef<'_>> {
        if self.is_empty() {
            return None;
        }
        let mut aliased = smallvec::SmallVec::<[&str; 2]>::new();
        for (alias, product) in self.aliases.like(node, sku) {
            if alias == sku {
                return self.get(product);
            }
            aliased.push(product);
        }
        self.get(sku).or_else(|| match aliased.is_empty() {
            true => self.spelled_like(sku).exactly_one().ok(),
            false => self.get(aliased.into_iter().dedup().exactly_one().ok()?),
        })
    }

    /// The product with exactly this id.
    pub fn get(&self, sku_id: &str) -> Option<ProductRef<'_>> {
        self.spelled_like(sku_id).find(|product| product.sku_id() == sku_id)
    }

    /// The products whose own id is a spelling of this one.
    pub fn spelled_like<'c>(&'c self, sku_id: &str) -> impl Iterator<Item = ProductRef<'c>> + use<'c> {
        spellings(&self.products, sku_id).map(ProductRef::unpack)
    }

    /// Those of them that [`Self::after`] gives.
    pub fn spelled_like_after<'c>(
        &'c self,
        sku_id: &str,
        after: Option<&str>,
    ) -> impl Iterator<Item = ProductRef<'c>> + use<'c> {
        let after = after.map(key).unwrap_or_default();
        self.spelled_like(sku_id).filter(move |product| key(product.sku_id()) > after)
    }

    /// The ids of the products that any spelling of this alias stood for in earlier versions.
    pub fn former_ids<'c>(&'c self, node: &str, sku: &str) -> impl Iterator<Item = &'c str> + use<'c> {
        self.former_aliases.like(node, sku).map(|(_, product)| product)
    }

    /// The products after this id, or all of them, in the order of their canonical ids.
    pub fn after<'c>(&'c self, sku_id: Option<&'c str>) -> impl Iterator<Item = ProductRef<'c>> {
        let products = self.products.from(&sku_id.map(key).unwrap_or_default()).map(ProductRef::unpack);
        products.skip_while(move |product| Some(product.sku_id()) == sku_id)
    }

    /// The next version, in which each of these takes the place of the product with its id.
    pub fn with(&self, products: impl IntoIterator<Item: Borrow<Product>>) -> Result<Self, BadProduct> {
        let (mut removed, mut added) = (Vec::new(), Vec::new());
        let (mut aliases, mut former) = (AliasChanges::default(), AliasChanges::default());
        let mut ids = indexmap::IndexSet::new();
        for (index, product) in products.into_iter().enumerate() {
            let product: &Product = product.borrow();
            product.check().map_err(|cause| BadProduct { index, cause })?;
            if !ids.insert(product.sku_id.clone()) {
                return Err(BadProduct { index, cause: "it is listed twice".into() });
            }
            let line_of = |alias: &str| key(alias) + &product.sku_id;
            if let Some(old) = self.get(&product.sku_id) {
                removed.push(old.line.to_owned());
                for (node, alias) in old.each_alias() {
                    aliases.entry(node.into()).or_default().0.push(line_of(alias));
                    if product.removed || !product.aliases.get(node).is_some_and(|it| it.iter().any(|it| it == alias)) {
                        former.entry(node.into()).or_default().1.push(line_of(alias));
                    }
                }
            }
            if !product.removed {
                added.push(product.pack());
                for (node, alias) in product.each_alias() {
                    aliases.entry(node.clone()).or_default().1.push(line_of(alias));
                }
            }
        }
        let next = Self {
            products: self.products.changed(removed, added),
            aliases: self.aliases.changed(aliases),
            former_aliases: self.former_aliases.changed(former),
        };
        // From the end, so that of two rows with one alias the later one is named.
        for (index, product) in ids.iter().enumerate().rev().filter_map(|(index, id)| Some((index, next.get(id)?))) {
            next.check_aliases(product).map_err(|cause| BadProduct { index, cause })?;
        }
        Ok(next)
    }

    /// The product that has exactly this alias.
    fn owner(&self, node: &str, alias: &str) -> Option<&str> {
        self.aliases.like(node, alias).find(|(spelling, _)| *spelling == alias).map(|(_, product)| product)
    }

    fn check_aliases(&self, product: ProductRef) -> Result<(), String> {
        for (node, alias) in product.each_alias() {
            let mut owners = self.aliases.like(node, alias);
            if let Some((_, other)) = owners.find(|(spelling, owner)| *spelling == alias && *owner != product.sku_id())
            {
                let (node, alias, other) = (quoted(node), quoted(alias), quoted(other));
                return Err(format!("the alias {alias} of node {node} also stands for the product {other}"));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
