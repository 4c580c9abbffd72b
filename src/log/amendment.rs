//! The acts that change the rulebook, and the one way in which the service and the verifier apply them.

use serde::{Deserialize, Serialize};

use super::{Act, Action, RawPage};
use crate::{
    model::Name,
    policy::{Product, Revision},
    time::Day,
};

/// A change to the catalog. Its raw records are the products that it changed, each whole and as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProductsInfo {
    pub records: u32,
    pub records_sha256: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Closing {
    pub entity: Name,
    pub closed_through: Day,
    /// The dead letters that may belong to the period and were left open.
    pub accept_open: u64,
    pub note: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reopening {
    pub entity: Name,
    /// `None` opens every day.
    pub closed_through: Option<Day>,
    pub note: String,
    /// Who proposed it, where a second person had to approve. The act's actor is then the approver.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proposed_by: Option<String>,
}

impl Action {
    /// Whether it raises the policy's version.
    pub fn amends_rulebook(&self) -> bool {
        matches!(self, Self::Policy(_) | Self::Products(_) | Self::Closing(_) | Self::Reopening(_))
    }

    pub fn proposed_reopening(&self) -> Option<&Reopening> {
        match self {
            Self::Proposal(proposed) if let Self::Reopening(reopening) = &**proposed => Some(reopening),
            _ => None,
        }
    }
}

impl Act {
    /// How many raw records it has, and their hash.
    pub fn raw_records(&self) -> Option<(usize, &str)> {
        match &self.action {
            Action::Batch(batch) => Some((batch.raw_records(), &batch.records_sha256)),
            Action::Products(info) => Some((info.records as usize, &info.records_sha256)),
            _ => None,
        }
    }

    /// `records` are the act's raw records. The error says why the act could not have been made.
    pub fn amend(&self, revision: &mut Revision, records: &[RawPage]) -> Result<(), String> {
        if let Action::Policy(document) = &self.action {
            revision.note_former_clocks(document, self.at);
        }
        match &self.action {
            Action::Policy(document) if self.rules_version == 1 => revision.replace_policy_and_closings(document),
            Action::Policy(document) => revision.replace_policy(document),
            Action::Closing(it) => revision.close(&it.entity, it.closed_through)?,
            Action::Reopening(it) => revision.reopen(&it.entity, it.closed_through)?,
            Action::Products(info) => {
                let mut read = 0;
                let products = records.iter().flat_map(RawPage::records);
                let products = products.map_while(|raw| serde_json::from_str::<Product>(raw.text).ok());
                let put = revision.put_products(products.inspect(|_| read += 1));
                put.map_err(|bad| format!("its product {} is not valid: {}", bad.index, bad.cause))?;
                if read != info.records {
                    return Err(format!("its product {read} is missing or cannot be read"));
                }
            }
            _ => {}
        }
        Ok(())
    }
}
