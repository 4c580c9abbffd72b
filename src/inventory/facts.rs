//! The stored form of a line: for each act that touched it, the reports that the act added or changed.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Line, LineId, Report, line::Slot};

#[derive(Serialize, Deserialize)]
pub enum Facts<'l> {
    V1 {
        line: Cow<'l, LineId>,
        policy_version: u32,
        /// The line's audit entries in this act, counted from the act's first.
        entries: SmallVec<[u32; 4]>,
        reports: SmallVec<[(Slot, Cow<'l, Report>); 2]>,
    },
}

/// One act's facts about one line, ready to store.
#[derive(Debug)]
pub struct LineFacts {
    pub key: i64,
    pub is_bundled: bool,
    /// With a line's first facts only, which is enough to find the lines of a SKU.
    pub sku_key: Option<i64>,
    pub bytes: Vec<u8>,
}

impl Facts<'_> {
    pub fn decode(bytes: &[u8]) -> postcard::Result<Self> {
        postcard::from_bytes(bytes)
    }

    pub fn encode(&self) -> Vec<u8> {
        let Self::V1 { reports, .. } = self;
        postcard::to_extend(self, Vec::with_capacity(64 + 128 * reports.len())).expect("facts always serialize")
    }

    pub fn line(&self) -> &LineId {
        let Self::V1 { line, .. } = self;
        line
    }

    pub fn entries(&self) -> &[u32] {
        let Self::V1 { entries, .. } = self;
        entries
    }
}

impl Line {
    /// Facts must be added in the order of their acts.
    pub fn add(&mut self, facts: Facts) {
        let Facts::V1 { policy_version, reports, .. } = facts;
        self.policy_version = policy_version;
        for (slot, report) in reports {
            match self.reports.get_mut(slot as usize) {
                Some(known) => *known = report.into_owned(),
                None => self.reports.push(report.into_owned()),
            }
        }
    }

    /// The whole line as one set of facts.
    pub fn facts(&self) -> Facts<'_> {
        Facts::V1 {
            line: Cow::Borrowed(&self.id),
            policy_version: self.policy_version,
            entries: SmallVec::new(),
            reports: self.slots().map(|(slot, report)| (slot, Cow::Borrowed(report))).collect(),
        }
    }
}
