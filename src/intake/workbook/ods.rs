//! OpenDocument spreadsheets. calamine's reader is not used: it has no merged cells, and spells out every repeated
//! cell in memory before a limit can be applied.

use std::io::{BufReader, Cursor, Read};

use foldhash::HashSet;
use quick_xml::{
    Reader, XmlVersion,
    escape::resolve_xml_entity,
    events::{BytesStart, Event},
};
use zip::{ZipArchive, read::ZipFile};

use super::{Sheet, Sheets, damaged, encrypted, sheet::Place};
use crate::{intake::Refusal, time::Serial};

pub struct Ods<'a, 'b> {
    xml: Reader<BufReader<ZipFile<'a, Cursor<&'b [u8]>>>>,
    buffer: Vec<u8>,
    /// The table styles that hide a sheet.
    hiding: HashSet<String>,
}

#[derive(Default)]
struct Cell {
    column: u32,
    repeats: u32,
    rows_spanned: u32,
    value: Option<Typed>,
    /// As the spreadsheet shows it.
    shown: String,
}

enum Typed {
    Number(f64),
    Date(String),
    Time(String),
    Truth(bool),
}

impl<'a, 'b> Ods<'a, 'b> {
    pub fn open(archive: &'a mut ZipArchive<Cursor<&'b [u8]>>) -> Result<Self, Refusal> {
        let mut manifest = Vec::new();
        if let Ok(part) = archive.by_name("META-INF/manifest.xml") {
            part.take(1 << 20).read_to_end(&mut manifest).map_err(damaged)?;
        }
        if memchr::memmem::find(&manifest, b"encryption-data").is_some() {
            return Err(encrypted());
        }
        let content = archive.by_name("content.xml").map_err(damaged)?;
        let mut xml = Reader::from_reader(BufReader::with_capacity(1 << 16, content));
        xml.config_mut().expand_empty_elements = true;
        Ok(Self { xml, buffer: Vec::new(), hiding: HashSet::default() })
    }
}

fn attribute(tag: &BytesStart, name: &str) -> Result<Option<String>, Refusal> {
    let found = tag.attributes().with_checks(false).flatten().find(|it| it.key.local_name().as_ref() == name);
    found.map(|it| it.normalized_value(XmlVersion::Implicit1_0).map(String::from).map_err(damaged)).transpose()
}

impl Sheets for Ods<'_, '_> {
    fn advance(&mut self) -> Result<Option<(String, bool)>, Refusal> {
        let mut style = None;
        loop {
            self.buffer.clear();
            let tag = match self.xml.read_event_into(&mut self.buffer).map_err(damaged)? {
                Event::Eof => return Ok(None),
                Event::Start(tag) => tag,
                _ => continue,
            };
            match tag.local_name().as_ref() {
                "style" => style = attribute(&tag, "name")?,
                "table-properties" if attribute(&tag, "display")?.as_deref() == Some("false") => {
                    self.hiding.extend(style.take());
                }
                "table" => {
                    let is_hidden = attribute(&tag, "style-name")?.is_some_and(|style| self.hiding.contains(&style));
                    return Ok(Some((attribute(&tag, "name")?.unwrap_or_default(), !is_hidden)));
                }
                _ => {}
            }
        }
    }

