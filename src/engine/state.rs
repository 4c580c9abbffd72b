//! What an act reads and changes. The writer keeps it in Postgres, the verifier in a file, and tests in memory.

use foldhash::HashMap;
use itertools::Itertools;

use crate::{
    inventory::Line,
    log::StoredRecords,
    model::{LineId, RecordRef},
    telemetry::{Archive, Timelines},
};

const PAGES_AT_ONCE: usize = 64;

pub trait RecordSource: Send {
    /// The batches and raw pages that hold these records, which are in order.
    fn records(&mut self, records: &[RecordRef]) -> impl Future<Output = anyhow::Result<StoredRecords>> + Send;

    /// Runs work on this many records that waits for nothing, so that a server can keep it from stalling others.
    fn compute<T>(_records: usize, work: impl FnOnce() -> T) -> T {
        work()
    }
}

pub trait State: RecordSource {
    /// A line that was never seen comes back empty. Each must be put back, changed or not.
    fn take_lines(&mut self, ids: Vec<&LineId>) -> impl Future<Output = anyhow::Result<Vec<Line>>> + Send;

    fn put_lines(&mut self, lines: Vec<Line>);

    /// The readings in memory, and where the rest of them are.
    fn readings(&mut self) -> impl Future<Output = anyhow::Result<(&mut Timelines, impl Archive)>> + Send;
}

/// What `read` makes of each stored record. It holds only a few pages at a time.
pub async fn read_each<S: RecordSource, T: Send>(
    source: &mut S,
    records: Vec<RecordRef>,
    mut read: impl FnMut(&mut StoredRecords, RecordRef) -> anyhow::Result<T> + Send,
) -> anyhow::Result<HashMap<RecordRef, T>> {
    let records = records.into_iter().sorted_unstable().dedup().collect_vec();
    let by_page = records.chunk_by(|one, other| (one.batch, one.page()) == (other.batch, other.page())).collect_vec();
    let mut results = HashMap::default();
    for pages in by_page.chunks(PAGES_AT_ONCE) {
        let wanted = pages.concat();
        let mut stored = source.records(&wanted).await?;
        S::compute(wanted.len(), || {
            wanted.iter().try_for_each(|record| read(&mut stored, *record).map(|it| drop(results.insert(*record, it))))
        })?;
    }
    Ok(results)
}
