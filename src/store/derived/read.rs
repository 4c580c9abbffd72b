//! Brings stored rows and the rows that the log implies into one form, for a verifier to compare.

use std::{borrow::Cow, collections::BTreeMap};

use aws_lc_rs::digest;
use foldhash::HashMap;
use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, Connection, Row, ValueRef, postgres::PgRow};

use super::{LOG_TABLES, PINNED_TABLES, appended_tables, columns, documents, listed, rows};
use crate::{
    log::{AskedRepair, Carried, Decided, Dispute, Facts, Head, Pin, Sealed, StoredDispute, StoredProposal, Tallies},
    model::Id,
    store::{
        Conn, Result, bundle, damaged, dead_letter_rows, from_json, idempotency, log, repairs,
        rows::{encoded, split_fields},
        tallies, telemetry, to_json,
    },
    telemetry::{Device, LINE_FORMAT, Segment, device_of},
};

/// A row as bytes that are equal just where the rows mean the same.
pub struct Comparable<'r> {
    pub table: &'static str,
    /// What its table's rows are told apart by: the act, the change or the dead letter. Else 0.
    pub number: u64,
    pub bytes: Cow<'r, [u8]>,
}

pub enum Stored<'r> {
    Row(Comparable<'r>),
    /// One row of the tail or one segment. They come in the order in which later versions of a reading replace earlier.
    Readings {
        act: Id,
        part: i32,
        lines: &'r str,
    },
    /// A row of this table that contradicts itself, or that no act can have written.
    Impossible(&'static str),
}

struct Table {
    /// Those that are compared.
    columns: Vec<String>,
    /// The column that ties a row to its place in the log.
    number_at: Option<usize>,
}

/// The database as it stood at one head.
pub struct Tables {
    appended: BTreeMap<&'static str, Table>,
    pub head: Head,
    /// Those that acts make.
    pub tallies: Tallies,
    /// The last upgrade. Up to it, the pinned tables hold only what older rules left.
    pub upgrade: Id,
}

impl Comparable<'_> {
    pub fn dead_letter(mut letter: StoredDispute) -> Self {
        letter.dispute.detail.clear();
        let bytes = encoded(|row| dead_letter_rows::put(&letter.borrowed(), row));
        Self { table: "dead_letters", number: letter.dispute.id.0, bytes: bytes.into() }
    }

    pub fn proposal(proposal: &StoredProposal) -> Self {
        let bytes = encoded(|row| dead_letter_rows::put_proposal(proposal, row));
        Self { table: "proposals", number: proposal.ruling.dlq_id().0, bytes: bytes.into() }
    }

    pub fn repair(repair: &AskedRepair) -> Self {
        Self { table: "repairs", number: repair.start.repair_id.0, bytes: to_json(repair).into_bytes().into() }
    }

    pub fn device(device: &Device) -> Self {
        let bytes = encoded(|row| _ = row.put(device.plant.as_str()).put(device.id.as_str()));
        Self { table: "telemetry_devices", number: 0, bytes: bytes.into() }
    }

    fn kept_answer(act: Id, actor: &str, sha256: &str) -> Self {
        let bytes = encoded(|row| _ = row.put(act).put(actor).put(sha256));
        Self { table: "idempotency_keys", number: act.0, bytes: bytes.into() }
    }

    fn facts(act: Id, key: i64, facts: &[u8]) -> Self {
        let bytes = [&act.0.to_be_bytes(), &key.to_be_bytes(), &*facts_without_sentences(facts)].concat();
        Self { table: "line_facts", number: act.0, bytes: bytes.into() }
    }
}

/// Why a report could not be admitted is kept in words, which any release may change.
fn facts_without_sentences(bytes: &[u8]) -> Cow<'_, [u8]> {
    let Ok(mut facts) = Facts::decode(bytes) else { return bytes.into() };
    let faults = facts.reports.iter_mut().map(|(_, report)| &mut report.claim).filter(|it| it.fault().is_some());
    let faults = faults.filter_map(|claim| claim.extras_mut().fault.as_mut());
    match faults.map(|fault| fault.detail.clear()).count() {
        0 => bytes.into(),
        _ => format!("{facts:?}").into_bytes().into(),
    }
}

