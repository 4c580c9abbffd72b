//! Asks a whole file which decimal mark it uses.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CsvLayout, MAX_RECORD_BYTES, MarkEvidence, json, rows::Cells, same_column};
use crate::model::Name;

/// The columns, or JSON keys, whose values can show a file's decimal mark.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NumberColumns {
    /// Those that are read as numbers.
    pub read: Vec<String>,
    /// Those that nothing reads. They count only if the others show nothing.
    pub unread: Vec<String>,
}

pub struct MarkSurvey {
    /// The cutter of rows, and for each column that counts, whether it is read.
    csv: Option<(Cells, Vec<Option<bool>>)>,
    keys: Vec<String>,
    read: MarkEvidence,
    unread: MarkEvidence,
}

impl MarkSurvey {
    pub fn new(csv: Option<&CsvLayout>, columns: &NumberColumns) -> Self {
        let [read, unread] = [&columns.read, &columns.unread].map(HashSet::from_iter);
        let is_read = |name| if read.contains(name) { Some(true) } else { unread.contains(name).then_some(false) };
        Self {
            csv: csv.map(|csv| (Cells::new(csv.delimiter as u8), csv.columns.iter().map(is_read).collect())),
            keys: columns.read.clone(),
            read: MarkEvidence::None,
            unread: MarkEvidence::None,
        }
    }

    pub fn add(&mut self, raw: &str) {
        if raw.len() > MAX_RECORD_BYTES || self.read == MarkEvidence::Both {
            return;
        }
        if let Some((cells, roles)) = &mut self.csv {
            for (is_read, cell) in roles.iter().zip(cells.of(raw)) {
                match is_read {
                    Some(true) => self.read = self.read.and(MarkEvidence::of(cell)),
                    Some(false) if self.read.is_none() => {
                        self.unread = self.unread.and(MarkEvidence::of_fraction(cell))
                    }
                    _ => {}
                }
            }
        } else if !self.keys.is_empty() {
            // A broken record shows what it can, and is dead-lettered when it is read.
            let _ = json::members(raw, |key, json| {
                let may_show = json.starts_with('"') && json.contains(['.', ',']);
                if may_show && self.keys.iter().any(|name| same_column(name, key)) {
                    let text: Name = serde_json::from_str(json).unwrap_or_default();
                    self.read = self.read.and(MarkEvidence::of(&text));
                }
            });
        }
    }

    pub fn evidence(&self) -> MarkEvidence {
        // An unread 12.30 may be a time and 1,2 a list, so neither overrules what the delimiter suggests.
        match (self.read, self.unread, self.csv.as_ref().map(|(cells, _)| cells.delimiter)) {
            (MarkEvidence::None, MarkEvidence::Point, Some(b';')) => MarkEvidence::Both,
            (MarkEvidence::None, MarkEvidence::Comma, Some(b',')) => MarkEvidence::Both,
            (MarkEvidence::None, unread, _) => unread,
            (read, ..) => read,
        }
    }
}
