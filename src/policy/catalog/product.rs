//! One product: as it is sent and logged, and as the catalog packs it.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{MAX_ID_BYTES, Name, Quantity, canonical_id, canonical_unit, quoted};

/// No id holds a control character, so these part the fields of a packed line, and sort before any text.
pub const FIELD: char = '\u{1}';
const ITEM: char = '\u{2}';

const MAX_UNITS: usize = 100;
const MAX_ALIASES: usize = 1000;

/// A product, its units, and the ids that nodes have for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Product {
    #[schema(value_type = String, example = "BOLT")]
    pub sku_id: Name,
    /// The base unit, in which it is booked. Empty if its reports keep their own.
    #[schema(value_type = String, example = "EA")]
    pub uom: Name,
    /// How many base units one of each other unit holds.
    #[schema(value_type = BTreeMap<String, Quantity>, example = json!({"CS": "12"}))]
    pub units: BTreeMap<Name, Quantity>,
    /// Each node's own ids for it.
    #[schema(value_type = BTreeMap<String, Vec<String>>, example = json!({"memphis": ["M-77"]}))]
    pub aliases: BTreeMap<Name, Vec<Name>>,
    /// Only in the log, for a product that was taken out of the catalog.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schema(ignore)]
    pub removed: bool,
}

impl Product {
    /// Each alias with its node.
    pub fn each_alias(&self) -> impl Iterator<Item = (&Name, &Name)> {
        self.aliases.iter().flat_map(|(node, aliases)| aliases.iter().map(move |alias| (node, alias)))
    }

    /// What can be wrong with a product by itself.
    pub fn check(&self) -> Result<(), String> {
        check_id("sku_id", &self.sku_id)?;
        if !self.uom.is_empty() {
            check_id("uom", &self.uom)?;
        } else if !self.units.is_empty() {
            return Err("it has units but no uom to count them in".into());
        }
        if self.units.len() > MAX_UNITS || self.each_alias().count() > MAX_ALIASES {
            return Err(format!("a product takes at most {MAX_UNITS} units and {MAX_ALIASES} aliases"));
        }
        let mut seen = vec![(canonical_unit(&self.uom), &self.uom, Quantity::from(1))];
        for (unit, factor) in &self.units {
            check_id("a unit", unit)?;
            if *factor <= Quantity::from(0) {
                return Err(format!("the factor of {} is {factor}, and must be above 0", quoted(unit)));
            }
            let canonical = canonical_unit(unit);
            if let Some((_, other, its)) = seen.iter().find(|(it, _, its)| *it == canonical && its != factor) {
                let (unit, other) = (quoted(unit), quoted(other));
                return Err(format!("the factor of {unit} is {factor}, but it is the same unit as {other}, at {its}"));
            }
            seen.push((canonical, unit, *factor));
        }
        self.each_alias().try_for_each(|(node, alias)| check_id("a node", node).and(check_id("an alias", alias)))
    }

    pub(super) fn pack(&self) -> String {
        let units = self.units.iter().map(|(unit, factor)| format!("{unit}{ITEM}{factor}{ITEM}")).join("");
        let aliases = self.each_alias().map(|(node, alias)| format!("{node}{ITEM}{alias}{ITEM}")).join("");
        format!("{}{}{FIELD}{units}{FIELD}{aliases}", key(&self.sku_id), self.uom)
    }
}

fn check_id(what: &str, id: &str) -> Result<(), String> {
    match id {
        "" => Err(format!("{what} is empty")),
        _ if id.len() > MAX_ID_BYTES => Err(format!("{what} is over {MAX_ID_BYTES} bytes")),
        _ if id.contains(char::is_control) => Err(format!("{what} holds a control character: {}", quoted(id))),
        _ => Ok(()),
    }
}

/// How a packed line starts: the canonical id, then the spelling unless that is the same.
pub fn key(id: &str) -> String {
    let canonical = canonical_id(id);
    format!("{canonical}{FIELD}{}{FIELD}", if canonical == id { "" } else { id })
}

/// The spelling that a packed line starts with, and the rest of it.
pub fn after_key(line: &str) -> (&str, &str) {
    let (canonical, rest) = split_field(line);
    let (spelling, rest) = split_field(rest);
    (if spelling.is_empty() { canonical } else { spelling }, rest)
}

fn split_field(text: &str) -> (&str, &str) {
    text.split_once(FIELD).unwrap_or((text, ""))
}

/// A product where it lies in the catalog.
#[derive(Clone, Copy, Debug)]
pub struct ProductRef<'c> {
    sku_id: &'c str,
    uom: &'c str,
    units: &'c str,
    aliases: &'c str,
    pub(super) line: &'c str,
}

impl<'c> ProductRef<'c> {
    pub(super) fn unpack(line: &'c str) -> Self {
        let (sku_id, rest) = after_key(line);
        let (uom, rest) = split_field(rest);
        let (units, aliases) = split_field(rest);
        Self { sku_id, uom, units, aliases, line }
    }

    pub fn sku_id(&self) -> &'c str {
        self.sku_id
    }

    /// Empty for a product that has only aliases.
    pub fn uom(&self) -> &'c str {
        self.uom
    }

    /// How many base units one of `unit` holds, under any of the unit's usual names.
    pub fn factor(&self, unit: &str) -> Option<Quantity> {
        let units = || [(self.uom, "1")].into_iter().chain(self.units.split(ITEM).tuples());
        let found = units().find(|(name, _)| *name == unit).or_else(|| {
            let unit = canonical_unit(unit);
            units().find(|(name, _)| canonical_unit(name) == unit)
        });
        Quantity::parse(found?.1)
    }

    /// Each alias with its node.
    pub fn each_alias(&self) -> impl Iterator<Item = (&'c str, &'c str)> + use<'c> {
        self.aliases.split(ITEM).tuples()
    }

    pub fn to_product(self) -> Product {
        let mut product = Product { sku_id: self.sku_id.into(), uom: self.uom.into(), ..Product::default() };
        let units = self.units.split(ITEM).tuples();
        product.units = units.filter_map(|(unit, factor)| Some((unit.into(), Quantity::parse(factor)?))).collect();
        for (node, alias) in self.each_alias() {
            product.aliases.entry(node.into()).or_default().push(alias.into());
        }
        product
    }
}
