//! All about a product follows from its number, so that simulations with different seeds share one catalog.

use compact_str::format_compact;
use serde_json::{Value, json};

use super::SITES;
use crate::model::Name;

const CASE_SIZES: [i64; 5] = [6, 10, 12, 12, 24];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Product(pub u32);

impl Product {
    /// Half of the ids are digits alone, which an ERP pads.
    pub fn sku_id(self) -> Name {
        match self.0 % 2 {
            0 => format_compact!("{}", 100_000 + self.0),
            _ => format_compact!("SKU-{:05}", self.0),
        }
    }

    /// What the warehouse with codes of its own calls it.
    pub fn own_code(self) -> Name {
        format_compact!("ART-{}", 500_009 + 7 * self.0)
    }

    /// Eaches in a case.
    pub fn case_size(self) -> i64 {
        CASE_SIZES[self.0 as usize % CASE_SIZES.len()]
    }

    /// Of one each, in whole units of any currency.
    pub fn price(self) -> i64 {
        2 + i64::from(self.0) * 37 % 198
    }

    pub fn catalog_entry(self) -> Value {
        let with_own_codes = SITES.iter().filter(|site| site.has_own_codes);
        let aliases: Value = with_own_codes.map(|site| (site.node, json!([self.own_code()]))).collect();
        json!({"sku_id": self.sku_id(), "uom": "EA", "units": {"CS": self.case_size().to_string()}, "aliases": aliases})
    }
}
