//! Decides acts without the lock, and stores nothing: for dry runs and previews.

use std::sync::Arc;

use foldhash::HashMap;

use super::{
    Result, now,
    tail::{StoredReadings, Telemetry},
};
use crate::{
    engine::{self, Command, Executed, RecordSource, State},
    inventory::Line,
    log::{Head, StoredRecords},
    model::{LineId, RecordRef},
    policy::Rulebook,
    store::{self, Conn, compute},
    telemetry::{Archive, Timelines},
};

/// Each act sees what the ones before it did to the lines, until `forget`.
pub struct Trial {
    head: Head,
    rulebook: Arc<Rulebook>,
    /// The last entry that is stored.
    stored_until: u64,
    lines: HashMap<LineId, Line>,
    telemetry: Telemetry,
}

struct TrialState<'t> {
    trial: &'t mut Trial,
    conn: &'t mut Conn,
}

impl Trial {
    pub fn new(head: Head, rulebook: Arc<Rulebook>) -> Self {
        Self { head, rulebook, stored_until: head.seq, lines: HashMap::default(), telemetry: Telemetry::default() }
    }

    pub async fn decide(&mut self, conn: &mut Conn, command: Command) -> Result<Executed> {
        let (head, rulebook) = (self.head, self.rulebook.clone());
        let executed = engine::execute(command, &head, now(), &rulebook, &mut TrialState { trial: self, conn }).await?;
        self.head = executed.draft.head_after();
        Ok(executed)
    }

    /// Bounds the memory of a long trial.
    pub fn forget(&mut self) {
        self.lines.clear();
        self.telemetry.timelines.clear();
    }
}

impl RecordSource for TrialState<'_> {
    async fn records(&mut self, records: &[RecordRef]) -> anyhow::Result<StoredRecords> {
        self.conn.records(records).await
    }

    fn compute<T>(records: usize, work: impl FnOnce() -> T) -> T {
        compute(records, work)
    }
}

impl State for TrialState<'_> {
    async fn take_lines(&mut self, ids: Vec<&LineId>) -> anyhow::Result<Vec<Line>> {
        let known = &mut self.trial.lines;
        let mut lines: Vec<Line> =
            ids.into_iter().map(|id| known.remove(id).unwrap_or_else(|| Line::new(id.clone()))).collect();
        let unknown = lines.iter_mut().filter(|line| line.is_unseen()).collect();
        store::lines::fill(self.conn, unknown, self.trial.stored_until).await?;
        Ok(lines)
    }

    fn put_lines(&mut self, lines: Vec<Line>) {
        self.trial.lines.extend(lines.into_iter().map(|line| (line.id.clone(), line)));
    }

    async fn readings(&mut self) -> anyhow::Result<(&mut Timelines, impl Archive)> {
        self.trial.telemetry.catch_up(self.conn).await?;
        let Telemetry { timelines, tail } = &mut self.trial.telemetry;
        Ok((timelines, StoredReadings { conn: self.conn, tail, is_trial: true }))
    }
}
