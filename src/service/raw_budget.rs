//! Bounds the raw text in one answer.

/// Once one answer holds this much raw text, further records are cut short.
const RAW_BYTES_IN_AN_ANSWER: usize = 40 << 20;

/// Bounds the raw text in one answer, which thousands of oversized records would otherwise not be.
#[derive(Default)]
pub struct RawBudget(usize);

impl RawBudget {
    pub fn spend(&mut self, raw: &str) -> String {
        self.0 += raw.len();
        match raw.floor_char_boundary(1024) {
            cut if self.0 > RAW_BYTES_IN_AN_ANSWER && cut < raw.len() => format!("{}… (cut short)", &raw[..cut]),
            _ => raw.into(),
        }
    }

    /// A file's header comes with each of its records. Past the budget it is left out.
    pub fn spend_on_columns(&mut self, columns: &[String]) -> Option<Vec<String>> {
        self.0 += columns.iter().map(|name| name.len() + size_of::<String>()).sum::<usize>();
        (self.0 <= RAW_BYTES_IN_AN_ANSWER).then(|| columns.to_vec())
    }
}