impl Table {
    fn comparable<'r>(&self, name: &'static str, row: &'r [u8]) -> Comparable<'r> {
        let number = self.number_at.and_then(|at| split_fields(row).nth(at)?.last_chunk().copied());
        let length = split_fields(row).take(self.columns.len()).map(<[u8]>::len).sum();
        Comparable { table: name, number: number.map_or(0, u64::from_be_bytes), bytes: row[..length].into() }
    }
}

impl Tables {
    /// The rows that this act adds to the append-only tables.
    pub fn implied_by(&self, sealed: &Sealed, logged: &[Carried], mut each: impl FnMut(Comparable)) {
        let act = &sealed.act;
        if let Some(sha256) = act.batch().and_then(|batch| batch.answer_sha256.as_ref()) {
            each(Comparable::kept_answer(act.act, &act.actor, sha256));
        }
        for rows in rows(std::slice::from_ref(sealed)).into_iter().chain(documents::rows(act.act, logged)) {
            rows.each_encoded(|row| each(self.appended[rows.table].comparable(rows.table, row)));
        }
        // Which lines share a row is the writer's choice, so facts are compared line by line.
        sealed.facts.iter().for_each(|facts| each(Comparable::facts(sealed.act.act, facts.key, &facts.bytes)));
    }

    /// Shows every stored row. Only tables that change in place are read in one snapshot, since a long one would keep
    /// Postgres from clearing away the versions of the head, and so slow the service.
    pub async fn read(conn: &mut Conn, mut show: impl FnMut(Stored) + Send) -> anyhow::Result<Self> {
        let is_current = columns(conn, "head").await?.iter().any(|name| name == "rules_version");
        anyhow::ensure!(
            is_current && !log::head(conn).await?.needs_upgrade(),
            "an older release wrote it last: verify it with that release, or start this one on it first"
        );
        let mut appended = BTreeMap::new();
        for name in appended_tables() {
            let mut columns = columns(conn, name).await?;
            columns.pop_if(|_| LOG_TABLES.contains(&name));
            let number_at = columns.iter().position(|column| ["act", "batch", "by_change"].contains(&column.as_str()));
            appended.insert(name, Table { columns, number_at });
        }

        let mut snapshot = conn.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
        let (head, upgrade) = (log::head(&mut snapshot).await?, log::last_upgrade(&mut snapshot).await?);
        let tallies = tallies::all_of_acts(&mut snapshot).await?;
        if tallies.is_none() {
            show(Stored::Impossible("tallies"));
        }
        let tables = Self { appended, head, tallies: tallies.unwrap_or_default(), upgrade };
        let tail = sqlx::query("SELECT * FROM telemetry_tail ORDER BY act, part").fetch_all(&mut *snapshot).await?;
        read_changing(&mut snapshot, &mut show).await?;
        for (name, table) in tables.appended.iter().filter(|(_, table)| table.number_at.is_none()) {
            tables.read_appended(&mut snapshot, name, table, &mut show).await?;
        }
        snapshot.rollback().await?;

        let mut newest = HashMap::default();
        for (name, table) in tables.appended.iter().filter(|(_, table)| table.number_at.is_some()) {
            newest.insert(*name, tables.read_appended(conn, name, table, &mut show).await?);
        }
        newest.insert("idempotency_keys", tables.read_kept_answers(conn, &mut show).await?);
        newest.insert("line_facts", tables.read_facts(conn, &mut show).await?);
        newest.insert("telemetry_segments", tables.read_segments(conn, &mut show).await?);
        tail.iter().try_for_each(|row| tail_row(row).map(&mut show))?;
        read_events(conn, &mut show).await?;
        // Rows past the snapshot were passed over, which is right only if the log has grown that far since.
        let now = log::head(conn).await?;
        for (name, number) in newest {
            if number > if name == "superseded" { now.changes } else { now.seq } {
                show(Stored::Impossible(name));
            }
        }
        Ok(tables)
    }

    /// Whether a row with this number is for the comparison. Notes the highest number in `newest`.
    fn is_compared(&self, table: &str, number: u64, newest: &mut u64) -> bool {
        *newest = number.max(*newest);
        let is_pinned = self.upgrade.0 > 0 && number <= self.upgrade.0 && PINNED_TABLES.contains(&table);
        !is_pinned && number <= if table == "superseded" { self.head.changes } else { self.head.seq }
    }

