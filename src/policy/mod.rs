//! The policy: the document that admins write, and the checked form that the rules read.

mod checked;
mod document;
mod history;

pub use checked::{Entity, Node, Plant, Policy, Shift};
pub use document::*;
pub use history::{History, LineSettings};

#[cfg(test)]
mod tests;
