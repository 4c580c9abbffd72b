//! Lays the rows of an upload over the products that are there.

use foldhash::HashMap;
use itertools::Itertools;
use smallvec::SmallVec;

use super::{Catalog, Product};
use crate::model::{Name, Quantity, canonical_unit, quoted};

/// What one row says of a product. What it leaves out stays as it is.
#[derive(Debug, Default)]
pub struct Edit {
    pub row: Row,
    pub sku_id: Name,
    pub uom: Option<Name>,
    pub units: SmallVec<[(Name, Quantity); 1]>,
    /// Each with its node first.
    pub aliases: SmallVec<[(Name, Name); 1]>,
    /// Whether the product's other units go. Otherwise these are added to them.
    pub replaces_units: bool,
    pub replaces_aliases: bool,
    pub removes: bool,
}

/// Where a row stands in what was sent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Row {
    #[default]
    Unknown,
    Line(u32),
    Item(u32),
}

impl std::fmt::Display for Row {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Unknown => write!(f, "a row"),
            Self::Line(line) => write!(f, "line {line}"),
            Self::Item(index) => write!(f, "products[{index}]"),
        }
    }
}

impl Edit {
    pub fn refusal(&self, cause: impl std::fmt::Display) -> String {
        format!("{}, product {}: {cause}", self.row, quoted(&self.sku_id))
    }
}

/// One product of an upload, before and after it.
pub struct Edited<'e> {
    /// The row that gives its base unit, or else its first.
    pub edit: &'e Edit,
    pub before: Option<Product>,
    pub after: Product,
}

impl Edited<'_> {
    pub fn is_a_change(&self) -> bool {
        self.before.as_ref().map_or(!self.after.removed, |before| *before != self.after)
    }

    /// The base unit that it no longer has.
    pub fn former_unit(&self) -> Option<&Name> {
        let before = &self.before.as_ref()?.uom;
        (!before.is_empty() && canonical_unit(before) != canonical_unit(&self.after.uom)).then_some(before)
    }
}

/// Each alias that an upload gives, with its node first, and the row that gives it.
type Claims<'e> = HashMap<(&'e str, &'e str), &'e Edit>;

impl Catalog {
    /// Gives `each` the products one at a time, so that a large upload is never held in full twice. An alias moves
    /// to another product only if the upload also lists the one that has it.
    pub fn edit<'e>(&self, edits: &'e [Edit], mut each: impl FnMut(Edited<'e>)) -> Result<(), String> {
        let by_id = edits.iter().sorted_by_key(|edit| &edit.sku_id).collect_vec();
        let is_listed = |sku_id: &str| by_id.binary_search_by_key(&sku_id, |edit| edit.sku_id.as_str()).is_ok();
        let mut claims = Claims::default();
        for edit in edits {
            for (node, alias) in &edit.aliases {
                let first = *claims.entry((node, alias)).or_insert(edit);
                let cause = match self.owner(node, alias) {
                    _ if first.sku_id != edit.sku_id => format!("{} too, in {}", quoted(&first.sku_id), first.row),
                    Some(owner) if !is_listed(owner) => {
                        format!("{}; to move it, also list that product without it", quoted(owner))
                    }
                    _ => continue,
                };
                let (alias, node) = (quoted(alias), quoted(node));
                return Err(edit.refusal(format!("the alias {alias} of node {node} stands for the product {cause}")));
            }
        }
        for rows in by_id.chunk_by(|one, other| one.sku_id == other.sku_id) {
            each(self.edit_one(rows, &claims)?);
        }
        Ok(())
    }

    fn edit_one<'e>(&self, rows: &[&'e Edit], claims: &Claims) -> Result<Edited<'e>, String> {
        let edit = rows.iter().copied().find(|row| row.uom.is_some()).unwrap_or(rows[0]);
        let before = self.get(&edit.sku_id).map(|product| product.to_product());
        let mut after = Product { sku_id: edit.sku_id.clone(), removed: edit.removes, ..Product::default() };
        if let Some(other) = rows.iter().find(|row| row.removes != edit.removes) {
            return Err(other.refusal(format!("it is both removed and kept, here and in {}", edit.row)));
        }
        if edit.removes {
            return Ok(Edited { edit, before, after });
        }
        let old = before.clone().unwrap_or_default();
        after.uom = edit.uom.clone().unwrap_or_else(|| old.uom.clone());
        for row in rows {
            add_row(&mut after, row, edit).map_err(|cause| row.refusal(cause))?;
        }
        if !rows.iter().any(|row| row.replaces_units) {
            let given = after.units.keys().map(|unit| canonical_unit(unit)).collect_vec();
            for (unit, factor) in old.units.iter().filter(|(unit, _)| !given.contains(&canonical_unit(unit))) {
                if canonical_unit(&old.uom) != canonical_unit(&after.uom) {
                    let cause = format!("its base unit changes, so the factor of {} must be given anew", quoted(unit));
                    return Err(edit.refusal(cause));
                }
                after.units.insert(unit.clone(), *factor);
            }
        }
        if !rows.iter().any(|row| row.replaces_aliases) {
            for (node, alias) in old.each_alias().filter(|(node, alias)| !claims.contains_key(&(node, alias))) {
                after.aliases.entry(node.clone()).or_default().push(alias.clone());
            }
        }
        for aliases in after.aliases.values_mut() {
            aliases.sort_unstable();
            aliases.dedup();
        }
        after.check().map_err(|cause| edit.refusal(cause))?;
        Ok(Edited { edit, before, after })
    }
}

/// `first` is the row that gave the product its base unit.
fn add_row(product: &mut Product, row: &Edit, first: &Edit) -> Result<(), String> {
    if let Some(uom) = row.uom.as_ref().filter(|uom| canonical_unit(uom) != canonical_unit(&product.uom)) {
        return Err(format!("its uom is {} here and {} in {}", quoted(uom), quoted(&product.uom), first.row));
    }
    for (unit, factor) in &row.units {
        if let Some(other) = product.units.insert(unit.clone(), *factor).filter(|other| other != factor) {
            return Err(format!("the factor of {} is given as {other} and as {factor}", quoted(unit)));
        }
    }
    for (node, alias) in &row.aliases {
        product.aliases.entry(node.clone()).or_default().push(alias.clone());
    }
    product.check()
}
