use serde::{Deserialize, Serialize};

use super::{Entry, EntryKind};

/// Withdraws one token, or all that a subject has been given so far.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revocation {
    pub sub: String,
    /// A hash of the one token, never the token itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_id: Option<String>,
    pub note: String,
}

impl Revocation {
    pub fn entry(&self) -> Entry {
        let tokens = self.token_id.as_ref().map_or("every token so far".into(), |id| format!("the token {id}"));
        let note = if self.note.is_empty() { String::new() } else { format!(": {}", self.note) };
        Entry::note(EntryKind::Revocation, format!("{tokens} of {} is revoked{note}", self.sub))
    }
}
