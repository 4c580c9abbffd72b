//! Who may do what, and how far a token reaches.

mod entities;
mod isolation;
mod policy;
mod refusals;
mod revocations;
mod roles;
mod tokens;
