//! Who may do what, and how far a token reaches.

mod entities;
mod roles;
mod tokens;
