//! Excel's two formats, through calamine.

use std::io::Cursor;

use calamine::{Data, DataRef, Reader, SheetType, SheetVisible, Style, Xls, XlsError, XlsOptions, Xlsx, XlsxError};
use foldhash::HashSet;

use super::{Limits, Sheet, Sheets, damaged, encrypted, sheet::Place};
use crate::{
    intake::Refusal,
    time::{Epoch, Serial},
};

/// What a cell's number format adds to its value.
#[derive(Clone, Copy, Default)]
struct Look {
    /// A date at midnight is then an instant, not a day.
    has_time: bool,
    /// `00000` shows 417 as 00417.
    digits: usize,
}

impl Look {
    fn of(style: &Style) -> Self {
        let code = style.number_format.as_ref().map_or("", |format| &format.format_code);
        // Brackets hold a locale or a colour, and quotes hold text.
        let mut unquoted = code.split(['"', '[', ']']).step_by(2);
        Self {
            has_time: unquoted.any(|part| part.contains(['h', 'H'])) || code.contains("[h"),
            digits: if code.bytes().all(|byte| byte == b'0') { code.len().min(40) } else { 0 },
        }
    }
}

fn put(sheet: &mut Sheet, place: Place, value: &DataRef, look: Look, epoch: Epoch) {
    match value {
        DataRef::Empty => {}
        DataRef::SharedString(text) => sheet.put_text(place, text),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => sheet.put_text(place, text),
        DataRef::Int(number) => sheet.put_number(place, *number as f64, look.digits),
        DataRef::Float(number) => sheet.put_number(place, *number, look.digits),
        DataRef::Bool(truth) => sheet.put(place, if *truth { "TRUE" } else { "FALSE" }),
        DataRef::Error(error) => sheet.put_text(place, &error.to_string()),
        DataRef::DateTime(cell) => match Serial::of(cell.as_f64(), epoch) {
            Some(serial) if cell.is_duration() || cell.as_f64() < 1.0 => sheet.put(place, serial.as_time()),
            Some(serial) => sheet.put(place, serial.as_date(look.has_time)),
            None => sheet.put_number(place, cell.as_f64(), 0),
        },
    }
}

fn epoch(is_1904: bool) -> Epoch {
    if is_1904 { Epoch::From1904 } else { Epoch::From1900 }
}

/// The worksheets that are still to come, and the current one.
struct Names {
    left: std::vec::IntoIter<calamine::Sheet>,
    current: String,
}

impl Names {
    fn of(sheets: &[calamine::Sheet]) -> Self {
        Self { left: Vec::from(sheets).into_iter(), current: String::new() }
    }

    fn advance(&mut self) -> Option<(String, bool)> {
        let sheet = self.left.find(|sheet| sheet.typ == SheetType::WorkSheet)?;
        self.current.clone_from(&sheet.name);
        Some((sheet.name, sheet.visible == SheetVisible::Visible))
    }
}

pub struct New<'b> {
    book: Xlsx<Cursor<&'b [u8]>>,
    names: Names,
    has_merges: bool,
}

impl<'b> New<'b> {
    pub fn open(bytes: &'b [u8], has_merges: bool) -> Result<Self, Refusal> {
        let book = Xlsx::new(Cursor::new(bytes)).map_err(|error| match error {
            XlsxError::FileNotFound(_) => Refusal::Malformed(
                "this zip archive is no xlsx or ods workbook; unzip it, or save an xlsb workbook as xlsx".into(),
            ),
            other => damaged(other),
        })?;
        Ok(Self { names: Names::of(book.sheets_metadata()), book, has_merges })
    }
}

impl Sheets for New<'_> {
    fn advance(&mut self) -> Result<Option<(String, bool)>, Refusal> {
        Ok(self.names.advance())
    }

    fn read(&mut self, into: &mut Sheet) -> Result<(), Refusal> {
        let (name, epoch) = (&self.names.current, epoch(self.book.has_1904_epoch()));
        if self.has_merges {
            let merges = self.book.merge_cells_by_sheet_name(name).map_err(damaged)?;
            merges.into_iter().for_each(|area| into.merge(area.start, area.end.0));
        }
        let mut cells = self.book.worksheet_cells_reader(name).map_err(damaged)?;
        let looks: Vec<Look> = cells.styles().iter().map(Look::of).collect();
        while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(damaged)?.filter(|_| !into.is_full()) {
            put(into, cell.get_position(), cell.get_value(), looks.get(style).copied().unwrap_or_default(), epoch);
        }
        Ok(())
    }
}

pub struct Old<'b> {
    book: Xls<Cursor<&'b [u8]>>,
    names: Names,
}

impl<'b> Old<'b> {
    pub fn open(bytes: &'b [u8], limits: Limits) -> Result<Self, Refusal> {
        // An encrypted xlsx is wrapped in the same kind of container as an xls.
        if let Err(XlsxError::Password) = Xlsx::new(Cursor::new(bytes)) {
            return Err(encrypted());
        }
        let mut options = XlsOptions::default();
        options.max_cells = limits.text_bytes / 8;
        let book = Xls::new_with_options(Cursor::new(bytes), options).map_err(|error| match error {
            XlsError::Password => encrypted(),
            XlsError::CellLimitExceeded { max, .. } => {
                Refusal::TooLarge(format!("the workbook's sheets span more than {max} cells; save it as xlsx"))
            }
            other => damaged(other),
        })?;
        Ok(Self { names: Names::of(book.sheets_metadata()), book })
    }
}

impl Sheets for Old<'_> {
    fn advance(&mut self) -> Result<Option<(String, bool)>, Refusal> {
        Ok(self.names.advance())
    }

    fn read(&mut self, into: &mut Sheet) -> Result<(), Refusal> {
        let (name, epoch) = (&self.names.current, epoch(self.book.has_1904_epoch()));
        let merges = self.book.merge_cells_by_sheet_name(name).map_err(damaged)?;
        merges.into_iter().for_each(|area| into.merge(area.start, area.end.0));
        let range = self.book.worksheet_range(name).map_err(damaged)?;
        // calamine gives no number formats for xls, so a column has times if any of its dates has one.
        let has_time = |value: &Data| matches!(value, Data::DateTime(cell) if cell.as_f64().fract() != 0.0);
        let timed: HashSet<usize> =
            range.used_cells().filter(|(.., value)| has_time(value)).map(|cell| cell.1).collect();
        let (top, left) = range.start().unwrap_or_default();
        for (row, column, value) in range.used_cells() {
            let place = (top + row as u32, left + column as u32);
            let value = match value {
                Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => DataRef::SharedString(text),
                Data::Int(number) => DataRef::Int(*number),
                Data::Float(number) => DataRef::Float(*number),
                Data::Bool(truth) => DataRef::Bool(*truth),
                Data::DateTime(cell) => DataRef::DateTime(*cell),
                Data::Error(error) => DataRef::Error(error.clone()),
                Data::Empty => DataRef::Empty,
            };
            if !into.is_full() {
                put(into, place, &value, Look { has_time: timed.contains(&column), digits: 0 }, epoch);
            }
        }
        Ok(())
    }
}
