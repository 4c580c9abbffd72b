//! The rules without a database: [`books`] keeps in memory what the service stores.

mod books;
mod chance;
mod long_lines;
mod model;
mod properties;
mod realistic;
mod soundness;
mod stories;
