//! Seeded simulations that know what really happened, for the demo, the tests and the benchmark.

pub mod edi;
pub mod plants;
pub mod supply_chain;
pub mod xlsx;
