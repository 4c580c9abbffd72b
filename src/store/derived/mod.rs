//! The tables that follow from the log. The writer appends their rows, the verifier compares every column with what
//! the log implies, and `dateline rebuild` writes them again, all from the one description in [`rows`].

mod documents;
mod read;
mod rebuild;

use sqlx::postgres::types::PgRange;

use super::{Conn, Result, amendments, lines, pages::PageTable, policies, rates, rows::Rows, undoings, uploads};
use crate::{
    log::{Action, AskedRepair, Carried, Page, Sealed, StoredDispute, StoredProposal},
    model::Id,
    telemetry::Device,
};
pub use read::{Comparable, Stored, Tables, pins};
pub use rebuild::Rebuild;

/// All that the log implies for one act.
pub struct Implied {
    /// With the header and the hash that the log has.
    pub sealed: Sealed,
    /// As it leaves them.
    pub dead_letters: Vec<StoredDispute>,
    /// The proposal that it leaves on each of these dead letters.
    pub proposals: Vec<(Id, Option<StoredProposal>)>,
    pub repairs: Vec<AskedRepair>,
    /// Those that it is the first to name.
    pub devices: Vec<Device>,
    pub readings: Vec<(Device, String)>,
    /// What a batch logged of its EDI documents or EPCIS events.
    pub documents: Vec<Carried>,
}

pub async fn store_documents(conn: &mut Conn, batch: Id, logged: &[Carried]) -> Result<()> {
    for rows in documents::rows(batch, logged) {
        rows.store(conn).await?;
    }
    Ok(())
}

/// Those of `rows`, and those for documents.
fn appended_tables() -> Vec<&'static str> {
    rows(&[]).iter().chain(&documents::rows(Id(0), &[])).map(|rows| rows.table).collect()
}

/// The rows that these acts add to each append-only table.
///
/// To add a table, add a function here. It gives every column, in order and in the column's own type, and reads
/// nothing but the acts. Acts of older releases pass through it too, so their rows have to exist. Name a column `act`
/// where there is one: the verifier then says which act's rows differ.
pub(super) fn rows(acts: &[Sealed]) -> Vec<Rows<'_>> {
    vec![
        headers(acts),
        pages(acts, PageTable::Entries, |it| &it.entries),
        pages(acts, PageTable::Changes, |it| &it.changes),
        superseded(acts),
        upgrades(acts),
        revocations(acts),
        lines::sku_rows(acts),
        policies::rows(acts),
        amendments::rows(acts),
        amendments::proposal_rows(acts),
        rates::rows(acts),
        undoings::rows(acts),
        uploads::rows(acts),
    ]
}

/// The last column of these is the log itself. The chain covers it, and a rebuild never writes it.
const LOG_TABLES: [&str; 3] = ["acts", "audit_pages", "change_pages"];

/// What older rules left in these cannot be derived again. An upgrade pins those rows by their hash.
const PINNED_TABLES: [&str; 4] = ["idempotency_keys", "line_facts", "sku_lines", "telemetry_segments"];

fn headers(acts: &[Sealed]) -> Rows<'_> {
    Rows::new(
        "acts",
        acts,
        |sealed| sealed.header.len(),
        |Sealed { act, head, header, .. }, row| {
            row.put(act.act).put(head.seq as i64).put(head.changes as i64).put(act.at).put(head.hash).put(header);
        },
    )
}

fn pages(acts: &[Sealed], table: PageTable, of: fn(&Sealed) -> &[Page]) -> Rows<'_> {
    Rows::new(
        table.table(),
        acts.iter().flat_map(|sealed| of(sealed).iter().map(|page| (sealed.act.act, page))),
        |(_, page)| page.lines.len(),
        |(act, page), row| {
            // Postgres keeps a range of whole numbers with its upper end excluded.
            let days = page.days.map(|(low, high)| PgRange::from(i64::from(low.0)..i64::from(high.0) + 1));
            let instants = page.instants.map(|(low, high)| PgRange::from(low.0..high.0 + 1));
            row.put(page.first as i64).put(page.last as i64).put(act).put(days).put(instants);
            row.put(&page.marks).put_list(&page.tags).put(&page.lines);
        },
    )
}

fn superseded(acts: &[Sealed]) -> Rows<'_> {
    let pairs = acts.iter().flat_map(|sealed| &sealed.superseded);
    Rows::new("superseded", pairs, |_| 0, |(change, by), row| _ = row.put(*change as i64).put(*by as i64))
}

fn upgrades(acts: &[Sealed]) -> Rows<'_> {
    let upgrades = acts.iter().map(|sealed| &sealed.act).filter(|act| matches!(act.action, Action::Upgrade(_)));
    Rows::new("upgrades", upgrades, |_| 0, |act, row| _ = row.put(act.act).put(act.rules_version as i32))
}

fn revocations(acts: &[Sealed]) -> Rows<'_> {
    let revocations = acts.iter().map(|sealed| &sealed.act).filter(|act| matches!(act.action, Action::Revocation(_)));
    Rows::new("revocations", revocations, |_| 0, |act, row| _ = row.put(act.act))
}

/// A table's columns, in order.
async fn columns(conn: &mut Conn, table: &str) -> Result<Vec<String>> {
    let query = "SELECT attname::text FROM pg_attribute
                 WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum";
    sqlx::query_scalar(query).bind(table).fetch_all(conn).await
}

/// Names for a query, each after `prefix`.
fn listed(prefix: &str, columns: &[String]) -> String {
    itertools::join(columns.iter().map(|name| format!("{prefix}\"{}\"", name.replace('"', "\"\""))), ", ")
}
