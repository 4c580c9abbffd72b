//! CSV as spreadsheets and ERPs save it.

mod decoration;
mod header;

pub(super) use decoration::{decoration, is_bare_total};
pub(super) use header::{likeliest_header, search_header};

use super::{Batch, Layout, MAX_NAME_BYTES, Refusal, Splitter};
use crate::{model::Shape, policy::Feed};

pub(super) fn split<'t>(
    text: &'t str,
    shape: &Shape,
    feed: Option<&Feed>,
    first_line: u64,
) -> Result<Batch<'t>, Refusal> {
    let header = search_header(text, shape, feed).map_err(|(_, refusal)| refusal)?;
    let splitter = Splitter::Csv { delimiter: header.layout.delimiter as u8, header: header.row };
    let batch = splitter.split(header.onward, first_line.saturating_add(header.lines_before))?;
    if shape.has_signals && batch.records.len() * header.row.len() > MAX_NAME_BYTES {
        return Err(Refusal::TooLarge(format!(
            "under a header this long a batch holds at most {} rows; split it, or use `dateline submit`",
            MAX_NAME_BYTES / header.row.len()
        )));
    }
    Ok(Batch { layout: Layout { csv: Some(header.layout), ..Layout::default() }, ..batch })
}
