//! The policy: the document that admins write, and the checked form that the rules read.

pub mod catalog;
mod checked;
mod closings;
mod document;
mod former_clocks;
mod history;
mod plant;
mod rulebook;

pub use catalog::{Catalog, Product, ProductRef};
pub use checked::{Entity, Node, Policy};
pub use closings::{ClosingMove, Closings};
pub use document::*;
pub use former_clocks::{FormerClock, FormerClocks};
pub use history::{Confirmer, History, LineSettings};
pub use plant::*;
pub use rulebook::{Revision, Rulebook};

#[cfg(test)]
mod tests;
