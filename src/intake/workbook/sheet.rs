//! A sheet's cells as the text that a CSV file would have for them.

use std::{fmt::Write, iter::repeat_n, ops::Range};

use super::too_much_text;
use crate::{
    intake::{Probe, Refusal, csv::is_bare_total},
    model::quoted,
};

/// Not a comma, under which the text `2.250` would be taken to have a decimal point.
const DELIMITER: char = ';';
const MAX_ROWS: u32 = 1 << 20;
const MAX_COLUMNS: u32 = 1 << 14;
/// More than the title lines that may stand above a header.
const HEAD_ROWS: usize = 128;
/// What a cell costs besides its text.
const CELL_BYTES: usize = 4;

/// A row and a column, from 0.
pub(super) type Place = (u32, u32);

#[derive(Clone)]
struct Cell {
    place: Place,
    text: Range<u32>,
}

pub struct Sheet {
    pub name: String,
    text: String,
    cells: Vec<Cell>,
    /// The first cell of each area that is merged over several rows, and its last row.
    merges: Vec<(Place, u32)>,
    limit: usize,
}

impl Sheet {
    pub(super) fn new(name: String, limit: usize) -> Self {
        Self { name, text: String::new(), cells: Vec::new(), merges: Vec::new(), limit }
    }

    pub(super) fn weight(&self) -> usize {
        self.text.len() + (self.cells.len() + self.merges.len()) * CELL_BYTES
    }

    pub(super) fn is_full(&self) -> bool {
        self.weight() > self.limit
    }

    /// For text that needs no quotes, such as a date.
    pub(super) fn put(&mut self, place: Place, plain: impl std::fmt::Display) {
        let start = self.text.len() as u32;
        write!(self.text, "{plain}").expect("a string takes any text");
        self.cells.push(Cell { place, text: start..self.text.len() as u32 });
    }

    /// A line break becomes a space, so that lines are numbered as rows are.
    pub(super) fn put_text(&mut self, place: Place, text: &str) {
        match text.trim() {
            "" => {}
            text if text.contains([DELIMITER, '"', '\n', '\r']) => self.put(
                place,
                format_args!("\"{}\"", text.replace("\r\n", " ").replace(['\n', '\r'], " ").replace('"', "\"\"")),
            ),
            text => self.put(place, text),
        }
    }

    /// To the 15 digits that a spreadsheet works with, so that its 0.1 + 0.2 is 0.3. `digits` pads a whole number.
    pub(super) fn put_number(&mut self, place: Place, number: f64, digits: usize) {
        let is_short = number.abs() < 1e15;
        let rounded = match number.fract() == 0.0 {
            true => number,
            false => format!("{number:.14e}").parse().unwrap_or(number),
        };
        match rounded.fract() == 0.0 {
            _ if !number.is_finite() => self.put(place, "#NUM!"),
            true if is_short => self.put(place, format_args!("{:0digits$}", rounded as i64)),
            // As the spreadsheet shows it, which is refused as an id because its last digits are lost.
            _ if !is_short => self.put(place, format!("{number:.14E}").replace('E', "E+")),
            // The sign of a formula says that the point is a decimal point, whatever the rest of the file uses.
            _ => self.put(place, format_args!("={rounded}")),
        }
    }

    pub(super) fn merge(&mut self, first: Place, last_row: u32) {
        if last_row > first.0 {
            self.merges.push((first, last_row.min(MAX_ROWS)));
        }
    }

    pub(super) fn in_order(mut self) -> Self {
        self.cells.sort_by_key(|cell| cell.place);
        self.cells.dedup_by_key(|cell| cell.place);
        self.merges.sort_unstable();
        self
    }

    /// Its first rows as CSV, in which to look for the header.
    pub fn head(&self) -> String {
        self.write(HEAD_ROWS, |_, _| true).unwrap_or_default()
    }

    /// A merged cell holds for each of its rows. A quantity or an amount does not: it would be counted for each.
    pub(super) fn csv(&self, probe: &Probe) -> Result<String, Refusal> {
        let header_row = probe.header_line.map_or(0, |line| line as u32 - 1);
        let columns = probe.csv.iter().flat_map(|csv| &csv.columns);
        let is_counted: Vec<bool> = columns.map(|name| probe.counted_columns.contains(name)).collect();
        self.whole(|(row, column), at| match row <= header_row {
            true => at <= header_row,
            false => is_counted.get(column as usize) != Some(&true),
        })
    }

    /// As CSV, with each merged cell in its first row only.
    pub fn as_it_stands(&self) -> Result<String, Refusal> {
        self.whole(|_, _| false)
    }

    fn whole(&self, repeats: impl Fn(Place, u32) -> bool) -> Result<String, Refusal> {
        if self.cells.iter().any(|Cell { place: (row, column), .. }| *row >= MAX_ROWS || *column >= MAX_COLUMNS) {
            return Err(Refusal::TooLarge(format!(
                "sheet {} has cells past row 1,048,576 or column XFD",
                quoted(&self.name)
            )));
        }
        let text = self.write(usize::MAX, repeats).filter(|_| !self.is_full());
        text.ok_or_else(|| too_much_text(&format!("sheet {}", quoted(&self.name)), self.limit))
    }

    /// `repeats` says whether a merged cell is written again in a later row. `None` if the text is past the limit.
    fn write(&self, most_rows: usize, repeats: impl Fn(Place, u32) -> bool) -> Option<String> {
        let (mut csv, mut line, mut cells) = (String::new(), 0, Vec::new());
        // For each column, the merged cell that reaches down from an earlier row, and its last row.
        let mut reaching = std::collections::BTreeMap::<u32, (&Cell, u32)>::new();
        let within =
            self.cells.chunk_by(|one, other| one.place.0 == other.place.0).take_while(|row| row[0].place.0 < MAX_ROWS);
        for own in within.take(most_rows) {
            let row = own[0].place.0;
            reaching.retain(|_, (_, last_row)| *last_row >= row);
            cells.clear();
            cells.extend(own.iter().filter(|cell| cell.place.1 < MAX_COLUMNS));
            if !reaching.is_empty() && !own.iter().any(|cell| is_bare_total(self.text_of(cell))) {
                cells.extend(reaching.values().map(|(cell, _)| *cell).filter(|cell| repeats(cell.place, row)));
                cells.sort_by_key(|cell| cell.place.1);
                cells.dedup_by_key(|cell| cell.place.1);
            }
            csv.extend(repeat_n('\n', (row - std::mem::replace(&mut line, row)) as usize));
            let mut column = 0;
            for cell in &cells {
                csv.extend(repeat_n(DELIMITER, (cell.place.1 - std::mem::replace(&mut column, cell.place.1)) as usize));
                csv.push_str(self.text_of(cell));
                if csv.len() > self.limit {
                    return None;
                }
            }
            for cell in own.iter().filter(|cell| cell.place.1 < MAX_COLUMNS && !self.merges.is_empty()) {
                if let Ok(at) = self.merges.binary_search_by_key(&cell.place, |(first, _)| *first) {
                    reaching.insert(cell.place.1, (cell, self.merges[at].1));
                }
            }
        }
        Some(csv)
    }

    fn text_of(&self, cell: &Cell) -> &str {
        &self.text[cell.text.start as usize..cell.text.end as usize]
    }
}
