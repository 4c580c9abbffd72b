//! The rows that answers are made from, which a verifier compares with what the log implies.

use super::Page;
use crate::{model::Id, time::Instant};

#[derive(Hash)]
pub enum DerivedRow<'r> {
    Act {
        act: Id,
        last_seq: u64,
        last_change: u64,
        at: Instant,
    },
    Page {
        act: Id,
        page: &'r Page,
    },
    Facts {
        act: Id,
        key: i64,
        bytes: &'r [u8],
    },
    SkuLine {
        act: Id,
        sku_key: i64,
        key: i64,
    },
    Policy {
        act: Id,
        version: u32,
        json: &'r str,
    },
    Rate {
        act: Id,
        policy_version: u32,
        pair: (&'r str, &'r str),
        valid_from: Instant,
        rate: &'r str,
    },
    Superseded {
        change: u64,
        by: u64,
    },
    DeadLetter {
        id: Id,
        json: &'r str,
        /// Whether its other columns lead to it.
        is_findable: bool,
    },
    /// Any number of whole lines. They are counted one by one, since they move from row to row.
    Readings {
        lines: &'r str,
    },
    /// A row of readings that its key and instants do not lead to.
    Misfiled,
}
