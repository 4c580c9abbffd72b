//! Fetches stored raw records, a few pages at a time.

use foldhash::HashMap;
use itertools::Itertools;

use super::{Result, compute};
use crate::{
    audit::{RawPage, Recall, RecordRef},
    store::{self, Link},
};

const PAGES_AT_ONCE: usize = 64;
/// Once one answer holds this much raw text, further records are cut short.
const RAW_BYTES_IN_AN_ANSWER: usize = 40 << 20;

/// What `read` makes of each record.
pub async fn recall_each<T>(
    link: &mut Link,
    records: Vec<RecordRef>,
    mut read: impl FnMut(&mut Recall, RecordRef) -> anyhow::Result<T> + Send,
) -> Result<HashMap<RecordRef, T>> {
    let records = records.into_iter().sorted_unstable().dedup().collect_vec();
    let by_page = records.chunk_by(|one, other| (one.batch, one.page()) == (other.batch, other.page())).collect_vec();
    let mut results = HashMap::default();
    for chunk in by_page.chunks(PAGES_AT_ONCE) {
        let wanted = chunk.iter().map(|records| (records[0].batch, records[0].page() as i32)).collect_vec();
        let batches = wanted.iter().map(|(batch, _)| *batch).dedup().collect_vec();
        let mut recall = Recall::default();
        store::log::acts(link, &batches).await?.into_iter().for_each(|act| recall.add_act(act));
        let pages = store::log::raw_pages(link, &wanted).await?;
        compute(records.len(), || {
            for (batch, number, compressed) in pages {
                recall.add_page(batch, number as u32, RawPage::unpack(&compressed)?);
            }
            for record in chunk.iter().copied().flatten() {
                results.insert(*record, read(&mut recall, *record)?);
            }
            anyhow::Ok(())
        })?;
    }
    Ok(results)
}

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
}