    fn read(&mut self, into: &mut Sheet) -> Result<(), Refusal> {
        let (mut row, mut row_repeats, mut column) = (0u32, 1, 0u32);
        let (mut cells, mut open, mut ignored) = (Vec::<Cell>::new(), None::<Cell>, Vec::new());
        while !into.is_full() {
            self.buffer.clear();
            match (self.xml.read_event_into(&mut self.buffer).map_err(damaged)?, &mut open) {
                (Event::Eof, _) => return Err(damaged("a sheet has no end")),
                (Event::Start(tag), None) => match tag.local_name().as_ref() {
                    "table-row" => {
                        (row_repeats, column) = (count(attribute(&tag, "number-rows-repeated")?.as_deref())?, 0)
                    }
                    "table-cell" => {
                        let cell = open.insert(Cell::of(&tag, column)?);
                        column = column.saturating_add(cell.repeats);
                    }
                    // What a merge hides is not part of the sheet.
                    "covered-table-cell" => column = column.saturating_add(Cell::of(&tag, column)?.repeats),
                    _ => {}
                },
                (Event::Start(tag), Some(cell)) => match tag.local_name().as_ref() {
                    "p" | "tab" | "line-break" => cell.shown.push(' '),
                    "s" => cell.shown += &" ".repeat(count(attribute(&tag, "c")?.as_deref())?.min(16) as usize),
                    "span" | "a" => {}
                    // A comment, or a drawing that is anchored to the cell.
                    _ => _ = self.xml.read_to_end_into(tag.name(), &mut ignored).map_err(damaged)?,
                },
                (Event::Text(text), Some(cell)) => cell.shown += &text.xml10_content(),
                (Event::GeneralRef(name), Some(cell)) => match name.resolve_char_ref().map_err(damaged)? {
                    Some(character) => cell.shown.push(character),
                    None => {
                        cell.shown += resolve_xml_entity(&name).ok_or_else(|| damaged("it has an unknown entity"))?
                    }
                },
                (Event::End(tag), _) => match tag.local_name().as_ref() {
                    "table-cell" => {
                        cells.extend(open.take().filter(|it| it.value.is_some() || !it.shown.trim().is_empty()))
                    }
                    "table-row" => {
                        let rows = row..row.saturating_add(row_repeats);
                        row = rows.end;
                        for row in rows.take_while(|_| !cells.is_empty()) {
                            cells.iter().for_each(|cell| cell.put_all(row, into));
                            if into.is_full() {
                                break;
                            }
                        }
                        cells.clear();
                    }
                    "table" => break,
                    _ => {}
                },
                _ => {}
            }
            if cells.len() > 1 << 14 {
                return Err(damaged("a row has more than 16,384 cells"));
            }
        }
        Ok(())
    }
}

fn count(text: Option<&str>) -> Result<u32, Refusal> {
    text.map_or(Ok(1), |text| text.parse().map(|count: u32| count.max(1)).map_err(damaged))
}

impl Cell {
    fn of(tag: &BytesStart, column: u32) -> Result<Self, Refusal> {
        let mut cell = Self { column, repeats: 1, rows_spanned: 1, ..Self::default() };
        let mut is_error = false;
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(damaged)?;
            let text = &*attribute.value;
            match attribute.key.local_name().as_ref() {
                "number-columns-repeated" => cell.repeats = count(Some(text))?,
                "number-rows-spanned" => cell.rows_spanned = count(Some(text))?,
                "value" => cell.value = Some(Typed::Number(text.parse().map_err(damaged)?)),
                "date-value" if !text.is_empty() => cell.value = Some(Typed::Date(text.into())),
                "time-value" if !text.is_empty() => cell.value = Some(Typed::Time(text.into())),
                "boolean-value" => cell.value = Some(Typed::Truth(text.eq_ignore_ascii_case("true"))),
                "value-type" => is_error |= text == "error",
                _ => {}
            }
        }
        // A formula that failed is stored with the value 0.
        cell.value.take_if(|_| is_error);
        Ok(cell)
    }

    fn put_all(&self, row: u32, sheet: &mut Sheet) {
        sheet.merge((row, self.column), row.saturating_add(self.rows_spanned - 1));
        for repeat in 0..self.repeats {
            if sheet.is_full() {
                break;
            }
            self.put((row, self.column.saturating_add(repeat)), sheet);
        }
    }

    fn put(&self, place: Place, sheet: &mut Sheet) {
        let shown = self.shown.trim();
        match &self.value {
            None => sheet.put_text(place, shown),
            Some(Typed::Truth(truth)) => sheet.put(place, if *truth { "TRUE" } else { "FALSE" }),
            Some(Typed::Number(number)) => {
                let is_padded = shown.starts_with('0') && shown.bytes().all(|byte| byte.is_ascii_digit());
                sheet.put_number(place, *number, if is_padded { shown.len().min(40) } else { 0 });
            }
            // Midnight is stored as a date alone, so only what is shown tells an instant from a day.
            Some(Typed::Date(iso)) => match Serial::of_iso_date(iso) {
                Some(serial) => sheet.put(place, serial.as_date(shown.contains(':'))),
                None => sheet.put_text(place, if iso.trim().is_empty() { "#VALUE!" } else { iso }),
            },
            Some(Typed::Time(iso)) => match Serial::of_iso_duration(iso) {
                Some(serial) => sheet.put(place, serial.as_time()),
                None => sheet.put_text(place, if iso.trim().is_empty() { "#VALUE!" } else { iso }),
            },
        }
    }
}
