//! Writes the derived tables again, in one transaction that holds the write lock. Reads go on from the old rows.

use std::collections::BTreeMap;

use anyhow::ensure;
use sqlx::{AssertSqlSafe, Executor, QueryBuilder};

use super::{Implied, LOG_TABLES, PINNED_TABLES, appended_tables, columns, listed, rows, store_documents};
use crate::{
    log::{Head, Sealed, StoredDispute, Tallies},
    model::Id,
    store::{
        Conn, Result,
        append::{CommitRows, Statement},
        connect, dead_letter_rows, lines, log,
        rows::Rows,
        tallies, telemetry,
    },
    telemetry::LineBuffer,
};

/// Besides the `appended_tables`.
const OTHER_TABLES: [&str; 6] =
    ["line_facts", "dead_letters", "proposals", "telemetry_devices", "telemetry_tail", "telemetry_segments"];
const ENTRIES_AT_ONCE: u64 = 20_000;

pub struct Rebuild {
    conn: Conn,
    pub head: Head,
    /// The last upgrade. What older rules left in the pinned tables up to it is kept.
    pub upgrade: Id,
    /// What is not written yet.
    acts: Vec<Sealed>,
    dead_letters: BTreeMap<Id, StoredDispute>,
    tallies: Tallies,
    readings: LineBuffer,
    last_act: Id,
}

impl Rebuild {
    /// `conn` is a connection as the owner of the tables.
    pub async fn begin(mut conn: Conn) -> anyhow::Result<Self> {
        let head = log::begin(&mut conn).await?;
        ensure!(!head.needs_upgrade(), "an older release wrote this log last: start this one on it first");
        let upgrade = log::last_upgrade(&mut conn).await?;
        tallies::forget_those_of_acts(&mut conn).await?;
        for table in appended_tables().into_iter().chain(OTHER_TABLES) {
            // An owner that works as itself has given these up, and does so again in `finish`.
            conn.execute(AssertSqlSafe(format!("GRANT UPDATE, DELETE ON {table} TO CURRENT_USER"))).await?;
            let is_pinned = upgrade.0 > 0 && PINNED_TABLES.contains(&table);
            let only = if is_pinned { format!("WHERE act > {upgrade}") } else { String::new() };
            if !LOG_TABLES.contains(&table) {
                conn.execute(AssertSqlSafe(format!("DELETE FROM {table} {only}"))).await?;
            }
        }
        let (acts, dead_letters, tallies, readings, last_act) = Default::default();
        Ok(Self { conn, head, upgrade, acts, dead_letters, tallies, readings, last_act })
    }

    /// Takes the log's acts in order.
    pub async fn add(&mut self, implied: Implied) -> Result<()> {
        let Implied { mut sealed, dead_letters, proposals, devices, readings, documents, .. } = implied;
        store_documents(&mut self.conn, sealed.act.act, &documents).await?;
        self.dead_letters.extend(dead_letters.into_iter().map(|letter| (letter.dispute.id, letter)));
        for (dlq_id, proposal) in proposals {
            sqlx::query("DELETE FROM proposals WHERE dlq_id = $1").bind(dlq_id).execute(&mut self.conn).await?;
            Rows::new("proposals", proposal, |_| 0, dead_letter_rows::put_proposal).store(&mut self.conn).await?;
        }
        if !devices.is_empty() {
            telemetry::add_devices(&mut self.conn, &devices).await?;
        }
        self.last_act = sealed.act.act;
        readings.iter().for_each(|(device, lines)| self.readings.add(device, lines));
        if self.readings.is_full() {
            self.write_readings().await?;
        }
        self.tallies.absorb(std::mem::take(&mut sealed.tallies));
        let is_due = sealed.head.seq - self.acts.first().unwrap_or(&sealed).act.act.0 >= ENTRIES_AT_ONCE;
        self.acts.push(sealed);
        if is_due || self.dead_letters.len() as u64 >= ENTRIES_AT_ONCE { self.write_acts().await } else { Ok(()) }
    }

    async fn write_readings(&mut self) -> Result<()> {
        telemetry::insert_segments(&mut self.conn, self.last_act, self.readings.segments()).await?;
        self.readings.clear();
        Ok(())
    }

    async fn write_acts(&mut self) -> Result<()> {
        let mut acts = std::mem::take(&mut self.acts);
        let letters = std::mem::take(&mut self.dead_letters).into_values();
        let letters = Rows::new("dead_letters", letters, |_| 0, |it, row| dead_letter_rows::put(&it.borrowed(), row));
        let others = [letters.or_update(dead_letter_rows::OR_UPDATE), lines::fact_rows(&acts)];
        for rows in rows(&acts).into_iter().filter(|rows| !LOG_TABLES.contains(&rows.table)).chain(others) {
            rows.store(&mut self.conn).await?;
        }
        let pages = acts.iter_mut().flat_map(|sealed| sealed.entries.iter_mut().chain(&mut sealed.changes));
        pages.for_each(|page| page.lines.clear());
        for rows in rows(&acts).iter().filter(|rows| LOG_TABLES.contains(&rows.table) && !rows.is_empty()) {
            mend_log_table(&mut self.conn, rows).await?;
        }
        tallies::add(&mut self.conn, &std::mem::take(&mut self.tallies)).await
    }

    /// `note` is the act that records it. It moves the head, so running replicas forget what they had cached.
    pub async fn finish(mut self, note: Sealed) -> anyhow::Result<()> {
        self.write_acts().await?;
        self.write_readings().await?;
        let rows = CommitRows { acts: vec![note], ..CommitRows::default() };
        ensure!(Statement::new(&rows, &self.head).execute(&mut self.conn).await?, "the log moved under its lock");
        connect::grant(&mut self.conn).await?;
        Ok(log::commit(&mut self.conn).await?)
    }
}

/// Sets the columns between a row's key and its part of the log, where they differ.
async fn mend_log_table(conn: &mut Conn, rows: &Rows<'_>) -> Result<()> {
    let (table, all) = (rows.table, columns(conn, rows.table).await?);
    let (key, derived) = (&all[0], &all[1..all.len() - 1]);
    let (old, new) = (listed("old.", derived), listed("new.", derived));
    let mut sql = QueryBuilder::new(format!("UPDATE {table} AS old SET ({}) = ({new}) FROM (", listed("", derived)));
    rows.select_in(&mut sql);
    sql.push(format!(
        ") AS new ({}) WHERE old.{key} = new.{key} AND ({old}) IS DISTINCT FROM ({new})",
        listed("", &all)
    ));
    sql.build().execute(conn).await.map(drop)
}
