//! The policy: the document that admins write, and the checked form that the rules read.

pub mod catalog;
mod checked;
mod closings;
mod document;
mod history;
mod rulebook;

pub use catalog::{Catalog, Product, ProductRef};
pub use checked::{Entity, Node, Plant, Policy, Shift};
pub use closings::{ClosingMove, Closings};
pub use document::*;
pub use history::{History, LineSettings};
pub use rulebook::{Revision, Rulebook};

#[cfg(test)]
mod tests;
