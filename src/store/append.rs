//! Stores what a commit appends to the log.

use sqlx::{Postgres, QueryBuilder};

use super::{Conn, Result, dead_letter_rows, derived, lines, rows::Rows, telemetry::TailRow};
use crate::{
    log::{Head, Sealed, Tallies},
    model::Id,
    telemetry::LINE_FORMAT,
};

/// What one commit appends.
#[derive(Default)]
pub struct CommitRows {
    pub acts: Vec<Sealed>,
    pub raw_pages: Vec<(Id, i32, Vec<u8>)>,
    pub tallies: Tallies,
    pub readings: Vec<TailRow>,
}

/// A commit's rows made ready for Postgres, which needs no lock. For a small batch the round trips are most of the cost,
/// so all that is not bulky is one query.
pub struct Statement<'a> {
    bulky: Vec<Rows<'a>>,
    query: Option<QueryBuilder<Postgres>>,
}

impl<'a> Statement<'a> {
    pub fn new(commit_rows: &'a CommitRows, follows: &Head) -> Self {
        let Some(Sealed { head, act: last, .. }) = commit_rows.acts.last() else {
            return Self { bulky: Vec::new(), query: None };
        };
        // The head comes first, for its lock. If it is not the expected one, the NULL undoes the whole query.
        let mut sql = QueryBuilder::new("WITH moved AS (UPDATE head SET hash = CASE hash WHEN ");
        sql.push_bind(follows.hash).push(" THEN ").push_bind(head.hash);
        let mut values =
            sql.push(" END, (seq, changes, disputes, policy_version, at, rules_version) = (").separated(", ");
        values.push_bind(head.seq as i64).push_bind(head.changes as i64).push_bind(head.disputes as i64);
        values.push_bind(head.policy_version as i32).push_bind(head.at).push_bind(head.rules_version as i32);
        sql.push(") RETURNING seq)");
        let (bulky, slight): (Vec<_>, Vec<_>) = commit_rows.tables(last.act, follows).partition(|rows| rows.is_bulky);
        slight.iter().for_each(|rows| rows.insert_in(&mut sql));
        sql.push(" SELECT seq FROM moved");
        Self { bulky, query: Some(sql) }
    }

    /// Whether it is atomic without a transaction around it.
    pub fn is_single(&self) -> bool {
        self.bulky.is_empty() && self.query.is_some()
    }

    /// False if the log has moved on from the head that it follows.
    pub async fn execute(self, conn: &mut Conn) -> Result<bool> {
        for rows in &self.bulky {
            rows.copy(conn).await?;
        }
        let Some(mut query) = self.query else { return Ok(true) };
        match query.build().execute(conn).await {
            Err(super::Error::Database(refusal)) if refusal.table() == Some("head") => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }
}

impl CommitRows {
    fn tables(&self, last_act: Id, follows: &Head) -> impl Iterator<Item = Rows<'_>> + use<'_> {
        let raw_pages = Rows::new(
            "raw_pages",
            &self.raw_pages,
            |(.., records)| records.len(),
            |(batch, page, records), row| _ = row.put(batch).put(page).put(records),
        );
        let readings = Rows::new(
            "telemetry_tail",
            (1i32..).zip(&self.readings),
            |(_, tail)| tail.lines.len(),
            move |(part, tail), row| {
                _ = row.put(last_act).put(part).put_list(&tail.devices).put(&tail.lines).put(LINE_FORMAT)
            },
        );
        let tallies = Rows::new(
            "tally_tail",
            self.tallies.encode(),
            |_| 0,
            |deltas, row| _ = row.put(deltas).put(Tallies::FORMAT),
        );
        let carried = Rows::new(
            "carried_pages",
            self.acts.iter().flat_map(|sealed| (0i32..).zip(&sealed.carried).map(|page| (sealed.act.act, page))),
            |(_, (_, lines))| lines.len(),
            |(act, (page, lines)), row| _ = row.put(act).put(page).put(*lines),
        );
        let others = [carried, raw_pages, readings, tallies, lines::fact_rows(&self.acts)];
        let dead_letters = dead_letter_rows::rows(&self.acts, follows.disputes);
        derived::rows(&self.acts).into_iter().chain(others).chain(dead_letters)
    }
}
