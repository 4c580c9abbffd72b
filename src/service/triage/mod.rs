//! What waits for a person, why, and what they can do about it.

pub mod candidates;
pub mod causes;
pub mod dead_letters;
pub mod repairs;
pub mod rulings;
pub mod signals;
pub mod summary;
