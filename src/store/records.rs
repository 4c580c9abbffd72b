//! Fetches stored raw records.

use itertools::Itertools;

use super::{Conn, compute, log};
use crate::{
    engine::RecordSource,
    log::{RawPage, StoredRecords},
    model::RecordRef,
};

impl RecordSource for Conn {
    async fn records(&mut self, records: &[RecordRef]) -> anyhow::Result<StoredRecords> {
        let pages = records.iter().map(|record| (record.batch, record.page() as i32)).dedup().collect_vec();
        let (batches, mut stored) =
            (pages.iter().map(|(batch, _)| *batch).dedup().collect_vec(), StoredRecords::default());
        log::acts(self, &batches).await?.into_iter().for_each(|act| stored.add_act(act));
        for (batch, number, compressed) in log::raw_pages(self, &pages).await? {
            stored.add_page(batch, number as u32, RawPage::unpack(&compressed)?);
        }
        Ok(stored)
    }

    fn compute<T>(records: usize, work: impl FnOnce() -> T) -> T {
        compute(records, work)
    }
}
