//! Rows on their way into a table: by COPY if they are bulky, and else as parameters of a larger statement.

use itertools::Itertools;
use sqlx::{
    Encode, Postgres, QueryBuilder, Type,
    encode::IsNull,
    error::BoxDynError,
    postgres::{PgArgumentBuffer, PgHasArrayType, PgTypeInfo},
};

use super::{Conn, Result};

/// From about this many bytes on, COPY saves more than it costs to set up. Narrow rows gain nothing from it.
const BULKY_FROM: usize = 128 << 10;
/// Postgres starts on one piece while the next is encoded.
const PIECE_BYTES: usize = 32 << 10;

/// The rows that one commit adds to one table.
pub struct Rows<'a> {
    pub table: &'static str,
    count: usize,
    pub is_bulky: bool,
    on_conflict: &'static str,
    write: WriteRow<'a>,
}

type WriteRow<'a> = Box<dyn Fn(usize, &mut Fields) + Send + Sync + 'a>;

impl<'a> Rows<'a> {
    /// `write` puts one row's values, in the order of the table's columns.
    pub fn new<R: Send + Sync + 'a>(
        table: &'static str,
        rows: impl IntoIterator<Item = R>,
        bytes: impl Fn(&R) -> usize,
        write: impl Fn(&R, &mut Fields) + Send + Sync + 'a,
    ) -> Self {
        let rows = rows.into_iter().collect_vec();
        let is_bulky = rows.iter().map(bytes).sum::<usize>() >= BULKY_FROM;
        let count = rows.len();
        Self { table, count, is_bulky, on_conflict: "", write: Box::new(move |at, fields| write(&rows[at], fields)) }
    }

    /// COPY cannot update, so these are never bulky.
    pub fn or_update(self, on_conflict: &'static str) -> Self {
        Self { on_conflict, is_bulky: false, ..self }
    }

    /// Adds one more `WITH` query, unless there are no rows: opening a table's indexes is not free.
    pub fn insert_in(&self, sql: &mut QueryBuilder<Postgres>) {
        if self.count == 0 {
            return;
        }
        let verb = if self.on_conflict.is_empty() { "new" } else { "changed" };
        sql.push(format_args!(", {verb}_{0} AS (INSERT INTO {0} ", self.table));
        self.select_in(sql);
        sql.push(self.on_conflict).push(")");
    }

    /// Adds a `SELECT` of the rows, of which there must be some.
    pub fn select_in(&self, sql: &mut QueryBuilder<Postgres>) {
        sql.push("SELECT ");
        if self.count == 1 {
            (self.write)(0, &mut Fields { at: 0, form: Form::Values(sql) });
        } else {
            let mut columns = Vec::new();
            (0..self.count).for_each(|row| (self.write)(row, &mut Fields { at: 0, form: Form::Columns(&mut columns) }));
            for (at, column) in columns.into_iter().enumerate() {
                let cast = column.cast;
                sql.push(if at == 0 { "unnest(" } else { ", unnest(" }).push_bind(column).push(")").push(cast);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Calls `each` with every row as `encoded` gives it.
    pub fn each_encoded(&self, mut each: impl FnMut(&[u8])) {
        let mut buffer = PgArgumentBuffer::default();
        for row in 0..self.count {
            buffer.clear();
            (self.write)(row, &mut Fields { at: 0, form: Form::Copy(&mut buffer) });
            each(&buffer);
        }
    }

    /// In a statement of their own.
    pub async fn store(&self, conn: &mut Conn) -> Result<()> {
        match (self.is_empty(), self.on_conflict) {
            (true, _) => Ok(()),
            (_, "") if self.is_bulky => self.copy(conn).await,
            _ => {
                let mut sql = QueryBuilder::new(format!("INSERT INTO {} ", self.table));
                self.select_in(&mut sql);
                sql.push(self.on_conflict).build().execute(conn).await.map(drop)
            }
        }
    }

    pub async fn copy(&self, conn: &mut Conn) -> Result<()> {
        copy(conn, self.table, 0..self.count, &self.write).await
    }
}

/// One row's values in Postgres's binary form, each after its length.
pub fn encoded(write: impl FnOnce(&mut Fields)) -> Vec<u8> {
    let mut buffer = PgArgumentBuffer::default();
    write(&mut Fields { at: 0, form: Form::Copy(&mut buffer) });
    std::mem::take(&mut *buffer)
}

/// The values of an encoded row, each with its length.
pub fn split_fields(mut row: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || row.split_off(..4 + i32::from_be_bytes(*row.first_chunk()?).max(0) as usize))
}

/// Takes each row only when its turn has come.
pub async fn copy<R>(
    conn: &mut Conn,
    table: &str,
    rows: impl Iterator<Item = R>,
    write: impl Fn(R, &mut Fields),
) -> Result<()> {
    let mut copy = conn.copy_in_raw(&format!("COPY {table} FROM STDIN (FORMAT binary)")).await?;
    let mut piece = PgArgumentBuffer::default();
    piece.extend_from_slice(b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0");
    for row in rows {
        if piece.len() >= PIECE_BYTES {
            copy.send(piece.as_slice()).await?;
            piece.clear();
        }
        let start = piece.len();
        piece.extend_from_slice(&[0; 2]);
        let mut fields = Fields { at: 0, form: Form::Copy(&mut piece) };
        write(row, &mut fields);
        let count = fields.at as i16;
        piece[start..start + 2].copy_from_slice(&count.to_be_bytes());
    }
    piece.extend_from_slice(&(-1i16).to_be_bytes());
    copy.send(piece.as_slice()).await?;
    copy.finish().await.map(drop)
}

/// Takes the values of one row.
pub struct Fields<'f> {
    at: usize,
    form: Form<'f>,
}

enum Form<'f> {
    Copy(&'f mut PgArgumentBuffer),
    Values(&'f mut QueryBuilder<Postgres>),
    Columns(&'f mut Vec<Column>),
}

impl Fields<'_> {
    pub fn put<'v, T: Encode<'v, Postgres> + Type<Postgres> + PgHasArrayType>(&mut self, value: T) -> &mut Self {
        if let Form::Columns(columns) = &mut self.form
            && columns.len() == self.at
        {
            columns.push(Column::of::<T>(""));
        }
        self.put_next(value)
    }

    pub fn put_list(&mut self, list: &[i32]) -> &mut Self {
        let Form::Columns(columns) = &mut self.form else { return self.put_next(list) };
        // Postgres has no ragged arrays, so each row's list goes as text.
        if columns.len() == self.at {
            columns.push(Column::of::<String>("::int4[]"));
        }
        self.put_next(format!("{{{}}}", list.iter().format(",")))
    }

    fn put_next<'v>(&mut self, value: impl Encode<'v, Postgres> + Type<Postgres>) -> &mut Self {
        match &mut self.form {
            Form::Copy(piece) => put_with_length(piece, value),
            Form::Values(sql) => _ = sql.push(if self.at == 0 { "" } else { ", " }).push_bind(value),
            Form::Columns(columns) => {
                put_with_length(&mut columns[self.at].values, value);
                columns[self.at].count += 1;
            }
        }
        self.at += 1;
        self
    }
}

/// COPY and arrays frame a value alike.
fn put_with_length<'v>(out: &mut PgArgumentBuffer, value: impl Encode<'v, Postgres>) {
    let start = out.len() + 4;
    out.extend_from_slice(&[0; 4]);
    let is_null = value.encode(out).expect("stored values always encode").is_null();
    let length = if is_null { -1 } else { (out.len() - start) as i32 };
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
}

/// One column of many rows, as an array parameter.
struct Column {
    element: PgTypeInfo,
    array: PgTypeInfo,
    cast: &'static str,
    count: u32,
    values: PgArgumentBuffer,
}

impl Column {
    fn of<T: Type<Postgres> + PgHasArrayType>(cast: &'static str) -> Self {
        Self { element: T::type_info(), array: T::array_type_info(), cast, count: 0, values: Default::default() }
    }
}

impl Type<Postgres> for Column {
    fn type_info() -> PgTypeInfo {
        PgTypeInfo::with_name("anyarray")
    }
}

impl Encode<'_, Postgres> for Column {
    fn encode_by_ref(&self, out: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        let (dimensions, flags, element, first) = (1, 0, self.element.oid().ok_or("not a built-in type")?.0, 1);
        out.extend([dimensions, flags, element, self.count, first].map(u32::to_be_bytes).as_flattened());
        out.extend_from_slice(&self.values);
        Ok(IsNull::No)
    }

    fn produces(&self) -> Option<PgTypeInfo> {
        Some(self.array.clone())
    }
}