    async fn read_appended(
        &self,
        conn: &mut Conn,
        name: &'static str,
        table: &Table,
        show: &mut (impl FnMut(Stored) + Send),
    ) -> Result<u64> {
        let (query, mut newest) = (format!("SELECT {} FROM {name}", listed("", &table.columns)), 0);
        let each = |row: &PgRow| {
            let bytes = fields(row, |_| None)?;
            let row = table.comparable(name, &bytes);
            if self.is_compared(name, row.number, &mut newest) {
                show(Stored::Row(row));
            }
            Ok(())
        };
        each_row(conn, &query, each).await.map(|()| newest)
    }

    async fn read_kept_answers(&self, conn: &mut Conn, show: &mut (impl FnMut(Stored) + Send)) -> Result<u64> {
        let mut newest = 0;
        let each = |row: &PgRow| {
            let act: Id = row.try_get(0)?;
            if self.is_compared("idempotency_keys", act.0, &mut newest) {
                let sha256 = idempotency::sha256(row.try_get(2)?, row.try_get(3)?, row.try_get(4)?);
                show(Stored::Row(Comparable::kept_answer(act, row.try_get(1)?, &sha256)));
            }
            Ok(())
        };
        each_row(conn, "SELECT act, actor, key, request, answer FROM idempotency_keys", each).await.map(|()| newest)
    }

    async fn read_facts(&self, conn: &mut Conn, show: &mut (impl FnMut(Stored) + Send)) -> Result<u64> {
        let mut newest = 0;
        let each = |row: &PgRow| {
            let (act, row_key): (Id, i64) = (row.try_get(0)?, row.try_get(1)?);
            if !self.is_compared("line_facts", act.0, &mut newest) {
                return Ok(());
            }
            let unpacked = bundle::unpack(row_key, row.try_get(2)?, |key, bytes| {
                // Nobody would find it under the key of another line.
                let key = if row_key == bundle::key_for(key) { key } else { row_key };
                show(Stored::Row(Comparable::facts(act, key, bytes)));
                Ok(())
            });
            unpacked.unwrap_or_else(|_| show(Stored::Row(Comparable::facts(act, row_key, &[]))));
            Ok(())
        };
        each_row(conn, "SELECT act, line_key, facts FROM line_facts", each).await.map(|()| newest)
    }

    async fn read_segments(&self, conn: &mut Conn, show: &mut (impl FnMut(Stored) + Send)) -> Result<u64> {
        let mut newest = 0;
        let each = |row: &PgRow| {
            let (act, part, lines): (Id, i32, &str) =
                (row.try_get("act")?, row.try_get("part")?, row.try_get("lines")?);
            if !self.is_compared("telemetry_segments", act.0, &mut newest) {
                return Ok(());
            }
            // Cutting a segment's lines again gives that one segment, with every column that leads to them.
            let device = device_of(lines).ok().filter(|device| lines.starts_with(&device.prefix()));
            let is_whole = match device.map(|device| Segment::cut(device.key(), vec![lines])).as_deref() {
                Some([cut]) => encoded(|row| telemetry::put_segment(cut, act, part, row)) == fields(row, |_| None)?,
                _ => false,
            };
            show(if is_whole {
                Stored::Readings { act, part, lines }
            } else {
                Stored::Impossible("telemetry_segments")
            });
            Ok(())
        };
        let upgrade = if self.upgrade.0 > 0 { self.upgrade.0 as i64 } else { i64::MIN };
        let query = format!("SELECT * FROM telemetry_segments WHERE act > ({upgrade}) ORDER BY act, part");
        each_row(conn, &query, each).await.map(|()| newest)
    }
}

fn tail_row(row: &PgRow) -> Result<Stored<'_>> {
    let (devices, lines): (Vec<i32>, &str) = (row.try_get("devices")?, row.try_get("lines")?);
    let is_findable = |line| device_of(line).is_ok_and(|device| devices.contains(&(device.key() as i32)));
    Ok(match row.try_get::<i16, _>("format")? == LINE_FORMAT && lines.lines().all(is_findable) {
        true => Stored::Readings { act: row.try_get("act")?, part: row.try_get("part")?, lines },
        false => Stored::Impossible("telemetry_tail"),
    })
}

async fn read_changing(snapshot: &mut Conn, show: &mut (impl FnMut(Stored) + Send)) -> Result<()> {
    // JSON is read and written again, since another release may spell the same value differently.
    let dead_letter = |row: &PgRow| {
        let dispute = from_json::<Dispute>(row.try_get("dispute")?).ok();
        let json = dispute.map(|dispute| to_json(&Dispute { detail: String::new(), ..dispute }));
        let bytes = fields(row, |name| json.as_deref().filter(|_| name == "dispute"))?.into();
        show(Stored::Row(Comparable { table: "dead_letters", number: row.try_get::<Id, _>("dlq_id")?.0, bytes }));
        Ok(())
    };
    each_row(snapshot, "SELECT * FROM dead_letters", dead_letter).await?;
    let proposal = |row: &PgRow| {
        let json = from_json::<Decided>(row.try_get("ruling")?).ok().map(|ruling| to_json(&ruling));
        let bytes = fields(row, |name| json.as_deref().filter(|_| name == "ruling"))?.into();
        show(Stored::Row(Comparable { table: "proposals", number: row.try_get::<Id, _>("dlq_id")?.0, bytes }));
        Ok(())
    };
    each_row(snapshot, "SELECT * FROM proposals", proposal).await?;
    let repair = |row: &PgRow| {
        let id: Id = row.try_get(0)?;
        let asked = repairs::asked(row.try_get(1)?).ok().filter(|asked| asked.start.repair_id == id);
        show(asked.map_or(Stored::Impossible("repairs"), |asked| Stored::Row(Comparable::repair(&asked))));
        Ok(())
    };
    each_row(snapshot, "SELECT repair_id, job FROM repairs", repair).await?;
    let device = |row: &PgRow| {
        show(Stored::Row(Comparable { table: "telemetry_devices", number: 0, bytes: fields(row, |_| None)?.into() }));
        Ok(())
    };
    each_row(snapshot, "SELECT * FROM telemetry_devices", device).await
}

/// A report names its event by this hash, which ties the event to the chain.
async fn read_events(conn: &mut Conn, show: &mut (impl FnMut(Stored) + Send)) -> Result<()> {
    let each = |row: &PgRow| {
        if digest::digest(&digest::SHA256, row.try_get(1)?).as_ref() != row.try_get::<&[u8], _>(0)? {
            show(Stored::Impossible("epcis_events"));
        }
        Ok(())
    };
    each_row(conn, "SELECT sha256, event FROM epcis_events", each).await
}

/// The hashes of the pinned tables' rows up to `act`, over the columns that `earlier` names, or else over all.
pub async fn pins(conn: &mut Conn, act: Id, earlier: &BTreeMap<String, Pin>) -> Result<BTreeMap<String, Pin>> {
    let mut pins = BTreeMap::new();
    for table in PINNED_TABLES {
        let columns = match earlier.get(table) {
            Some(pin) => pin.columns.clone(),
            None => columns(conn, table).await?,
        };
        let (row, mut hash) = (listed("", &columns), digest::Context::new(&digest::SHA256));
        let query = format!("SELECT sha256(record_send(ROW({row}))) FROM {table} WHERE act <= {act} ORDER BY 1");
        each_row(conn, &query, |row| row.try_get(0).map(|row_hash| hash.update(row_hash))).await?;
        pins.insert(table.into(), Pin { columns, sha256: hex::encode(hash.finish()) });
    }
    Ok(pins)
}

async fn each_row(conn: &mut Conn, query: &str, mut each: impl FnMut(&PgRow) -> Result<()> + Send) -> Result<()> {
    let mut rows = sqlx::query(AssertSqlSafe(query)).fetch(conn);
    while let Some(row) = rows.try_next().await? {
        each(&row)?;
    }
    Ok(())
}

/// A stored row's values framed as `encoded` frames them, with the text that `replace` gives for a column.
fn fields<'t>(row: &PgRow, replace: impl Fn(&str) -> Option<&'t str>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for (at, column) in row.columns().iter().enumerate() {
        let value = row.try_get_raw(at)?;
        let stored = (!value.is_null()).then(|| value.as_bytes()).transpose().map_err(damaged)?;
        let value = replace(sqlx::Column::name(column)).map(str::as_bytes).or(stored);
        bytes.extend(value.map_or(-1, |value| value.len() as i32).to_be_bytes());
        bytes.extend(value.unwrap_or_default());
    }
    Ok(bytes)
}
